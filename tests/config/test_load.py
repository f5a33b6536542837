import re
from decimal import Decimal

import pytest

from hushtally.config.load import load_config
from hushtally.errors import ConfigError, UsageError
from tests.support.deployment import START, day, write_config
from tests.support.invoking import invoke

RAPPOR = """
[metrics.home]
mechanism = "rappor"
bits = 32
f = 0.5
p = 0.25
q = 0.75
candidates = ["a", "b"]
budget = "app"
release_epsilon = "even"
"""
RENEWING = 'epsilon = 30\nper = "30d"\nreserve = 3'
CRASHED = "metrics.crashed"
MISTAKES = [
    ("lateness =", "latenes =", "latenes", "did you mean lateness?"),
    ("reserve =", "reserv =", "budgets.app.reserv", "did you mean reserve?"),
    ("local_epsilon", "zzz", f"{CRASHED}.zzz", "the valid keys are"),
    ("local_epsilon = 2", "", f"{CRASHED}.local_epsilon", "add it"),
    ('"1d"', '"1M"', "window", "s, m, h, d or w"),
    ('"1d"', '"0d"', "window", 'such as "1d"'),
    ("2026-01-01T00:00:00Z", '"01/02/2026"', "start", "write 2026-01-31"),
    ("2026-01-01T00:00:00Z", '"now"', "start", "write a fixed time"),
    ("2026-01-01T00:00:00Z", "1960-01-01", "start", "a later time"),
    ('"randomized_response"', '"rr"', f"{CRASHED}.mechanism", "choose one of"),
    ('["no", "yes"]', '["no"]', f"{CRASHED}.values", "list from 2"),
    ('["no", "yes"]', '["no", "no"]', f"{CRASHED}.values", "remove one"),
    ('["no", "yes"]', "[0, 1]", f"{CRASHED}.values", "quoted strings"),
    ('["no", "yes"]', '"gone.txt"', f"{CRASHED}.values", "gone.txt"),
    ("q = 0.75", "q = 0.25", "metrics.home.q", "about the values; try"),
    ("f = 0.5", "f = 1", "metrics.home.f", "about the values; try"),
    ("f = 0.5", "f = nan", "metrics.home.f", "from 0 to 1"),
    ("bits = 32", "bits = 32\nexpected_reports = 0", "metrics.home.expected_reports", "from 1"),
    ('candidates = ["a", "b"]', "", "metrics.home.candidates", "name a file"),
    ('budget = "app"', 'budget = "ap"', f"{CRASHED}.budget", "name one of: app"),
    ("reserve = 3", "reserve = 30", "budgets.app.reserve", "below epsilon"),
    ('per = "30d"', "", "metrics.home.release_epsilon", "set budgets.app.per"),
    ("= 0.1", "= 0.9", "metrics.home.release_epsilon", "raise the budget"),
    ("[budgets", 'rejected = "releases/bad"\n[budgets', "rejected", "outside `output`"),
    ("[budgets", 'rejected = "a\\u0000"\n[budgets', "rejected", "NUL"),
    ("[budgets", 'ledger = "releases/l.db"\n[budgets', "ledger", "outside `output`"),
    ("metrics.home", "metrics.Crashed", "metrics.Crashed", "rename it"),
    *(
        ("metrics.home", f'metrics."{name}"', f"metrics.{name}.name", "use up to 100 letters")
        for name in ("../up", "a/b", "..", "", "NUL", "end.")
    ),
    *(
        (f"\n{key} = {good}", f"\n{key} = {bad}", f"{table}.{key}", "; write a")
        for table, key, good in [
            ("budgets.app", "epsilon", 30),
            (CRASHED, "local_epsilon", 2),
            (CRASHED, "release_epsilon", 0.1),
        ]
        for bad in ("nan", "inf", "-inf", "0", "-1", "true", '"much"')
    ),
]


@pytest.mark.parametrize(("old", "new", "key", "cure"), MISTAKES)
def test_a_mistake_names_the_key_and_the_cure(tmp_path, old, new, key, cure):
    path = write_config(tmp_path, budget=RENEWING, more=RAPPOR)
    path.write_text(path.read_text().replace(old, new))
    result = invoke("init", path, exit_code=2)
    assert result.stderr.startswith(f"error: {path}: {key}: ")
    assert cure in result.stderr
    assert list(tmp_path.iterdir()) == [path]


def test_broken_toml_names_the_line(tmp_path):
    with pytest.raises(ConfigError, match=r"not valid TOML.*line 4"):
        load_config(write_config(tmp_path, top="output = releases"))


@pytest.mark.parametrize(
    ("more", "shares"),
    [
        (RAPPOR, {"home": "0.8"}),
        (RAPPOR + 'window = "7d"', {"home": "4.8"}),  # five windows can start in 30 days
        (RAPPOR + 'window = "1h"', {"home": "0.033333"}),
        (RAPPOR + RAPPOR.replace("home", "away"), {"home": "0.4", "away": "0.4"}),
    ],
)
def test_even_shares_out_what_is_left(tmp_path, more, shares):
    metrics = load_config(write_config(tmp_path, budget=RENEWING, more=more)).metrics
    expected = {name: Decimal(share) for name, share in (shares | {"crashed": "0.1"}).items()}
    assert {name: each.release_epsilon for name, each in metrics.items()} == expected


@pytest.mark.parametrize(
    "start", ["2026-01-01", '"2026-01-01"', "2026-01-01T00:00:00", "2026-01-01T02:00:00+02:00"]
)
def test_times_are_utc_unless_they_carry_an_offset(tmp_path, start):
    config = load_config(write_config(tmp_path, more=f"start = {start}"))
    assert config.metrics["crashed"].windows.start == START


def test_a_configuration_saved_on_windows_reads_the_same(tmp_path):
    path = write_config(tmp_path)
    clean = load_config(path)
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load_config(path) == clean


def test_a_device_needs_no_candidate_file(tmp_path):
    path = write_config(tmp_path, budget=RENEWING, more=RAPPOR.replace('["a", "b"]', '"c.txt"'))
    device = load_config(path, candidates=False).metrics["home"].mechanism
    with pytest.raises(ConfigError, match=re.escape(str(tmp_path / "c.txt"))):
        load_config(path)
    (tmp_path / "c.txt").write_text("a\n")
    assert load_config(path).metrics["home"].mechanism.fingerprint == device.fingerprint


@pytest.mark.parametrize(
    ("number", "cure"),
    [(-1, "starts at 2026-01-01.*a later time"), (5, "ends at 2026-01-03.*an earlier time")],
)
def test_a_time_outside_a_metric_names_the_limit_that_it_passed(tmp_path, number, cure):
    metric = load_config(write_config(tmp_path, more="end = 2026-01-03")).metric("crashed")
    with pytest.raises(UsageError, match=cure):
        metric.window_at(day(number))
