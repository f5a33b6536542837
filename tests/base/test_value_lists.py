import pytest

from hushtally.base.value_lists import read_population, read_values
from hushtally.errors import UsageError
from hushtally.results.csv_rows import to_csv

AWKWARD = ("=1+1", "-5", "@home", "a, b", 'say "hi"', "two words", "'tis", "007", "a;b", "value")
SAVED = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n"),
    "no last newline": str.rstrip,
    "trailing spaces": lambda text: text.replace("\n", " \n"),
}
each_way_of_saving = pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
each_reading = pytest.mark.parametrize("read", [read_values, read_population])


@pytest.fixture
def file(tmp_path):
    def write(text, encoding="utf-8", name="editors.txt"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return write


@each_way_of_saving
@pytest.mark.parametrize(
    "values",
    [
        ("café", "007", "日本", "NA", "=1+1", "a, b", "Total"),
        ("1.1", "1.10", "1.047", "1,047", "1 047", "5E+00"),
        ("Korea, Republic of", "Congo, The", "'s-Hertogenbosch", '12"', "1 star", "'90s"),
        ("1920,1080", "800,600", "0,5"),
        ("0-999", "1,000-9,999", "10,000+"),
        ("1.4|no", "1.4|yes", "a;b", "c,d"),
        ("a,b", "c,d", ","),
        ("--url", "--value", "name", "count", "string,int"),
        (*"abcdefghij", "value"),
        ("\u0645\u06cc\u200c\u0631\u0648\u0645", "\U0001f469\u200d\U0001f4bb", "\u2764\ufe0f"),
    ],
)
def test_a_plain_list_is_read_as_it_is_written(file, save, values):
    assert read_values(file(save("\n".join([*values, values[0], ""])))) == values


@pytest.mark.parametrize(
    "text",
    [
        '"vim"\n"a, 1"\n',
        'vim\n"a, 1"\n',
        'vim,,\n,,\n"a, 1",,\n',
        '"vim";\na, 1;\n',
        '="vim"\n"a, 1"',
        "\nValue\nvim\na, 1\n",
        "Editors in May\n\nvalue\nvim\na, 1\n",
        "sep=;\n# Exported today\nvalue\nvim\na, 1\n",
        '"VALUE",\nvim,\n"a, 1",\n',
        "Editors\nvalue;note\nvim;x\na, 1;\n",
        ',value\n0,vim\n1,"a, 1"\n',
        '"string","estimate","std_error"\n"vim",7,1\n"a, 1",3,1\n',
    ],
)
def test_a_list_from_a_spreadsheet(file, text):
    assert read_values(file(text)) == ("vim", "a, 1")


def test_a_header_and_quotes_settle_every_doubt(file):
    assert read_values(file("value\nname\nvalue\n")) == ("name", "value")
    assert read_values(file('"iPhone14,2"\n"iPhone15,3"\n"a,"')) == (
        "iPhone14,2",
        "iPhone15,3",
        "a,",
    )


@each_way_of_saving
@pytest.mark.parametrize(
    "text",
    [
        "value,count\nvim,700\n1.10,300\n",
        "Editors\nvalue,count\nvim,700\n1.10,300\n",
        "Editor,Last month\nvalue,count\nvim,700\n1.10,300\n",
        'The "best, by far\n\nvalue;count\nvim;700\n1.10;300\n',
        "Setting,Value\nExported,2026\n,\nvalue,count\nvim,700\n1.10,300\n",
        "Value\nvalue|count\nvim|700\n1.10|300\n",
        "sep=;\nVALUE;Count;;\nvim;700,0;;\n;;;\n1.10;3E+02;;\n",
        "Count\tValue\n700.0\tvim\n300\t1.10\n",
        '"value", "count"\n"vim", "700"\n"1.10", "300"\n',
        ',value ,count ,note\n, vim ,700,"two\nlines"\n,="1.10",300\n',
        "value,count\nvim,400\n1.10,300\nValue,Count\nvim,300\n",
    ],
)
def test_a_table_is_the_same_list_and_population(file, save, text):
    path = file(save(text))
    assert read_values(path) == ("vim", "1.10")
    assert read_population(path) == {"vim": 700, "1.10": 300}


@each_reading
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("value,count\na,1,000\n", "line 2.*needs quotes"),
        ("value,count,note\nKorea, Republic of,5\n", "line 2: the count 'Republic of'"),
        ("value,count\n,people\na,1\n", "line 2: the count 'people'"),
        ("value,count\na,1\nSource: a survey\n", "line 3: expected 2 cells"),
        ("value,count\na,1\nb,2\nTotal,4\n", "line 4: 'Total' looks like the sum"),
        ("value;count\nGesamt;1 002\na;1 000\nb;2\n", "line 2: 'Gesamt' looks like the sum"),
        ("value,count,count\na,1,2\n", "two columns named count"),
        ('value,count\n"a,5\nb,6\n"c,7\nd,1\n', "line 2: bad cell"),
        ('value,count\n"a,5\nb",6\n', "line 2: .*may hide rows"),
        ('value,count,note\na,5,"x\nb,6,y"\n', "line 2: .*may hide rows"),
        ("value,count\na,1\nb\u200b,1\n", r"line 3: .* U\+200B"),
        ("value,count\ncafe\u0301,1\n", "line 2: .*NFD.*write 'café'"),
    ],
)
def test_a_doubtful_table_is_refused_as_both(file, read, text, message):
    with pytest.raises(UsageError, match=message):
        read(file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n \n", "is empty"),
        ("value\n", "is empty"),
        ("name\na\nb", "line 1: 'name' may be a heading"),
        ("Editor\nvim\nemacs", "line 1: 'Editor' may be a heading"),
        ("Most used,\n,\nvim,\nemacs,", "line 1: 'Most used' may be a heading"),
        ("Survey\nvalue\nvim", "line 2: 'value' may be a heading"),
        ("VS Code\nvalue\nvim", "line 2: 'value' may be a heading"),
        ("sep=;\nvim\nemacs", "line 1: 'sep=;' may be a heading"),
        ("vim\n# old ones\ned", "line 2: '# old ones' may be a heading"),
        ("vim,700\nemacs,300", "line 1: 'vim,700' looks like a table's row"),
        ("1.4,700\n1.5,300", "line 1: '1.4,700' looks like a table's row"),
        ("Survey\nEditor;Users\nvim;1.047\nemacs;300", "line 2: 'Editor;Users' looks like"),
        ("ms,users\n49,6\n53,8", "line 1: 'ms,users' looks like"),
        ("name,maker\nvim,Bram", "line 1: 'name,maker' looks like"),
        ("value\nvim,700\nemacs,300", "line 2: 'vim,700' looks like"),
        ("0,vim\n1,emacs", "line 1: '0,vim' looks like"),
        ("a,b,c", "line 1: 'a,b,c' looks like"),
        ("name,value\nvim,700\nemacs,300", "line 2: '700' may be a value, or a figure"),
        ("a\nkey,value\nb", "line 3: expected 2 cells"),
        ("     10 a\n      2 b", "line 1: '10 a' has a bullet or a number"),
        ("- a\n- b", "line 1: '- a' has a bullet"),
        ("a\n" * 200 + "b,\nc", "line 201: 'b,' has a stray mark"),
        ("a\n'007", "line 2: .* has a stray mark"),
        ('a\n"b" c', "line 2: bad cell .*end of line"),
        ("a\n\ufeffb", r"line 2: .* U\+FEFF"),
        ("a\nb\u200d", r"line 2: .* U\+200D"),
        ("a\nb\u00a0c", r"line 2: .* U\+00A0"),
    ],
)
def test_a_doubtful_list_is_refused(file, text, message):
    with pytest.raises(UsageError, match=message):
        read_values(file(text))


