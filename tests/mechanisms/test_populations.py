"""Real distributions, from `simulate` to the published files. `pytest -s` shows the errors.

The clients are seeded. The release noise is real, and a small part of each standard error.
"""

import csv

import numpy as np
import pytest

from hushtally.base.value_lists import read_population
from tests.support.deployment import SHARED, needs_shared
from tests.support.invoking import invoke

pytestmark = pytest.mark.slow

pytestmark = needs_shared
CLIENTS = 1_000_000
CONFIG = """\
start = 2026-01-01
window = "1d"
budgets.app.epsilon = 10
[metrics.m]
budget = "app"
release_epsilon = 2
"""
RAPPOR = 'mechanism = "rappor"\nbits = 128\nhashes = 2\ncohorts = 16\nf = 0.25\np = 0.25\nq = 0.75'


def publish(folder, name, settings, listed=None):
    """The true counts, and the published columns. Checks them against their stated errors."""
    population, config = SHARED / "populations" / f"{name}.csv", folder / "hushtally.toml"
    values = list(read_population(population))[:listed]
    (folder / "listed.txt").write_text("\n".join(values), encoding="utf-8")
    config.write_text(CONFIG + settings)
    invoke("init", config)
    invoke(
        *("simulate", config, "--metric", "m", "--population", population, "--clients", CLIENTS),
        *("--at", "2026-01-01", "--out", folder / "in.tfrecord", "--seed", 1),
        *("--truth", folder / "truth.csv"),
    )
    invoke("run", config, folder / "in.tfrecord", "--to", "2026-01-02")
    with (folder / "releases/m/20260101T000000Z.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["value"] for row in rows] == values
    held = read_population(folder / "truth.csv")
    truth = np.array([held.get(value, 0) for value in values])
    count, raw, error, low, high = (
        np.array([float(row[key]) for row in rows])
        for key in ("count", "raw_count", "std_error", "low", "high")
    )
    scores, covered = (raw - truth) / error, (low <= truth) & (truth <= high)
    detected = np.array([row["detected"] == "true" for row in rows])
    print(
        f"\n{name}: RMS error {np.sqrt(np.mean((count - truth) ** 2)):.0f}, mean std_error "
        f"{error.mean():.0f}, largest |z| {abs(scores).max():.2f}, covered {covered.sum()} "
        f"and detected {detected.sum()} of {len(rows)}"
    )
    assert abs(scores).max() < 6.5
    assert 0.2 < np.mean(scores**2) < 3
    assert covered.mean() > 0.7
    assert count.min() >= 0
    return truth, count, detected


@pytest.mark.slow
def test_a_million_words_through_rappor(tmp_path):
    settings = RAPPOR + '\ncandidates = "listed.txt"'
    truth, count, detected = publish(tmp_path, "english-words", settings, listed=200)
    assert detected[:5].all()
    assert abs(count - truth).max() < 0.012 * CLIENTS


@pytest.mark.parametrize("name", ["census-country", "census-education", "census-weekly-hours"])
def test_the_census_through_randomized_response(tmp_path, name):
    settings = 'mechanism = "randomized_response"\nlocal_epsilon = 4\nvalues = "listed.txt"'
    truth, count, detected = publish(tmp_path, name, settings)
    assert detected[truth > 0.005 * CLIENTS].all()
    assert abs(count - truth).max() < 0.005 * CLIENTS
    assert count.sum() == pytest.approx(CLIENTS, abs=200)
