"""Measures the false alarms and the power of `changes`, on releases of simulated devices.

python -m benchmarks.changes [--runs N] [SCENARIO ...]
"""

import argparse
import tempfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hushtally.base.json_text import to_json
from hushtally.base.times import DAY, format_time, parse_time
from hushtally.changes.finding import Change, find_changes
from hushtally.cli.starter import VERSIONS, VERSIONS_FILE, starter_text
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.config.model import Config, Metric
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import Draft, Release, draft
from hushtally.privacy.tally import Tally
from hushtally.results.decode import decode
from hushtally.results.documents import keep_documents
from hushtally.simulation import with_cover
from hushtally.text.render import table

START = parse_time("2026-01-05")
QUIET_DAYS, DAYS_AFTER = 31, 7  # the first day has nothing to be compared with


@dataclass(frozen=True)
class Devices:
    """Devices that draw their values afresh, unless `cohort` brings back the same ones."""

    count: int
    shares: Mapping[str, float]
    segment: str = ""
    generation: int = 0
    cohort: int | None = None


Fleet = Callable[[int], Iterable[Devices]]  # by the window's number


def one_metric(keys: str, budget: str = "", release_epsilon: float = 0.5) -> str:
    """A configuration whose only metric, `m`, has the whole chance of a false alarm."""
    return (
        f'start = {format_time(START)}\nwindow = "1d"\nlateness = "6h"\n'
        f"[budgets.app]\nepsilon = 1000\n{budget}\n"
        f'[metrics.m]\nbudget = "app"\nrelease_epsilon = {release_epsilon}\n{keys}\n'
    )


def deploy(folder: Path, settings: str) -> Config:
    """Writes a configuration and creates its ledger."""
    (folder / "hushtally.toml").write_text(settings)
    (folder / VERSIONS_FILE).write_text(VERSIONS)
    config = RecordedConfig.assumed(load_config(folder / "hushtally.toml"))
    Ledger.create(config)
    return config


def play(
    config: Config, name: str, fleet: Fleet, numbers: Iterable[int], seed: int, revision: int = 0
) -> None:
    """Randomizes, tallies, releases and decodes these windows, with seeded noise."""
    random = np.random.default_rng([seed, revision])
    with Ledger(config) as ledger:
        metric = ledger.config.metrics[name]
        drafts = [_draft(metric, each, fleet(each), random, seed, revision) for each in numbers]
        paid = [each for each in ledger.charge(drafts, 0) if isinstance(each, Release)]
        documents = {(name, e.window, revision): to_json(decode(metric, e)) for e in paid}
        keep_documents(ledger, documents)


def _draft(
    metric: Metric,
    number: int,
    fleet: Iterable[Devices],
    random: np.random.Generator,
    seed: int,
    revision: int,
) -> Draft:
    window = metric.windows.start + number * metric.windows.length
    own = metric.at(window)
    parts = [np.zeros((own.shape[0], *each.shape), np.int64) for each in own.mechanisms]
    for each in fleet:
        memory = random if each.cohort is None else np.random.default_rng([seed, 1, each.cohort])
        shares = np.array(list(each.shares.values()))
        held = memory.choice(len(shares), each.count, p=shares / shares.sum())
        mechanism = own.mechanisms[each.generation]
        reports = mechanism.encode(list(each.shares), held, SimulatedCoins(random, memory))
        mechanism.tally(reports, parts[each.generation][own.segment_position(each.segment)])
    cells = np.hstack([each.reshape(len(each), -1) for each in parts]).reshape(own.shape)
    tally = with_cover(own, Tally(metric.name, window, cells), random)
    return seeded_draft(metric, tally, revision, random)


def seeded_draft(metric: Metric, tally: Tally, revision: int, random: np.random.Generator) -> Draft:
    def sampler(exact: np.ndarray, scale: float) -> np.ndarray:
        if metric.delta is not None:
            return exact + random.normal(0, scale, exact.shape).round().astype(np.int64)
        up, down = random.geometric(-np.expm1(-1 / scale), (2, *exact.shape))
        return np.asarray(exact + up - down)

    return draft(metric, tally, revision, sampler)