def test_a_csv_file_with_columns_needs_a_header(file):
    with pytest.raises(UsageError, match="line 1: 'Editor,Maker' looks like a table's row"):
        read_values(file("Editor,Maker\nvim,Bram\n", name="sheet.CSV"))


@each_reading
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused(file, read, encoding):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        read(file("value,count\ncafé,1\n", encoding))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;1\n", "no header"),
        ("value;count\n", "no value with a count"),
        ("value;count\n;1\n", "line 2: the value is empty"),
        ("value;count\na;-1\n", "line 2, count.*'-1'"),
        ("value;count\na;0,5\n", "line 2, count: expected a whole number"),
        ("value;count\na;1.2.3\n", "line 2, count: expected a number"),
        ("value;count\na;1.047\n", "line 2, count: .*'1.047'.* write 1047 or"),
        ("value;count\na;1,047\n", "line 2, count: .*'1,047'.* write 1047 or"),
    ],
)
def test_a_bad_population_is_refused(file, text, message):
    with pytest.raises(UsageError, match=message):
        read_population(file(text))


@pytest.mark.parametrize(
    "count",
    ["1 047 000", "1\u202f047\u202f000", "1'047'000", "1.047.000", "1,047,000.00", "1,047E+06"],
)
def test_counts_in_any_spelling(file, count):
    assert read_population(file(f"value;count\na;{count}\n")) == {"a": 1_047_000}


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["0,5", "1 047", "5E+00", "-1.234,5", "100"], ["0.5", "1047", "5", "-1234.5", "100"]),
        (["1.047", "2.5"], ["1.047", "2.5"]),
        (["1,047", "0,125"], ["1.047", "0.125"]),
        (["950", "1.047"], None),
        (["0,5", "1.047"], None),
        (["0.5", "1,047"], None),
    ],
)
def test_values_are_numbers_only_for_a_metric_of_numbers(file, written, read):
    path = file("value;count\n" + "".join(f"{each};1\n" for each in written))
    assert list(read_population(path)) == list(read_values(path)) == written
    if read:
        assert list(read_population(path, of_numbers=True)) == read
    else:
        with pytest.raises(UsageError, match=r"line 3: .* thousands or for decimals"):
            read_population(path, of_numbers=True)


def test_a_number_may_have_a_no_break_space(file):
    assert read_population(file("value;count\n1\u00a0047;1\n"), of_numbers=True) == {"1047": 1}


def test_a_population_may_hold_total_and_whatever_the_metric_lists(file):
    path = file("value,count\ntotal,2\na\u00a0b,1\nnobody,0\n")
    assert read_population(path, listed={"a\u00a0b"}) == {"total": 2, "a\u00a0b": 1}


def test_written_tables_are_read_back(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(to_csv(("value", "count"), [(value, 2) for value in AWKWARD]))
    assert read_population(path) == dict.fromkeys(AWKWARD, 2)
    assert read_values(path) == AWKWARD
    values = (*AWKWARD, " c", "d\u200b", "total")
    rows = [(segment, value, 2.5, 1.0, 0.0) for segment in ("", "x") for value in values]
    path.write_bytes(to_csv(("segment", "value", "count", "std_error", "low"), rows))
    assert read_values(path) == values
