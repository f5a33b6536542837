import pytest

from hushtally.errors import UsageError
from hushtally.google_rappor.inputs import Params, read_counts, read_map, read_params

PARAMS = Params(bits=4, hashes=2, cohorts=2, p=0.25, q=0.75, f=0.5)


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "file.csv").write_bytes(text.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        '"k","h","m","p","q","f"\r\n4,2,2,0.25,0.75,0.5\r\n',
        "\ufeffSettings;;\n\nF;Q;P;M;H;K;;\n0,5;0,75;0,25;2;2;4,0;;\n;;\n",
        'k,h,m,p,q,f\n4,2,2,"0,25",75%,.5',
    ],
)
def test_params_as_saved(saved, text):
    assert read_params(saved(text)) == PARAMS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("4,2,2,0.25,0.75,0.5", "no header"),
        ("k,h,m,p,q,f", "0 rows"),
        ("k,h,m,p,q,f\n4,2,2,0,1,0\n4,2,2,0,1,0", "2 rows"),
        ("k,h,m,p,q,f,,,\n4,2,2,0,25,0,75,0,5", "needs quotes"),
        ("k,h,m,p,q,f\n4,2,2,nan,1,0", "line 2, p: expected a probability"),
        ("k,h,m,p,q,f\n4.5,2,2,0,1,0", "line 2, k: expected a whole number"),
    ],
)
def test_bad_params(saved, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_params(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "9,1,2,3,4\r\n0,0,0,0,0\r\n",
        "Counts, May\n\ntotal;0;1;2;3\n9,0;1,0;2,0;3,0;4,0;;\n;;\n0;0;0;0;0;;\n",
        "9E+00,1E+00,2,3,4\n0,0,0,0,0",
        '0,1,2,3,4\n"9","1","2","3","4"\n0,0,0,0,0',
        "V1\tV2\tV3\tV4\tV5\n9\t1\t2\t3\t4\n0\t0\t0\t0\t0",
    ],
)
def test_counts_as_saved(saved, text):
    assert read_counts(saved(text), PARAMS).tolist() == [[9, 1, 2, 3, 4], [0] * 5]


def test_round_numbers_as_r_writes_them(saved):
    assert read_counts(saved("2e+05,1e+05,2,3,4\n" * 2), PARAMS)[0, :2].tolist() == [200000, 100000]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9,1,2,3,4", "1 rows .* m = 2"),
        ("x,7,2,3,4\n9,1,2,3,4", "line 1, column 1"),
        ("1.2E+05,1,2,3,4\n9,1,2,3,4", "may have lost digits"),
        ("9,1,2,3,4\n" * 3, "3 rows .* m = 2"),
        ("9,1,2,3\n" * 2, "line 1: expected 5 cells"),
        ("9,1,2,3,4\n9,1,2,3,10", "line 2: a bit's sum of 10 is above"),
        ("9,1,2,3,4\n9,1,,3,4", "line 2, column 3"),
        ("9,1,2,3,4\n9,-1,2,3,4", "line 2, column 2"),
        ("9.000;1;2;3;4\n9;1;2;3;4", "line 1, column 1"),
        ("0,0,0,0,0\n" * 2, "no reports"),
    ],
)
def test_bad_counts(saved, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_counts(saved(text), PARAMS)


@pytest.mark.parametrize(
    "text",
    [
        '"a,b",1,4,5,5\r\n007,2,,8,\r\n',
        '"a,b",1,4,5,5\n007,2,8\n',
        "Map\nstring;p1;p2;p3;p4\n\na,b;1;4;5;5;;\n007;2;NA;8;;;\n",
    ],
)
def test_a_map_as_saved(saved, text):
    candidates, bits = read_map(saved(text), PARAMS)
    assert candidates == ("a,b", "007")
    assert bits.tolist() == [[[0, 3], [0, 0]], [[1, -1], [3, -1]]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,0,4,5,5", "column 2: position 0 is outside its cohort"),
        ("a,1,5,5,5", "column 5: position 5 is outside its cohort"),
        ("a,1,4,4,5", "column 4: position 4 is outside its cohort"),
        ("a,1,5,4,6", "column 4: position 4 is outside its cohort"),
        ("a,1,4,5,9", "column 5: position 9 is outside its cohort"),
        ("a,1,4", "cohort 1 has no position"),
        ("a,1,4,5,5\na,1,4,5,6", "line 2: 'a' is listed above"),
        ("a,1,4,5,5\nb,,,,", "line 2: the string has no position"),
        ("a\nb\n", "check that it is a map"),
    ],
)
def test_bad_maps(saved, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_map(saved(text), PARAMS)
