import re
from dataclasses import replace

from hushtally.results.model import MeanRow, Result, Row
from hushtally.text.results import result_tables

START, END = "2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"
EMPTY = Result(metric="m", mechanism="", window_start=START, window_end=END)


def row(segment, value, share, margin=0.02, detected=True, partial=False):
    key, count = ("m", START, END, 0, segment, value), share * 1e6
    shares = max(share - margin, 0), share + margin
    return Row(*key, count, share, count, 1, 0, 1e6, detected, *shares, 10**6, partial)


def shown(**fields):
    tables = result_tables(replace(EMPTY, **fields), None, False)
    lines = (line for each in tables for line in each.splitlines() if not line.startswith("--"))
    return [re.split(" {2,}", line) for line in lines]


def test_each_segment_has_a_heading_and_four_columns():
    header = ["value", "share", "95% interval", "count"]
    assert shown(revision=1, estimates=(row("", "007", 0.25), row("1.10", "007", 0.5))) == [
        [f"m, {START} to {END} (revision 1), all segments"],
        header,
        ["007", "25.00%", "23.00% to 27.00%", "250,000"],
        [f"m, {START} to {END} (revision 1), segment 1.10"],
        header,
        ["007", "50.00%", "48.00% to 52.00%", "500,000"],
    ]


def test_a_narrow_interval_gets_more_places():
    *_, cells = shown(estimates=(row("", "rare", 0.00003, margin=0.00001),))
    assert cells == ["rare", "0.0030%", "0.0020% to 0.0040%", "30"]


def test_rows_that_need_care_are_marked():
    rows = row("", "a\nb", 0.5), row("", "c", 0, detected=False), row("", "d", 0.5, partial=True)
    assert [each[4:] for each in shown(estimates=rows)[2:]] == [
        [],
        ["(not detected)"],
        ["(partial)"],
    ]


def test_means_share_one_table():
    means = (MeanRow("m", START, END, 0, name, 2000, 12.5, 12.5, 1, 10, 15) for name in ("", "os"))
    assert shown(means=tuple(means))[1:] == [
        ["segment", "mean", "95% interval", "reports"],
        ["(all)", "12.5", "10 to 15", "2,000"],
        ["os", "12.5", "10 to 15", "2,000"],
    ]


def test_a_window_without_values_is_still_shown():
    assert shown() == [[f"m, {START} to {END}"], ["No value was found."]]