def crashes(rate: float, versions: tuple[float, ...] = (0.5, 0.4, 0.1)) -> dict[str, float]:
    """The shares of a table. Version 1.5 crashes at this rate, and the rest at 2%."""
    rates = zip(("1.4", "1.5", "other"), versions, (0.02, rate, 0.02), strict=True)
    return {
        f"{version}|{answer}": share * part
        for version, share, own in rates
        for answer, part in (("no", 1 - own), ("yes", own))
    }


def yes(rate: float) -> dict[str, float]:
    return {"no": 1 - rate, "yes": rate}


def durations(median: float) -> dict[str, float]:
    """Roughly a log-normal distribution."""
    steps = np.linspace(-3, 3, 61)
    return {f"{median * np.exp(0.7 * each):.2f}": np.exp(-(each**2) / 2) for each in steps}


@dataclass(frozen=True)
class Scenario:
    """A fleet, by the day and by whether the change has come, and the line that must be listed."""

    settings: str
    fleet: Callable[[int, bool], list[Devices]]
    is_wanted: Callable[[Change], bool]
    metric: str = "m"


def _rose(value: str, segment: str = "") -> Callable[[Change], bool]:
    return lambda e: e.value.startswith(value) and e.segment == segment and e.kind != "fell"


def _starter(devices: int) -> Scenario:
    sizes = {"1.4": 18_000 - devices, "1.5": devices, "other": 2000}
    return Scenario(
        starter_text(format_time(START)),
        lambda _, moved: [
            Devices(size, yes(0.1 if moved and version == "1.5" else 0.02), version)
            for version, size in sizes.items()
        ],
        _rose("yes", "1.5"),
        "crashed",
    )


YES_NO = 'mechanism = "randomized_response"\nvalues = ["no", "yes"]\nlocal_epsilon = 2\n'
TABLE = (
    'mechanism = "subset_selection"\nlocal_epsilon = 2\n'
    'fields = { version = ["1.4", "1.5", "other"], crashed = ["no", "yes"] }\n'
)
MEAN = 'mechanism = "one_bit_mean"\nmaximum = 100\nlocal_epsilon = 2\n'
HISTOGRAM = (
    'mechanism = "histogram"\nminimum = 10\nmaximum = 60000\nscale = "log"\nlocal_epsilon = 2\n'
)
STRINGS = (
    'mechanism = "heavy_hitters"\nmax_length = 2\nthreshold = 0.05\ncohorts = 16\n'
    "local_epsilon = 4\n"
)
REMEMBERED = 'mechanism = "rappor"\nvalues = ["a", "b", "c"]\nf = 0.5\np = 0.05\nq = 0.95\n'
_HASHED = 'mechanism = "local_hashing"\ncandidates = ["a", "b", "c"]\nlocal_epsilon = 2\n'
_FLAGS = 'mechanism = "sampled_flags"\nvalues = ["a", "b", "c", "d"]\nlocal_epsilon = 6\n'
_GAUSSIAN = "delta = 1e-6"

