import click
import pytest

from hushtally.base.times import format_span, format_time, parse_span, parse_time
from hushtally.cli.options import load
from hushtally.config.load import load_config, load_with_doubts
from hushtally.errors import ConfigError, UsageError
from hushtally.privacy.ledger import Ledger
from tests.support.invoking import invoke

CLOSED = 'mechanism = "randomized_response"\nvalues = '
SKETCH = 'mechanism = "count_mean_sketch"\ncolumns = 64\nrows = 16\ncandidates = "list.txt"\n'


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()
    (tmp_path / "list.txt").write_text('"a"\n"b"\n')

    def write(top="", per="30d", metric=CLOSED + '["a", "b"]', start="2026-01-01", window="1d"):
        path = tmp_path / "c.toml"
        path.write_text(
            f'start = "{start}"\nwindow = "{window}"\n{top}\n[budgets.b]\nepsilon = 9\n'
            f'per = "{per}"\n[metrics.m]\nbudget = "b"\nrelease_epsilon = 1\nlocal_epsilon = 2\n'
            + metric
        )
        return path

    return write


@pytest.mark.parametrize(
    ("settings", "key", "meaning"),
    [
        ({"per": "1m"}, "budgets.b.per", 'minutes; for months, count in days, as in "30d"'),
        ({"window": "3m"}, "window", '"90d"'),
        ({"window": "1h", "top": 'lateness = "6w"'}, "lateness", "1,008 times"),
        ({"top": 'retention = "6m"'}, "retention", '"180d"'),
        ({"top": 'max_clock_skew = "5d"'}, "max_clock_skew", "longer than the window"),
        ({"start": "2026-W01"}, "start", "2025-12-29"),
        ({"start": "2026-01-01T06.30"}, "start", "06:00:00Z"),
        ({"top": 'output = "gs:/bucket"'}, "output", "gs://"),
        ({"top": 'ledger = "$HOME/l.db"'}, "ledger", "not expanded"),
        ({"top": r"archive = 'D:\kept'"}, "archive", "Windows"),
        ({"top": 'complete_through = "2026-01-02"'}, "complete_through", "holds the time"),
        ({"top": 'complete_through = "home"'}, "complete_through", "home/COMPLETE"),
        ({"metric": CLOSED + '["a", "b "]'}, "metrics.m.values", "entry 2"),
        ({"metric": CLOSED + '"list.txt"'}, "metrics.m.values", "line 1"),
        ({"metric": CLOSED + '["a", "b"]\nsegments = ["x, y"]'}, "metrics.m.segments", "2 values"),
    ],
)
def test_a_doubtful_setting_is_named(write, settings, key, meaning):
    [warning] = load_with_doubts(write(**settings))[1].warnings
    assert warning.startswith(f"{key}: ")
    assert meaning in warning


@pytest.mark.parametrize(
    "settings",
    [{}, {"per": "1d"}, {"window": "1m", "top": 'lateness = "10s"'}, {"top": 'lateness = "3d"'}],
)
def test_a_usual_setting_draws_no_warning(write, settings):
    assert load_with_doubts(write(**settings))[1].warnings == []


@pytest.mark.parametrize(
    ("settings", "meaning"),
    [
        ({"metric": CLOSED + '["list.txt"]'}, 'write "list.txt" without'),
        ({"metric": CLOSED + '"a,b,c"'}, '["a", "b", "c"]'),
        ({"metric": CLOSED + '["a, b"]'}, "stands for 2 values"),
        ({"top": "complete_through = 2026-01-02"}, "takes a path"),
        ({"top": 'ledger = "sqlite:///l.db"'}, "remove sqlite:///"),
        ({"top": "lateness = 6"}, "no unit"),
        ({"top": "lateness = 6h"}, "in quotes"),
        ({"top": r'output = "C:\Users"'}, "backslash"),
        ({"metric": CLOSED + '["a", "b"]\nretention = "9d"'}, "above the first [table]"),
        ({"per": "2 months"}, '"60d"'),
        ({"start": "1701011200000"}, "Unix milliseconds, write 2023-11-26T15:06:40Z"),
        ({"start": "06:00:00"}, "no date"),
    ],
)
def test_a_refusal_names_the_likely_meaning(write, settings, meaning):
    with pytest.raises(ConfigError) as refusal:
        load_config(write(**settings))
    assert meaning in str(refusal.value)


def test_only_a_command_warns_and_only_once(write, capsys, caplog):
    path = write(per="1m", metric=CLOSED + '"list.txt"')
    load_config(path, candidates=False)
    assert (capsys.readouterr().err, caplog.text) == ("", "")
    with click.Context(click.Command("any")):
        assert load(path) == load(path)
    assert capsys.readouterr().err.count("warning: budgets.b.per") == 1


def test_a_misread_start_stands_only_in_an_existing_ledger(write):
    path = write(start="2026-01-01+09:00")
    assert "2025-12-31T15:00:00Z" in invoke("init", path, exit_code=2).stderr
    Ledger.create(load_config(path))
    result = invoke("init", path)
    assert "warning: start" in result.stderr
    assert "2026-01-01T09:00:00Z" in result.stdout


def test_a_tilde_is_the_home_folder_unless_a_ledger_is_kept_under_it(write, tmp_path):
    path = write('ledger = "~/l.db"')
    invoke("init", path)
    assert (tmp_path / "home/l.db").exists()
    (tmp_path / "~").mkdir()
    assert load_config(path).ledger == str(tmp_path / "home/l.db")
    (tmp_path / "home/l.db").rename(tmp_path / "~/l.db")
    stderr = invoke("init", path).stderr
    assert "warning: ledger" in stderr
    assert "was kept" in stderr


def test_a_tilde_in_a_flag(write, tmp_path):
    (tmp_path / "home/p.csv").write_text("value,count\na,1\n")
    flags = "--metric m --clients 5 --at 2026-01-01 --population ~/p.csv --out=~/a.pb"
    invoke("simulate", write(), *flags.split())
    assert (tmp_path / "home/a.pb").exists()


def test_lists_that_the_ledger_fixes_keep_their_bytes(write):
    def mechanism(metric):
        return load_config(write(metric=metric)).metric("m").mechanism

    assert mechanism(CLOSED + '"list.txt"').values == ('"a"', '"b"')
    assert mechanism(SKETCH + 'noise_on = "candidates"').candidates == ('"a"', '"b"')
    assert mechanism(SKETCH + 'noise_on = "cells"').candidates == ("a", "b")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2026-01-01+09:00", "2025-12-31T15:00:00Z"),
        ("2026-01-01-05:00", "2026-01-01T05:00:00Z"),
        ("20260101T060000Z", "2026-01-01T06:00:00Z"),
        ("2026-01-01 06:00:00.5 UTC", "2026-01-01T06:00:00Z"),
    ],
)
def test_a_time_in_a_flag(text, meant):
    assert format_time(parse_time(text)) == meant
    assert parse_time(meant) == parse_time(text)


@pytest.mark.parametrize("text", ["2026-01-01T06.30", "1767225600", "2026010106300"])
def test_a_time_that_would_be_misread_is_refused(text):
    with pytest.raises(UsageError, match="is not a time"):
        parse_time(text)


@pytest.mark.parametrize("seconds", [0, 59, 5400, 86_400, 604_801])
def test_a_printed_span_is_read_back(seconds):
    assert parse_span(format_span(seconds)) == seconds
