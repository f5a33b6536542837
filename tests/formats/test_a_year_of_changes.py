"""A year of an app, from a ledger of format 1: three versions, whose fleets overlap."""

import time
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from sqlalchemy import select

from hushtally import load_config, read_results
from hushtally.base.times import format_time
from hushtally.database.schema import releases
from hushtally.ingest.report_files import write_batches
from hushtally.pipelines.batch import run
from hushtally.privacy.ledger import Ledger
from hushtally.runs.prepare import Request
from hushtally.simulation import Simulation
from tests.support.deployment import day
from tests.support.invoking import invoke

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:crashed")]

HEAD = """start = 2026-01-01\nwindow = "1d"\nlateness = "6h"
[budgets.app]\nepsilon = 30\nper = "30d"\nreserve = 3
[metrics.crashed]\nbudget = "app"\nrelease_epsilon = 0.5\n"""
VERSIONS = [
    'mechanism = "randomized_response"\nvalues = ["no", "yes"]\nlocal_epsilon = 2\n',
    'mechanism = "randomized_response"\nvalues = ["no", "yes", "hang"]\nlocal_epsilon = 3\n',
    'mechanism = "subset_selection"\nvalues = ["hang", "no", "yes", "oom"]\nlocal_epsilon = 0.5\n',
]
POPULATIONS = [
    {"no": 8, "yes": 2},
    {"no": 7, "yes": 2, "hang": 1},
    {"no": 6, "yes": 1, "hang": 1, "oom": 2},
]
# From each of these days: the server's versions, newest first, and its segments.
SERVER = {
    3: ([0], ["linux", "windows"]),
    60: ([1, 0], ["linux", "windows", "mac", "other"]),
    180: ([2, 1, 0], ["linux", "mac", "other"]),
    270: ([2, 1, 0], ["linux", "bsd", "other"]),
    330: ([2, 1], ["linux", "bsd", "other"]),
}
FIRST_VERSION_ENDS, DEVICES = 300, 600


def fleet(number):
    """Each version's devices on this day."""
    second, third = (np.clip((number - start) / 100, 0, 0.9) for start in (60, 180))
    first = (1 - second) * (number < FIRST_VERSION_ENDS)
    return [round(DEVICES * each) for each in (first, second * (1 - third), second * third)]


def configure(path, number):
    (current, *earlier), segments = SERVER[max(each for each in SERVER if each <= number)]
    text = f"{HEAD}segments = {segments}\n" + 'other_segment = "other"\n' * ("other" in segments)
    text += VERSIONS[current]
    for version in earlier:
        text += f"[[metrics.crashed.earlier]]\n{VERSIONS[version]}"
        if version == 0 and number >= 270:
            text += f"end = {format_time(day(FIRST_VERSION_ENDS))}\n"
    path.write_text(text)
    return load_config(path)


def test_every_window_holds_the_whole_fleets_truth_for_one_charge(old, monkeypatch):
    apps = []
    for version, segments in zip(
        VERSIONS, (["linux", "windows"], ["linux", "mac"], ["bsd", "new"]), strict=True
    ):
        (old / "app.toml").write_text(f"{HEAD}segments = {segments}\n{version}")
        apps.append(load_config(old / "app.toml").metrics["crashed"])
    random, path, truth, could = (
        np.random.default_rng(1),
        old / "hushtally.toml",
        Counter(),
        Counter(),
    )

    def seeded(cells, scale):
        up, down = random.geometric(-np.expm1(-1 / scale), (2, *cells.shape))
        return cells + up - down

    stops = [3, *range(30, 361, 30), 368]
    for first, last in pairwise(stops):
        monkeypatch.setattr(time, "time", lambda first=first: day(first) - 1)
        config = configure(path, first)
        invoke("init", path)
        batches = []
        for number in range(first, last):
            for app, population, devices in zip(apps, POPULATIONS, fleet(number), strict=True):
                simulation = Simulation(app, population, int(random.integers(1 << 32)))
                batches += simulation.batches(devices, day(number))
                truth.update({(number, value): n for value, n in simulation.truth.items()})
                could.update({(number, value): devices for value in population})
        write_batches(str(old / f"in/{first}.tfrecord"), batches)
        monkeypatch.setattr(time, "time", lambda last=last: day(last + 1))
        outcome = run(config, Request(inputs=[str(old / "in")], until=day(last)), sampler=seeded)
        assert (len(outcome.released), outcome.read_counts.rejected) == (last - first, {})

    with Ledger(config) as ledger, ledger.transaction() as connection:
        own = (releases.c.metric == "crashed") & (releases.c.window_start >= day(3))
        charges = connection.execute(select(releases.c.window_start, releases.c.epsilon).where(own))
        assert sorted(map(tuple, charges)) == [(day(n), 5 * 10**8) for n in range(3, 368)]
    rows = read_results(path, "crashed", since="2026-01-04").to_pylist()
    holds, segments = [], {}
    for row in rows:
        number = (int(row["window_start"].timestamp()) - day(0)) // 86400
        segments.setdefault(number, set()).add(row["segment"])
        if not row["segment"] and (reports := could[number, row["value"]]):
            count = truth[number, row["value"]]
            holds.append(
                [
                    row["low"] <= count <= row["high"],
                    row["share_low"] <= count / reports <= row["share_high"],
                ]
            )
            assert row["partial"] == (
                row["value"] == "oom" or (row["value"] == "hang" and number < 300)
            )
    print(f"{len(holds)} intervals of counts and shares hold {np.mean(holds, axis=0)}")
    assert len(holds) > 1000
    assert np.mean(holds, axis=0).min() >= 0.93
    assert [segments[n] - {"", "linux", "other"} for n in (59, 179, 180, 270)] == [
        {"windows"},
        {"windows", "mac"},
        {"mac"},
        {"bsd"},
    ]
    (year,) = [
        row
        for row in read_results(path, "crashed", since="2026-01-04", rollup="400d").to_pylist()
        if (row["segment"], row["value"]) == ("", "yes")
    ]
    assert (
        abs(year["raw_count"] - sum(truth[n, "yes"] for n in range(3, 368))) < 3 * year["std_error"]
    )
    invoke("report", path, "--out", old / "page.html")