SCENARIOS = {
    "starter": _starter(8000),
    "starter-small-version": _starter(4000),
    "table": Scenario(
        one_metric(TABLE),
        lambda _, moved: [Devices(20_000, crashes(0.1 if moved else 0.02))],
        _rose("1.5|yes"),
    ),
    "segments": Scenario(
        one_metric(YES_NO + 'segments = ["1.4", "1.5", "empty"]'),
        lambda _, moved: [
            Devices(16_000, yes(0.02), "1.4"),
            Devices(4000, yes(0.1 if moved else 0.02), "1.5"),
        ],
        _rose("yes", "1.5"),
    ),
    "laplace": Scenario(
        one_metric(YES_NO, release_epsilon=0.02),
        lambda day, moved: [Devices((4000, 8000, 0, 300)[day % 4], yes(0.3 if moved else 0.02))],
        _rose("yes"),
    ),
    "rare": Scenario(
        one_metric(YES_NO.replace("= 2", "= 10"), release_epsilon=5),
        lambda _, moved: [Devices(2000, yes(0.01 if moved else 0.001))],
        _rose("yes"),
    ),
    "remembered": Scenario(
        one_metric(REMEMBERED),
        lambda day, moved: [
            Devices(10_000, {"a": 0.6, "b": 0.3, "c": 0.2 if moved else 0.1}, cohort=day // 7)
        ],
        _rose("c"),
    ),
    "generations": Scenario(
        one_metric(YES_NO + "[[metrics.m.earlier]]\n" + YES_NO.replace("= 2", "= 1")),
        lambda day, moved: [
            Devices(count, yes(0.06 if moved else 0.02), generation=generation)
            for generation, count in enumerate((250 * day, 10_000 - 250 * day))
        ],
        _rose("yes"),
    ),
    "hashed": Scenario(
        one_metric(_HASHED, _GAUSSIAN, 2),
        lambda _, moved: [Devices(10_000, {"a": 0.5, "b": 0.1 if moved else 0.02, "z": 0.4})],
        _rose("b"),
    ),
    "sets": Scenario(
        one_metric(_FLAGS, _GAUSSIAN, 2),
        lambda _, moved: [Devices(10_000, {"a|b": 0.5, "": 0.5, "c": 0.04 if moved else 0.01})],
        _rose("c"),
    ),
    "mean": Scenario(
        one_metric(MEAN),
        lambda day, moved: [Devices(10_000, {"25" if moved else "20": 1}, cohort=day // 7)],
        _rose(""),
    ),
    "histogram": Scenario(
        one_metric(HISTOGRAM, _GAUSSIAN, 2),
        lambda _, moved: [Devices(20_000, durations(600 if moved else 500))],
        _rose(">="),
    ),
    "heavy-hitters": Scenario(
        one_metric(STRINGS, release_epsilon=2),
        lambda _, moved: [Devices(10_000, {"aa": 0.555, "bb": 0.4, "h": 0.045, "n": 0.12 * moved})],
        lambda each: (each.value, each.kind) == ("n", "new"),
    ),
}


def trial(scenario: Scenario, folder: Path, seed: int) -> tuple[bool, int | None]:
    """Whether 30 quiet days listed any change, and on which day of a real one it was listed."""
    config, days = deploy(folder, scenario.settings), range(QUIET_DAYS + DAYS_AFTER)
    play(config, scenario.metric, lambda day: scenario.fleet(day, day >= QUIET_DAYS), days, seed)
    # One reading lists exactly what a run after every window would, as the tests check.
    with Ledger(config) as ledger:
        found = [e for e in find_changes(ledger, [scenario.metric]).found if not e.is_watched]
    late = [((parse_time(e.window_start) - START) // DAY - QUIET_DAYS + 1, e) for e in found]
    wanted = [day for day, each in late if day > 0 and scenario.is_wanted(each)]
    return any(day <= 0 for day, _ in late), min(wanted, default=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    options, rows = parser.parse_args(), []
    for name in options.scenarios:
        outcomes = []
        for seed in range(options.runs):
            with tempfile.TemporaryDirectory() as folder:
                outcomes.append(trial(SCENARIOS[name], Path(folder), seed))
        found = ([bool(day and day <= by) for _, day in outcomes] for by in (1, 2, DAYS_AFTER))
        alarms = np.mean([alarm for alarm, _ in outcomes])
        rows.append([name, f"{alarms:.1%}", *(f"{np.mean(each):.0%}" for each in found)])
    print(table(("scenario", "false alarm", "found on day 1", "by day 2", "by day 7"), rows))


if __name__ == "__main__":
    main()
