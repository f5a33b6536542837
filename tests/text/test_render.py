import csv
import io

import pytest

from hushtally.results.csv_rows import to_csv
from hushtally.text.render import table


def read_back(*cells):
    text = to_csv(["column"] * len(cells), [cells]).decode()
    return list(csv.reader(io.StringIO(text, newline="")))[1]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@SUM(A1)", " =1", "\t=1", '=A("a,b")'])
def test_a_formula_stays_text(text):
    assert read_back(text) == ["'" + text]


def test_other_cells_are_unchanged():
    assert read_back(-1.5, True, "a=b", 'é,"', "") == ["-1.5", "true", "a=b", 'é,"', ""]


def test_a_table_keeps_text_and_spells_out_control_characters():
    lines = table(["value"], [["007"], ["1e3"], ["\x1b[2J"]]).splitlines()
    assert lines[2:] == ["007", "1e3", r"\x1b[2J"]
