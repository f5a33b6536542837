"""Settings that would be taken for something else than was meant."""

import pytest

from hushtally.base.times import format_span, format_time, parse_span, parse_time
from hushtally.config.load import load_config
from hushtally.errors import ConfigError, UsageError
from hushtally.privacy.ledger import Ledger
from tests.support.invoking import invoke

CLOSED = 'mechanism = "randomized_response"\nvalues = '


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    (tmp_path / "home").mkdir()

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
        ({"per": "1m"}, "budgets.b.per", '"30d" for months, or "60s"'),
        ({"top": 'retention = "6m"'}, "retention", '"180d" for months, or "360s"'),
        ({"top": 'retention = "1m 15d"'}, "retention", "adds minutes to days"),
        ({"start": "2026-01-01T06.30"}, "start", "2026-01-01T06:00:00Z if a ledger"),
        ({"metric": CLOSED + '["a", "b"]\nend = "2026-02-01+05:00"'}, "metrics.m.end", "two ways"),
        ({"top": 'output = "gs:/bucket"'}, "output", "gs://"),
        ({"top": 'output = "s3//bucket"'}, "output", "gs://"),
        ({"top": 'output = "file:///srv/results"'}, "output", "remove file://"),
        ({"top": 'output = "results "'}, "output", "outer space"),
        ({"top": 'output = "gs://${BUCKET}/results"'}, "output", "not expanded"),
        ({"top": 'ledger = "$HOME/l.db"'}, "ledger", "not expanded"),
        ({"top": 'ledger = "%APPDATA%/l.db"'}, "ledger", "not expanded"),
        ({"top": 'ledger = "postgres:/me:secret@db/l"'}, "ledger", "://"),
        ({"top": 'ledger = "host=db password=secret"'}, "ledger", "postgresql://"),
        ({"top": r"archive = 'D:\kept'"}, "archive", "Windows"),
        ({"top": 'archive = "none"'}, "archive", "remove the key"),
        ({"top": 'complete_through = "2026-01-02"'}, "complete_through", "holds the time"),
        ({"top": 'complete_through = "home"'}, "complete_through", "home/COMPLETE"),
    ],
)
def test_a_slip_is_refused_before_anything_is_made(write, tmp_path, settings, key, meaning):
    path = write(**settings)
    refusal = invoke("init", path, exit_code=2).stderr
    assert refusal.startswith(f"error: {path}: {key}: ")
    assert meaning in refusal
    assert "secret" not in refusal
    assert {each.name for each in tmp_path.iterdir()} == {"home", "c.toml"}


@pytest.mark.parametrize(
    "settings",
    [
        {"per": "1d"},
        {"per": "60s"},
        {"window": "1m", "per": "10m", "top": 'retention = "6m"'},
        {"top": 'retention = "360s"'},
        {"top": 'archive = "./none"'},
        {"top": 'ledger = "postgresql://me@/l?host=%2Fvar%2Frun"'},
        {"top": 'output = "résultats publiés"'},
        {"start": "2026-W02"},
    ],
)
def test_an_unusual_setting_with_one_meaning_is_taken(write, settings):
    assert "m" in load_config(write(**settings)).metrics


@pytest.mark.parametrize(
    ("settings", "meaning"),
    [
        ({"metric": CLOSED + '"a,b,c"'}, '["a", "b", "c"]'),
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


def test_a_ledger_with_a_misread_start_goes_on_with_the_spelling_that_it_is_given(write):
    Ledger.create(load_config(write(start="2026-01-01T09:00:00Z")))
    refusal = invoke("init", write(start="2026-01-01+09:00"), exit_code=2).stderr
    assert "write 2025-12-31T15:00:00Z, or 2026-01-01T09:00:00Z if a ledger" in refusal
    assert "was kept" in invoke("init", write(start="2026-01-01T09:00:00Z")).stderr


def test_a_tilde_is_the_home_folder_and_is_refused_beside_a_folder_of_that_name(write, tmp_path):
    invoke("init", write('ledger = "~/l.db"'))
    (tmp_path / "~").mkdir()
    (tmp_path / "home/l.db").rename(tmp_path / "~/l.db")
    assert "'./~/l.db'" in invoke("init", write('ledger = "~/l.db"'), exit_code=2).stderr
    assert "was kept" in invoke("init", write('ledger = "./~/l.db"')).stderr


def test_a_tilde_in_a_flag(write, tmp_path, monkeypatch):
    (tmp_path / "home/p.csv").write_text("value,count\na,1\n")
    flags = "--metric m --clients 5 --at 2026-01-01 --population ~/p.csv --out=~/a.pb"
    invoke("simulate", write(), *flags.split())
    assert (tmp_path / "home/a.pb").exists()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~").mkdir()
    assert "'./~/p.csv'" in invoke("simulate", write(), *flags.split(), exit_code=2).stderr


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
