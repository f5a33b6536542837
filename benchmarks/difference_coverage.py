"""Measures how often the intervals of `compare` hold the true difference, and how wide they are.

python -m benchmarks.difference_coverage [TRIALS [CASE]...]

Each trial encodes reports as devices do, adds seeded noise as a release does, and compares the
sums of the noisy tallies. The two slowest decoders get fewer trials.
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.config.model import Metric
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.release import Release, draft
from hushtally.privacy.tally import Tally
from hushtally.queries.compare import Question, compare_sides
from hushtally.queries.series import Tallies
from hushtally.queries.sides import Side
from hushtally.results.sums import sum_releases
from hushtally.text.render import table

Devices = Literal["segments", "same", "different"]
WORDS = ("a", "b", "c", "d", "e")
SHARES = ((0.6, 0.25, 0.1, 0.05, 0), (0.5, 0.25, 0.13, 0.02, 0.1))
_CONFIG = """\
start = 2020-01-01T00:00:00Z
window = "1h"
lateness = "1h"
[budgets.all]
epsilon = 10000
per = "1d"
{delta}
[metrics.m]
budget = "all"
release_epsilon = 1
segments = {segments}
mechanism = "{mechanism}"
{keys}
"""


@dataclass(frozen=True)
class Case:
    """A metric, what its devices hold on each side, and the options to compare it with."""

    mechanism: str
    keys: str
    values: Sequence[str] = WORDS
    shares: Sequence[Sequence[float]] = SHARES
    options: dict[str, Any] = field(default_factory=dict)


_CLOSED = f"local_epsilon = 2\nvalues = {list(WORDS)}"
_OPEN = "local_epsilon = 4\ncandidates = ['a', 'b', 'd', 'e']\n"  # "c" collides, unlisted
_BITS = "f = 0.25\np = 0.1\nq = 0.9\n"
_SETS = ("a|b", "a", "b|c|d", "", "e")
_NUMBERS = tuple(str(each + 0.5) for each in range(100))
_BELLS = [np.exp(-(((np.arange(100) - middle) / 15) ** 2) / 2) for middle in (40, 50)]
_SPREAD = [(each / each.sum()).tolist() for each in _BELLS]
_HISTOGRAM = "local_epsilon = 2\nminimum = 0\nmaximum = 100\nbuckets = 32"
_FLIP = "local_epsilon = 4\nmaximum = 100\nbuckets = 10\nd = 4"
_TABLE = "local_epsilon = 2\nfields = { version = ['1.4', '1.5'], crashed = ['no', 'yes'] }"
_CELLS = ("1.4|no", "1.4|yes", "1.5|no", "1.5|yes")
_CRASHES = ((0.57, 0.03, 0.36, 0.04), (0.38, 0.02, 0.51, 0.09))
_WITHIN = {"by": "crashed", "given": "version"}
_MEDIAN = {"quantiles": (0.5, 0.9)}
CASES = {
    "randomized_response": Case("randomized_response", _CLOSED),
    "subset_selection": Case("subset_selection", _CLOSED.replace("= 2", "= 0.5")),
    "unary_encoding": Case("unary_encoding", _CLOSED),
    "local_hashing": Case("local_hashing", _OPEN + "cohorts = 32"),
    "count_mean_sketch": Case("count_mean_sketch", _OPEN + "rows = 16\ncolumns = 32"),
    "hadamard_sketch": Case("hadamard_sketch", _OPEN + "rows = 16\ncolumns = 32"),
    "rappor, basic": Case("rappor", f"{_BITS}values = {list(WORDS)}"),
    "rappor": Case("rappor", _BITS + "bits = 16\nhashes = 2\ncohorts = 8\n" + _OPEN.split("\n")[1]),
    "heavy_hitters": Case(
        "heavy_hitters", "local_epsilon = 3\nmax_length = 2\nthreshold = 0.05\ncohorts = 32"
    ),
    "sampled_flags": Case("sampled_flags", _CLOSED, _SETS),
    "set_hashing": Case("set_hashing", _OPEN + "max_items = 3\ncohorts = 32", _SETS),
    "one_bit_mean": Case("one_bit_mean", "local_epsilon = 2\nmaximum = 100", _NUMBERS, _SPREAD),
    "d_bit_flip": Case("d_bit_flip", _FLIP, _NUMBERS, _SPREAD),
    "histogram": Case("histogram", _HISTOGRAM, _NUMBERS, _SPREAD),
    "d_bit_flip, quantiles": Case("d_bit_flip", _FLIP, _NUMBERS, _SPREAD, _MEDIAN),
    "histogram, quantiles": Case("histogram", _HISTOGRAM, _NUMBERS, _SPREAD, _MEDIAN),
    "table, --by": Case("subset_selection", _TABLE, _CELLS, _CRASHES, {"by": "crashed"}),
    "table, --given": Case("subset_selection", _TABLE, _CELLS, _CRASHES, _WITHIN),
    "table, two versions": Case(
        "subset_selection", _TABLE, _CELLS, _CRASHES, _WITHIN | {"segments": ("1.4", "1.5")}
    ),
}


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Who reports. Values are drawn from each side's population, anew in each window.

    With remembered noise, a side's devices keep their values.
    """

    reports: int  # in each window of each side
    windows: int  # on each side
    devices: Devices  # two segments, or before and after with the same or different devices
    is_gaussian: bool


