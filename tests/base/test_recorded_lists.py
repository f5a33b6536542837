"""A ledger may hold a list in which each whole line of a table was a value."""

import json
import re

import pytest

from tests.support.invoking import invoke

TOP = 'start = 2026-01-01\nwindow = "1d"\n[budgets.b]\nepsilon = 100\n'
METRIC = "[metrics.m]\nlocal_epsilon = 2\nrelease_epsilon = 1\n"
RESPONSE = 'mechanism = "randomized_response"\n'
SKETCH = 'mechanism = "count_mean_sketch"\n'
SETTINGS = {
    "values": RESPONSE,
    "segments": RESPONSE + 'values = ["no", "yes"]\n',
    "fields.editor": RESPONSE,
    "candidates": SKETCH + 'tally = "least_noise"\nrows = 16\ncolumns = 64\n',
}
OTHER_FIELD = 'fields.used = ["no", "yes"]\n'


def init(folder, key, line, exit_code=0):
    other = OTHER_FIELD if key.startswith("fields") and OTHER_FIELD.strip() not in line else ""
    (folder / "c.toml").write_text(f"{TOP}{METRIC}{SETTINGS[key]}{line}\n{other}")
    return invoke("init", folder / "c.toml", exit_code=exit_code)


@pytest.mark.parametrize("key", SETTINGS)
@pytest.mark.parametrize(
    "lines",
    [
        ["value,count", "vim,700", "emacs,300"],
        ["value", "vim", "emacs"],
        ["vim", '"a, b"', *"cdefghijk"],
    ],
)
def test_another_reading_stops_and_prints_the_list_to_paste(tmp_path, key, lines):
    init(tmp_path, key, f"{key} = {json.dumps(lines)}")
    (tmp_path / "list.csv").write_text("\n".join(lines))
    message = init(tmp_path, key, f'{key} = "list.csv"', exit_code=2).stderr
    init(tmp_path, key, re.search(rf"^{key} = \[.*?\](?=\n\n|\n?\Z)", message, re.M | re.S)[0])


def test_a_file_of_segments_may_still_be_edited(tmp_path):
    for text in ("1.9\n1.10\n", "value,count\n1.10,5\n1.11,7\n", "1.11\n"):
        (tmp_path / "list.csv").write_text(text)
        assert "metrics.m" not in init(tmp_path, "segments", 'segments = "list.csv"').stderr


def test_a_generation_that_has_ended_is_not_recorded_twice(tmp_path):
    earlier = f"[[metrics.m.earlier]]\n{RESPONSE}local_epsilon = 2\nend = 2026-02-01\nvalues = "
    init(tmp_path, "values", f'values = ["x", "y"]\n{earlier}["value", "a", "b"]')
    (tmp_path / "list.csv").write_text("value\na\nb\n")
    stopped = init(tmp_path, "values", f'values = ["x", "y"]\n{earlier}"list.csv"', exit_code=2)
    assert 'values = ["value", "a", "b"]' in stopped.stderr
