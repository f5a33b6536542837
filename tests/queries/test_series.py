"""The source of levels and their errors that `changes` and `compare` share."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import changes as study
from benchmarks.changes import Devices, one_metric, play
from hushtally.base.times import LATEST
from hushtally.changes.finding import find_changes
from hushtally.changes.series import read_series
from hushtally.config.load import load_config
from hushtally.estimators.levels import levels_of
from hushtally.estimators.local_hashing import HashingEstimator
from hushtally.privacy.ledger import Ledger
from hushtally.queries.compare import Question, run_comparison
from hushtally.queries.series import Stack, Tallies, read_windows
from hushtally.queries.table_sums import Cut, TableSums
from hushtally.results.sums import sum_releases
from tests.support.released_formats import upgraded_copy

SEGMENTS = 'segments = ["x", "y"]\n'
HASHED = 'mechanism = "local_hashing"\ncandidates = ["a", "b"]\nlocal_epsilon = 2\ntally = "open"\n'
LISTED = 'mechanism = "randomized_response"\nvalues = ["a", "c"]\nlocal_epsilon = 2\n'


def played(folder, keys, shares, generations=1):
    def fleet(_):
        return [Devices(3000, shares, s, each) for s in "xy" for each in range(generations)]

    config = study.deploy(folder, one_metric(keys, release_epsilon=2))
    play(config, "m", fleet, range(3), seed=1)
    return config


def numbers(levels):
    fields = levels.count, levels.total, levels.variance, levels.total_variance, levels.local
    return np.array(np.broadcast_arrays(*fields))


@pytest.mark.parametrize("earlier", ["", f"[[metrics.m.earlier]]\n{LISTED}"])
def test_a_slow_decoder_is_not_run_again_and_gives_the_same_levels(tmp_path, monkeypatch, earlier):
    config = played(tmp_path, HASHED + SEGMENTS + earlier, {"a": 1}, 1 + bool(earlier))
    with Ledger(config) as ledger:
        metric = ledger.config.metrics["m"]
        sums = sum_releases(metric, [ledger.release(("m", study.START, 0))])
        decoded = {each: Tallies(sums, each) for each in ("", "x", "y")}
        expected = {name: levels_of(e.estimate, e.noise) for name, e in decoded.items()}
        monkeypatch.setattr(HashingEstimator, "estimate", None)
        window, _ = next(read_windows(ledger, metric, 0, LATEST))
    assert window.tallies.keys() == expected.keys()
    for name, tallies in window.tallies.items():
        found = levels_of(tallies.estimate, tallies.noise)
        assert list(found.values) == list(expected[name].values)
        assert found.count == pytest.approx(expected[name].count, abs=1e-5)
        assert found.variance == pytest.approx(expected[name].variance)
        assert found.total == pytest.approx(expected[name].total, rel=0.02)
        assert np.all(found.total_variance >= expected[name].total_variance - 1e-6)


@pytest.mark.parametrize("given", [None, "version"])
def test_stacked_windows_have_the_levels_that_each_has_alone(tmp_path, given):
    earlier = "[[metrics.m.earlier]]\n" + study.TABLE.replace('"yes"]', '"yes", "hung"]')
    config = played(tmp_path, study.TABLE + SEGMENTS + earlier, study.crashes(0.2), 2)
    table = TableSums({each: Cut("crashed", each, given, "1.5") for each in ("yes", "hung")})
    with Ledger(config) as ledger:
        windows = read_windows(ledger, ledger.config.metrics["m"], 0, LATEST)
        alone = [each.tallies["x"] for each, _ in windows]
    expected = np.stack([numbers(table.levels(each)) for each in alone], axis=1)
    assert numbers(table.levels(Stack(alone))) == pytest.approx(expected)


def test_more_noise_in_the_stored_tallies_reaches_both_commands(tmp_path, monkeypatch):
    config = played(tmp_path, LISTED + SEGMENTS, {"a": 0.5, "c": 0.5})

    def errors():
        with Ledger(config) as ledger:
            row = run_comparison(ledger, Question(metric="m", segments=("x", "y"))).rows[0]
            counts = read_series(ledger, ledger.config.metrics["m"]).counts
        return np.array([row.high - row.low, counts.variance[0, 0] ** 0.5])

    before, read = errors(), Ledger._read
    louder = lambda *given: [replace(each, noise_scale=200) for each in read(*given)]  # noqa: E731
    monkeypatch.setattr(Ledger, "_read", louder)
    assert (errors() > 3 * before).all()


@pytest.mark.parametrize("folder", ["v1/every_mechanism", "v2"])
def test_both_commands_read_a_ledger_of_an_old_format(tmp_path, folder):
    upgraded_copy(folder, tmp_path)
    with Ledger(load_config(tmp_path / "hushtally.toml")) as ledger:
        assert find_changes(ledger).windows_compared > 0
        compared = 0
        for name in ledger.config.metrics:
            if len(starts := list(ledger.current_revisions(name))) > 1:
                rows = run_comparison(ledger, Question(metric=name, before=starts[1])).rows
                assert all(row.low <= row.difference <= row.high for row in rows)
                compared += len(rows)
    assert compared > 0
