"""Real clients that come, go and upgrade give true results. Run with -s to see the figures.

Each question is asked many times over with answers of its own, so one fleet gives many trials.
"""

import os
import random
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from hushtally_client import Telemetry, delivery
from hushtally_client.connection import Answer

import hushtally
from benchmarks.changes import START, deploy
from hushtally.base.json_text import to_json
from hushtally.base.times import DAY, format_time
from hushtally.ingest.screening import screen
from hushtally.manifest.document import manifest_of
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tallier, Tally
from hushtally.results.decode import decode
from hushtally.results.documents import keep_documents
from hushtally.wire.batches import Batches, Origin
from tests.mechanisms.contract import seeded_laplace

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

DAYS, DEVICES, SPAN = 12, 150, 4
CRASH_RATES = {"1.4": 0.4, "1.5": 0.1}
THEMES = [f"theme {n}" for n in range(50)]
CRASHED = (
    'mechanism = "randomized_response"\nvalues = ["no", "yes"]\ndefault = "no"\n'
    'segments = ["1.4", "1.5", "other"]\nother_segment = "other"\n'
)
# A setting's error is much the same in all windows, but each value's bit has noise of its own.
THEME = f'mechanism = "unary_encoding"\nvalues = {THEMES}\ndefault = "theme 0"\nlasting = true\n'
KINDS = {
    "crashed": (CRASHED, 12),
    "sampled_crashed": (CRASHED + "one_in = 3\n", 12),
    "theme": (THEME, 2),
    "sampled_theme": (THEME + "one_in = 3\n", 2),
}
NAMES = {kind: [f"{kind}_{n}" for n in range(copies)] for kind, (_, copies) in KINDS.items()}
EVENTS, SETTINGS = (NAMES[kind] + NAMES[f"sampled_{kind}"] for kind in ("crashed", "theme"))
CONFIG = (
    f'start = {format_time(START)}\nwindow = "1d"\nlocal_epsilon = 3\n'
    "[budgets.app]\nepsilon = 10_000\n"
) + "".join(
    f'[metrics.{name}]\nbudget = "app"\nrelease_epsilon = 2\n{keys}'
    for kind, (keys, _) in KINDS.items()
    for name in NAMES[kind]
)


@dataclass
class Device:
    folder: Path
    settings: dict
    version: str = "1.4"
    # The version and the crashes of its last day of use, which its next report describes.
    last_version: str | None = None
    crashes: set = field(default_factory=set)


class Fleet:
    """Runs the devices, and notes the truth without asking the library."""

    def __init__(self, config, folder, chance):
        self._manifest, self._folder, self._chance = manifest_of(config), folder, chance
        self.truth = defaultdict(Counter)  # by metric, day and segment
        self.runs = self.installed = 0

    def play(self):
        chance, devices = self._chance, []
        for day in range(DAYS):
            devices = [each for each in devices if chance.random() > 0.12]
            devices += [self._install() for _ in range(DEVICES - len(devices))]
            for device in devices:
                if chance.random() < (0.1 if day else 0.25):
                    device.version = "1.5"
                if chance.random() < 0.8:
                    self._use(device, day)

    def _install(self):
        self.installed += 1
        settings = {name: self._chance.choice(THEMES) for name in SETTINGS}
        return Device(self._folder / str(self.installed), settings)

    def _use(self, device, day):
        chance, is_new = self._chance, device.last_version is None
        for name, value in device.settings.items():
            self.truth[name, day, ""][value] += 1
        for name in EVENTS * (not is_new):
            self.truth[name, day, device.last_version][
                "yes" if name in device.crashes else "no"
            ] += 1
        device.last_version = device.version
        device.crashes = {e for e in EVENTS if chance.random() < CRASH_RATES[device.version]}
        runs = chance.randint(1, 3)
        crashes_in = {name: chance.randrange(runs) for name in sorted(device.crashes)}
        for run in range(runs):
            self.runs += 1
            telemetry = self._start(device, START + day * DAY + (8 + 3 * run) * 3600)
            if telemetry.consent == "unasked":
                assert telemetry.enable()
                for name, value in device.settings.items():
                    telemetry.set(name, value)
            for name in EVENTS:
                telemetry.segment(name, device.version)
            telemetry.flush()
            for name in (name for name, when in crashes_in.items() if when == run):
                telemetry.set(name, True)

    def _start(self, device, now):
        options = {"strict": True, "max_wait": 60, "clock": lambda: now}
        return Telemetry(self._manifest, "http://127.0.0.1/v1/reports", device.folder, **options)


