import json
import time

import numpy as np
import pytest

from benchmarks import changes as study
from benchmarks.changes import START, Devices, crashes, one_metric, play, yes
from hushtally import read_changes
from hushtally.base.times import DAY, LATEST, format_time, parse_time
from hushtally.changes import series
from hushtally.changes.finding import changes_in_history, find_changes
from hushtally.changes.history import read_history
from hushtally.changes.significance import Counts, differences
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from tests.support.invoking import invoke

SEGMENTS = 'segments = ["linux", "windows"]\n'


def day(number):
    return START + number * DAY


def played(folder, settings, fleet, days, name="m"):
    config = study.deploy(folder, settings)
    play(config, name, fleet, days, seed=1)
    return config


def found(config, *arguments, **options):
    with Ledger(config) as ledger:
        return find_changes(ledger, None, *arguments, **options).found


def lines(config):
    return [
        ((parse_time(each.window_start) - START) // DAY, each.segment, each.value, each.kind)
        for each in found(config)
    ]


def edited(folder, settings):
    (folder / "hushtally.toml").write_text(settings)
    config = load_config(folder / "hushtally.toml")
    with Ledger(config) as ledger:
        ledger.enroll(apply=True)
    return config


@pytest.fixture(scope="module")
def spike(tmp_path_factory):
    def fleet(number):
        rate = 0.4 if number == 5 else 0.02
        return [Devices(8000, yes(0.02), "linux"), Devices(4000, yes(rate), "windows")]

    folder = tmp_path_factory.mktemp("spike")
    played(folder, one_metric(study.YES_NO + SEGMENTS), fleet, range(20))
    return folder / "hushtally.toml"


def test_a_spike_is_listed_once_in_its_segment_and_before_the_recovery(spike):
    assert lines(load_config(spike)) == [
        (5, "windows", "yes", "rose"),
        (5, "", "yes", "rose"),
        (6, "windows", "yes", "fell"),
        (6, "", "yes", "fell"),
    ]


def test_the_total_leads_when_every_segment_moved(tmp_path):
    def fleet(number):
        return [Devices(4000, yes(0.4 if number == 3 else 0.02), each) for each in "ab"]

    config = played(tmp_path, one_metric(study.YES_NO + 'segments = ["a", "b"]'), fleet, range(4))
    first, *others = lines(config)
    assert (first, len(others)) == ((3, "", "yes", "rose"), 2)


def test_the_command_prints_an_array_and_fails_only_if_asked(spike):
    result = invoke("changes", spike, "--format", "json", "--from", format_time(day(5)))
    first = json.loads(result.stdout)[0]
    assert (first["metric"], first["segment"], first["value"]) == ("m", "windows", "yes")
    assert first["window_start"] == format_time(day(5))
    assert (first["before"], first["after"]) == pytest.approx((0.02, 0.4), abs=0.03)
    assert "In any 30 days" in result.stderr
    assert "windows" in invoke("changes", spike, "--fail", exit_code=4).stdout
    quiet = invoke("changes", spike, "--fail", "--format", "json", "--to", format_time(day(5)))
    assert json.loads(quiet.stdout) == []
    assert "no metric is named" in invoke("changes", spike, "--metric", "x", exit_code=2).stderr
    invoke("changes", spike, "--last", "1d", "--from", "2026-01-06", exit_code=2)


def test_last_counts_back_from_the_clock(spike, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: day(7) + 5 * 3600)  # day 6 is still open
    assert read_changes(spike, last="1d")["kind"].to_pylist() == ["rose", "rose"]
    monkeypatch.setattr(time, "time", lambda: day(30))
    assert "m was not checked" in invoke("changes", spike, "--last", "2d").stderr


def test_python_and_the_dashboard_get_the_same_rows(spike):
    config = load_config(spike)
    table, expected = read_changes(config, "m", since="2026-01-11"), found(config, day(6))
    assert table["after"].to_pylist() == [each.after for each in expected] != []
    assert table["after_start"][0].as_py().timestamp() == day(6)
    assert b"30 days" in table.schema.metadata[b"promise"]
    with Ledger(config) as ledger:
        history = read_history(ledger, ledger.config.metrics["m"], day(6), LATEST)
        assert changes_in_history(ledger, history).found == expected


def test_a_window_has_the_same_changes_whatever_the_range(tmp_path, monkeypatch):
    rates = 0.3 + np.random.default_rng(0).normal(0, 0.025, 100).cumsum()
    settings = one_metric(study.YES_NO)
    config = played(tmp_path, settings, lambda n: [Devices(2000, yes(rates[n]))], range(100))
    whole = found(config)
    assert len([each for each in whole if each.window_start >= format_time(day(80))]) > 1
    for first in range(80, 100, 4):
        since, until = day(first), day(first + 4)
        expected = [each for each in whole if since <= parse_time(each.window_start) < until]
        assert found(config, since, until) == expected
    read, add = [], series.SeriesBuilder.add
    monkeypatch.setattr(series.SeriesBuilder, "add", lambda *e: (read.append(e), add(*e)))
    found(config, last=DAY, now=day(101))
    assert len(read) == 71


@pytest.mark.parametrize(
    ("name", "segment", "value"), [("starter", "1.5", "yes"), ("table", "", "1.5|yes")]
)
def test_a_version_that_crashes_is_found(tmp_path, name, segment, value):
    scenario = study.SCENARIOS[name]
    fleet = lambda number: scenario.fleet(number, number == 7)  # noqa: E731
    first = found(played(tmp_path, scenario.settings, fleet, range(8), scenario.metric))[0]
    assert (first.segment, first.value, first.kind) == (segment, value, "rose")
    assert (first.before, first.after) == pytest.approx((0.02, 0.1), abs=0.025)
    assert segment or first.description == "crashed = yes, within version = 1.5"


def test_a_shift_between_versions_is_no_change_in_their_crash_rates(tmp_path):
    def fleet(number):
        return [Devices(20_000, crashes(0.3, (0.7, 0.2, 0.1) if number < 3 else (0.2, 0.7, 0.1)))]

    listed = lines(played(tmp_path, one_metric(study.TABLE), fleet, range(6)))
    assert listed == [(3, "", "1.5|*", "rose"), (3, "", "1.4|*", "fell"), (3, "", "*|yes", "rose")]


@pytest.mark.parametrize("name", ["mean", "histogram"])
def test_each_kind_of_answer_is_watched(tmp_path, name):
    scenario = study.SCENARIOS[name]
    fleet = lambda number: scenario.fleet(number, number >= 8)  # noqa: E731
    [change] = found(played(tmp_path, scenario.settings, fleet, range(10)), 0, day(10))[:1]
    assert scenario.is_wanted(change)
    assert change.after_start == format_time(day(8))


def test_a_string_is_new_unless_it_hovers_at_the_threshold(tmp_path):
    def fleet(number):
        new = 0.2 * (number >= 6)
        return [Devices(10_000, {"aa": 0.957 - new, "h": 0.043, "n": new})]

    config = played(tmp_path, one_metric(study.STRINGS, "", 2), fleet, range(8))
    with Ledger(config) as ledger:
        history = read_history(ledger, ledger.config.metrics["m"], 0, LATEST)
    assert 0 < np.isnan(history.level[:, history.keys.index(("", "h"))]).sum() < 8
    assert lines(config) == [(6, "", "n", "new"), (6, "", "aa", "fell")]


def test_a_change_shows_after_missing_and_empty_windows(tmp_path):
    def fleet(number):
        return [Devices(0 if 3 <= number < 40 else 5000, yes(0.02 if number < 3 else 0.2))]

    config = played(tmp_path, one_metric(study.YES_NO), fleet, [*range(36), 40])
    assert lines(config) == [(40, "", "yes", "rose")]
    assert found(config, day(40)) == found(config)


def test_a_revision_replaces_its_window(tmp_path):
    fleet = lambda number: [Devices(3000, yes(0.3 if number == 2 else 0.02))]  # noqa: E731
    config = played(tmp_path, one_metric(study.YES_NO), fleet, range(3))
    assert len(found(config)) == 1
    play(config, "m", lambda _: fleet(0), [2], seed=1, revision=1)
    assert found(config) == []


def test_a_segment_split_from_the_other_one_is_no_change(tmp_path):
    def fleet(_):
        return [Devices(4000, yes(r), s) for s, r in (("a", 0.1), ("new", 0.6), ("other", 0.1))]

    keys = study.YES_NO + 'other_segment = "other"\nsegments = ["a", "other"'
    played(tmp_path, one_metric(keys + "]"), fleet, range(3))
    config = edited(tmp_path, one_metric(keys + ', "new"]'))
    play(config, "m", fleet, range(3, 6), seed=2)
    assert lines(config) == []


def test_a_value_that_a_new_generation_tells_apart_is_no_change(tmp_path):
    def fleet(number):
        new = 3000 * number
        return [
            Devices(new, {"a": 0.5, "other": 0.2, "b": 0.3}),
            Devices(12_000 - new, {"a": 0.5, "other": 0.5}, generation=1),
        ]

    keys = 'mechanism = "randomized_response"\nlocal_epsilon = 3\nvalues = ["a", "other"'
    settings = one_metric(f'{keys}, "b"]\n[[metrics.m.earlier]]\n{keys}]')
    assert lines(played(tmp_path, settings, fleet, range(5))) == []


def test_values_stay_text_in_the_table(tmp_path):
    values = ["1.10", "=1+1\x1b[2Jb"]
    settings = one_metric(study.YES_NO.replace('["no", "yes"]', json.dumps(values)))
    played(tmp_path, settings, lambda n: [Devices(1000, {values[n]: 1})], range(2))
    rows = invoke("changes", tmp_path / "hushtally.toml").stdout.splitlines()[2:]
    assert [row.split()[2:4] for row in rows] == [[r"=1+1\x1b[2Jb", "rose"], ["1.10", "fell"]]


@pytest.mark.parametrize("noise", ["normal", "laplace", "remembered", "rare"])
def test_noise_passes_about_as_often_as_it_may(noise):
    random, shape, chance = np.random.default_rng(3), (36, 1000), 0.004
    fields = dict.fromkeys(Counts._fields, 0.0) | {"reports": 1e6, "jump": 1, "variance": 1e4}
    if noise == "laplace":
        error = random.laplace(0, 100 / 2**0.5, shape)
        fields |= {"laplace": 1e4, "largest_draw": 1e4}
    elif noise == "remembered":  # other clients every 12 windows
        error = random.normal(0, 100, (3, shape[1])).repeat(12, axis=0)
        fields |= {"repeated_error": 100, "repeated_variance": 1e4}
    elif noise == "rare":
        error = random.poisson(3, shape) - 5e5
        fields |= {"variance": 0, "sampled": 1e6}
    else:
        error = random.normal(0, 100, shape)
    fields["count"] = fields["ceiling"] = 5e5 + error
    counts = Counts(**{name: np.zeros(shape) + each for name, each in fields.items()})
    passed = differences(counts, np.zeros(36, int), np.full(36, chance), DAY)
    rate = len({each[:2] for each in passed}) / error.size
    assert rate < chance
    assert rate > (chance / 3 if noise in ("normal", "laplace") else 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", study.SCENARIOS)
def test_quiet_months_are_quiet_and_real_changes_are_found(tmp_path_factory, name):
    trials = [study.trial(study.SCENARIOS[name], tmp_path_factory.mktemp("t"), n) for n in range(4)]
    assert sum(alarm for alarm, _ in trials) <= 1
    assert sum(found_on is not None for _, found_on in trials) >= 3