def true_measure(case: Case, held: Sequence[str], given: str | None, value: str) -> float:
    """The share, mean or quantile that a row of the comparison is about, on one side."""
    if case.values == _NUMBERS:
        numbers = np.array(held, np.float64)
        if value == "mean":
            return float(numbers.mean())
        if "quantiles" in case.options:
            return float(np.quantile(numbers, float(value), method="inverted_cdf"))
        low, high = map(float, value[1:-1].split(","))
        return float(np.mean((low <= numbers) & (numbers < high)))
    answers, counts = np.unique(held, return_counts=True)
    items = [each.split("|") for each in answers.tolist()]
    counts = counts * [given in (None, *each) for each in items]
    return float(counts @ [value in each for each in items] / counts.sum())


def simulate(case: Case, setting: Setting, trials: int) -> Floats:
    """For each row of each trial: the true difference, the estimate, and the interval's ends."""
    generator = np.random.default_rng([setting.reports, setting.is_gaussian, len(setting.devices)])
    counts = [(np.array(each) * setting.reports).round().astype(int) for each in case.shares]
    held = [np.repeat(np.arange(len(case.values)), each) for each in counts]
    texts = [np.array(case.values)[each] for each in held]
    has_groups, truths, rows = "segments" in case.options, {}, []

    def truth(given: str | None, value: str) -> float:
        if has_groups:
            first = texts[0].tolist()  # both groups are in the first side's reports
            a, b = (true_measure(case, first, each, value) for each in case.options["segments"])
        else:
            a, b = (true_measure(case, each.tolist(), given, value) for each in texts)
        return b - a

    metric = metric_of(case, setting)
    question, groups = Question(metric="m", **case.options), case.options.get("segments", ())
    for _ in range(trials):
        sides = _sides(metric, setting, list(_releases(metric, case, setting, held, generator)))
        for row in compare_sides(metric, sides, question, groups).rows:
            if row[:2] not in truths:
                truths[row[:2]] = truth(row.given, row.value)
            rows.append((truths[row[:2]], row.difference, row.low, row.high))
    return np.array(rows).reshape(-1, 4)


def _sides(metric: Metric, setting: Setting, releases: Sequence[Release]) -> list[Side]:
    if setting.devices == "segments":
        sums = sum_releases(metric, releases)
        return [Side(each, Tallies(sums, each)) for each in metric.segments]
    halves = releases[: setting.windows], releases[setting.windows :]
    return [Side("", Tallies(sum_releases(metric, each))) for each in halves]


def metric_of(case: Case, setting: Setting) -> Metric:
    text = _CONFIG.format(
        delta="delta = 1e-6" * setting.is_gaussian,
        segments=["A", "B"] if setting.devices == "segments" else [],
        mechanism=case.mechanism,
        keys=case.keys,
    )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "hushtally.toml").write_text(text)
        return RecordedConfig.assumed(load_config(path)).metrics["m"]


def _releases(
    metric: Metric,
    case: Case,
    setting: Setting,
    held: Sequence[Ints],
    generator: np.random.Generator,
) -> Iterator[Release]:
    def sampler(cells: Ints, scale: float) -> Ints:
        if setting.is_gaussian:
            return cells + generator.normal(0, scale, cells.shape).round().astype(np.int64)
        draws = generator.geometric(-np.expm1(-1 / scale), (2, *cells.shape))
        return np.asarray(cells + draws[0] - draws[1])

    memories = generator.integers(1 << 60, size=2)
    if setting.devices == "same":
        memories[1] = memories[0]
    lasting = [generator.choice(each, setting.reports) for each in held]
    are_segments = setting.devices == "segments"
    for number in range(setting.windows * (1 if are_segments else 2)):
        cells = np.zeros(metric.shape, np.int64)
        sides = (0, 1) if are_segments else (number // setting.windows,)
        for side, own in zip(sides, cells, strict=True):
            coins = SimulatedCoins(generator, np.random.default_rng(memories[side]))
            drawn = lasting[side]
            if not metric.mechanism.identifies_device:
                drawn = generator.choice(held[side], setting.reports)
            metric.mechanism.tally(metric.mechanism.encode(case.values, drawn, coins), own)
        tally = Tally("m", metric.windows.start + number * metric.windows.length, cells)
        noisy = dict(vars(draft(metric, tally, sampler=sampler)))
        del noisy["other_segment"]
        yield Release(**noisy, budget_left=Decimal(0), lifetime_spend=Decimal(0))


def coverage(rows: Floats) -> float:
    truth, _, low, high = rows.T
    return float(np.mean((low - 1e-9 <= truth) & (truth <= high + 1e-9)))


def excess_width(rows: Floats) -> float:
    """The intervals' mean half-width, over the error that 95% of the estimates stay within."""
    truth, estimate, low, high = rows.T
    return float(np.mean(high - low) / 2 / np.quantile(abs(estimate - truth), 0.95))


def main(trials: int, names: Sequence[str]) -> None:
    columns: dict[str, tuple[int, int, Devices]] = {
        "segments, 300 x 1": (300, 1, "segments"),
        "different devices, 2,000 x 2": (2000, 2, "different"),
        "same devices, 2,000 x 2": (2000, 2, "same"),
    }
    lines = []
    for name, is_gaussian in product(names or CASES, (False, True)):
        line = [name, "Gaussian" if is_gaussian else "Laplace"]
        for reports, windows, devices in columns.values():
            setting = Setting(
                reports=reports, windows=windows, devices=devices, is_gaussian=is_gaussian
            )
            slowness = {"heavy_hitters": 6, "rappor": 3}.get(name, 1)
            rows = simulate(CASES[name], setting, -(-trials // slowness))
            line.append(f"{coverage(rows):.1%}, {excess_width(rows):.2f}" if len(rows) else "")
        print(*line, sep=" | ", file=sys.stderr)
        lines.append(line)
    print(table(("coverage, width", "noise", *columns), lines, left=2))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300, sys.argv[2:])