class Wire:
    """Takes the place of the network, and keeps what was posted."""

    def __init__(self):
        self.posted = []

    def request(self, _, body=None, *, reads=False):
        if body:
            self.posted.append(body)
        return Answer(200, False, 0, b'{"ended": {}}')

    def close(self):
        pass


def release(config, posted):
    screened, tallier = screen(config, Batches(posted, [Origin()] * len(posted))), Tallier(config)
    assert not screened.rejections
    for reports in screened.accepted:
        tallier.add(reports)
    tallies = {
        (name, window): Tally(name, window, np.zeros(metric.shape, np.int64))
        for window in range(START, START + DAYS * DAY, DAY)
        for name, metric in config.metrics.items()
    }
    for part in tallier.drain():
        part.add_to(tallies[part.metric, part.window].cells.reshape(-1))
    sampler = seeded_laplace(np.random.default_rng(1))
    with Ledger(config) as ledger:
        metrics = ledger.config.metrics
        paid = ledger.charge([draft(metrics[e.metric], e, 0, sampler) for e in tallies.values()], 0)
        documents = {(e.metric, e.window, 0): to_json(decode(metrics[e.metric], e)) for e in paid}
        keep_documents(ledger, documents)


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    config, wire = deploy(tmp_path_factory.mktemp("server"), CONFIG), Wire()
    in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None  # each write is synced
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(dir=in_memory) as home:
        patch.delenv("DO_NOT_TRACK", raising=False)
        patch.setattr(delivery, "Connection", lambda *_: wire)
        patch.setattr(os, "urandom", random.Random(1).randbytes)
        fleet = Fleet(config, Path(home), random.Random(2))
        fleet.play()
    print(f"{fleet.installed} devices, {fleet.runs} runs, {len(wire.posted)} posts")
    release(config, wire.posted)
    return config, fleet.truth


def rows_with_truth(played, kind, days):
    """Each row, except of "no", that some device is behind, and the true answers behind it."""
    config, truth = played
    table = hushtally.read_results(config, NAMES[kind], rollup=f"{days}d" if days > 1 else None)
    for row in table.to_pylist():
        first = (int(row["window_start"].timestamp()) - START) // DAY
        keys = ((row["metric"], day, row["segment"]) for day in range(first, first + days))
        if row["value"] != "no" and (answers := sum((truth[key] for key in keys), Counter())):
            yield row, answers


def check_coverage(label, rows):
    held = [row["share_low"] <= e[row["value"]] / e.total() <= row["share_high"] for row, e in rows]
    print(f"{label}: {np.mean(held):.1%} of {len(held)} intervals")
    assert np.mean(held) >= 0.93


@pytest.mark.parametrize("days", [1, SPAN])
@pytest.mark.parametrize("kind", ["crashed", "sampled_crashed"])
def test_each_version_has_its_own_crash_rate(played, kind, days):
    rows = list(rows_with_truth(played, kind, days))
    assert len(rows) >= len(NAMES[kind]) * 2 * (DAYS // days - 1)
    check_coverage(f"{kind} over {days} day(s)", rows)
    for version, rate in CRASH_RATES.items():
        own = [(row, answers) for row, answers in rows if row["segment"] == version]
        total = sum(row["noisy_total"] for row, _ in own)
        found = sum(row["raw_count"] for row, _ in own) / total
        print(f"  {version}: {found:.1%} where {rate:.0%} is true")
        assert found == pytest.approx(rate, abs=0.03)
        assert total == pytest.approx(sum(answers.total() for _, answers in own), rel=0.06)


@pytest.mark.parametrize("days", [2, SPAN, DAYS])
@pytest.mark.parametrize("kind", ["theme", "sampled_theme"])
def test_roll_ups_of_a_setting_hold(played, kind, days):
    rows = list(rows_with_truth(played, kind, days))
    check_coverage(f"{kind} over {days} days", rows)
    errors = [(row["raw_count"] - e[row["value"]]) / row["std_error"] for row, e in rows]
    print(f"  errors of {(size := np.sqrt(np.mean(np.square(errors)))):.2f} standard errors")
    assert 0.4 < size < 1.1


@pytest.mark.parametrize("kind", ["theme", "sampled_theme"])
def test_comparisons_of_a_setting_hold(played, kind):
    middle = format_time(START + DAYS // 2 * DAY)
    tables = [hushtally.compare(played[0], name, before=middle) for name in NAMES[kind]]
    held = [not row["significant"] for each in tables for row in each.to_pylist()]
    print(f"{kind} compared: {np.mean(held):.1%} of {len(held)} intervals")
    assert np.mean(held) >= 0.93
