import pytest

from hushtally.base.csv_files import read_population, whole_number
from hushtally.base.text_files import read_values
from hushtally.base.value_lists import parse_list
from hushtally.errors import UsageError
from hushtally.results.csv_rows import to_csv

AWKWARD = ("=1+1", "-5", "@home", "a, b", 'say "hi"', "two words", "'tis", "007", "a;b")


@pytest.mark.parametrize(
    "text",
    ['"a"\n"b"\n', "a,,\nb,,\n,,\n", '="a"\n="b"', '"a";\nb;\n', "Value;Count\na;1\nb;2\na;3\n"],
)
def test_a_list_saved_as_csv(text):
    listed = parse_list(text, "list")
    assert (listed.values, listed.doubts) == (("a", "b"), ())


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("name\na\nb", 1, "heading"),
        ("a,10\nb,2", 1, "column of numbers"),
        ("     10 a\n      2 b", 1, "prefix"),
        ("a,b,c", 1, "3 values"),
        ('a\n\n"b, c"', 3, "quotes"),
        ("a\n\ufeffb", 2, "U+FEFF"),
        ("a\nb\u200b", 2, "zero width space"),
        ("a\nb\u200d", 2, "U+200D"),
        ("a\nb\u00a0c", 2, "write 'b c'"),
        ("a\n\u200eb", 2, "left-to-right"),
        ("a\ncafe\u0301", 2, "NFD"),
        ("a\n'007", 2, "apostrophe"),
    ],
)
def test_a_value_that_may_never_match_is_named(tmp_path, caplog, text, line, cause):
    (tmp_path / "list").write_text(text)
    read_values(tmp_path / "list")
    [warning] = caplog.messages
    assert f"line {line}: " in warning
    assert cause in warning


@pytest.mark.parametrize(
    "values",
    [
        ("\u0645\u06cc\u200c\u0631\u0648\u0645", "\U0001f469\u200d\U0001f4bb", "\u2764\ufe0f"),
        ("\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f", "café"),
        ("Korea, Republic of", "'s-Hertogenbosch", '12"', "1 star"),
        ("1920,1080", "800,600"),
    ],
)
def test_real_values_draw_no_warning(values):
    listed = parse_list("\n".join(values), "list")
    assert (listed.values, listed.doubts) == (values, ())


def test_written_tables_are_read_back(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(to_csv(("value", "count"), [(value, 2) for value in AWKWARD]))
    assert read_population(path) == dict.fromkeys(AWKWARD, 2)
    assert read_values(path) == AWKWARD
    rows = [(segment, value, 2.5) for segment in ("", "x") for value in (*AWKWARD, " c")]
    path.write_bytes(to_csv(("segment", "value", "count"), rows))
    assert read_values(path) == (*AWKWARD, " c")


def test_a_stray_quote_hides_no_row(tmp_path):
    path = tmp_path / "population.csv"
    path.write_text('value,count\n"a,5\nb,6\n"c,7\nd,1\n')
    with pytest.raises(UsageError, match="several lines, from line 2"):
        read_population(path)
    path.write_text('value,count,note\na,5,"two\nlines"\n')
    assert read_population(path) == {"a": 5}


@pytest.mark.parametrize("cell", ["4 000", "4\u00a0000", "4\u202f000", "4'000"])
def test_grouped_thousands(cell):
    assert whole_number(cell, "here") == 4000
