"""What a mechanism's case supplies, and the seeded trials that the contract is judged on."""

import importlib
import math
from dataclasses import astuple, dataclass, replace
from decimal import Decimal
from pathlib import Path

import numpy as np

from hushtally.base.hashing import buckets_of, keys_of
from hushtally.base.times import DAY
from hushtally.base.windows import Windows
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.config.model import Budget, Config, Metric
from hushtally.estimators.collisions import Collisions
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.tails import detect
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.parts.tally_kinds import CLIPPED, TallyKind
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.release import Release, draft
from hushtally.privacy.tally import Tally
from hushtally.results.decode import decode
from tests.support.deployment import START


@dataclass(frozen=True, kw_only=True, eq=False)
class Case:
    """Each file in cases/ is named after a mechanism, and lists these as `CASES`."""

    name: str
    mechanism: Mechanism
    population: dict[str, int]  # clients by value; if they are counted, some value has none
    release_epsilon: str  # makes the release noise about as large as the local noise
    # A setting with few possible reports, and two values that it tells apart best.
    small: Mechanism
    farthest: tuple[str, str]

    delta: str | None = None  # makes the release noise Gaussian

    measures_a_mean = False

    def with_tally(self, kind, release_epsilon, delta=None, **changes):
        """The same case with another kind of tally, or of noise."""
        return replace(
            self,
            name=f"{self.name}_{kind}_{'gaussian' if delta else 'laplace'}",
            mechanism=replace(self.mechanism, **changes).with_tally(TallyKind.parse(kind)),
            release_epsilon=release_epsilon,
            delta=delta,
        )

    def relayed(self, release_epsilon):
        return replace(
            self,
            name=f"{self.name}_relayed",
            mechanism=replace(self.mechanism, relay="r"),
            small=replace(self.small, relay="r"),
            release_epsilon=release_epsilon,
            delta="1e-6",
        )

    def truth(self, population):
        """What each published row estimates. A mechanism that does not count overrides it."""
        return population

    def unit(self):
        """What one report counts for in the published figure."""
        return 1


class MeanCase(Case):
    """Its population's mean lies mid-range, where `variances` predicts the error."""

    measures_a_mean = True

    def truth(self, population):
        return {"": np.average(list(map(float, population)), weights=list(population.values()))}

    def unit(self):
        return self.mechanism.maximum / sum(self.population.values())


class SetCase(Case):
    """Its population holds sets, and its rows count their items."""

    def truth(self, population):
        listed = estimator_for(self.mechanism).listed
        return {
            item: sum(count for held, count in population.items() if item in held.split("|"))
            for item in listed
        }


def cases_by_mechanism():
    return {
        path.stem: importlib.import_module(f"tests.mechanisms.cases.{path.stem}").CASES
        for path in sorted((Path(__file__).parent / "cases").glob("[!_]*.py"))
    }


def metric_of(mechanism, release_epsilon="1", **more):
    return RecordedMetric.assumed(
        Metric(
            name="m",
            mechanism=mechanism,
            windows=Windows(start=START, length=DAY, lateness=0),
            budget="app",
            release_epsilon=Decimal(release_epsilon),
            budget_terms=Budget(epsilon=Decimal(1000), delta=more.get("delta")),
            **more,
        )
    )


def config_of(metric):
    return RecordedConfig.assumed(
        Config(
            metrics={metric.name: metric},
            budgets={"app": metric.budget_terms},
            ledger="/unused/ledger.db",
            output="/unused/releases",
            rejected="/unused/rejected",
            state="/unused/state",
        )
    )


def seeded_laplace(generator):
    """The difference of two geometric draws is discrete Laplace."""

    def sampler(cells, scale):
        draws = generator.geometric(-math.expm1(-1 / scale), (2, *cells.shape))
        return cells + draws[0] - draws[1]

    return sampler


def seeded_gaussian(generator):
    """Rounded normal draws, which at these scales are as good as discrete Gaussian ones."""

    def sampler(cells, scale):
        return cells + generator.normal(0, scale, cells.shape).round().astype(np.int64)

    return sampler


def seeded_noise(metric, generator):
    return (seeded_laplace if metric.delta is None else seeded_gaussian)(generator)


def tally_of(mechanism, population, generator, memory=None):
    held = np.repeat(np.arange(len(population)), list(population.values()))
    cells = np.zeros(mechanism.shape, np.int64)
    if len(held):
        coins = SimulatedCoins(generator, memory)
        mechanism.tally(mechanism.encode(list(population), held, coins), cells)
    return cells


def as_charged(noisy):
    """What a ledger would hand back for this draft."""
    kept = {key: value for key, value in vars(noisy).items() if key != "other_segment"}
    return Release(**kept, budget_left=Decimal(0), lifetime_spend=Decimal(1))


def publish(metric, cells, generator):
    noisy = draft(metric, Tally(metric.name, START, cells), sampler=seeded_noise(metric, generator))
    return decode(metric, as_charged(noisy))


class Trials:
    """Published columns, with a row for each trial and a column for each value or mean."""

    def __init__(self, metric, population, count, truth=None, tallies=None):
        generator = np.random.default_rng(1)
        fresh = (tally_of(metric.mechanism, population, generator) for _ in range(count))
        tables = [publish(metric, cells[None], generator) for cells in tallies or fresh]
        rows = [table.rows for table in tables]

        def column(name):
            return np.array([[getattr(row, name) for row in trial] for trial in rows])

        if tables[0].means:
            labels, self.raw = column("segment")[0], column("raw_mean")
        else:
            labels, self.raw = column("value")[0], column("raw_count")
            self.detected = column("detected")
        self.truth = np.array([(truth or population).get(label, 0) for label in labels])
        self.std_error, self.low, self.high = map(column, ("std_error", "low", "high"))
        self.error = self.raw - self.truth

    @property
    def normal_coverage(self):
        return (abs(self.error) <= 1.96 * self.std_error).mean()

    @property
    def interval_coverage(self):
        return ((self.low <= self.truth) & (self.truth <= self.high)).mean()

    def false_shares(self, detected):
        """Of each trial's discoveries."""
        return detected[:, self.truth == 0].sum(axis=1) / detected.sum(axis=1).clip(1)

    @property
    def false_discovery_rate(self):
        return self.false_shares(self.detected).mean()


def raw_and_detected(metric, tallies, generator):
    """The two columns that `publish` gives for each tally, at a fraction of the cost."""
    drawn, estimator = ReleaseNoise.for_metric(metric), estimator_for(metric.mechanism)
    noise, sampler = TallyNoise.of(drawn), seeded_noise(metric, generator)
    estimates = [
        estimator.estimate(sampler(cells, drawn.scale).astype(float), noise) for cells in tallies
    ]
    stacked = {
        name: np.array([getattr(each, name) + 0 * each.raw for each in estimates])
        for name in ("raw", "absent_variance", "release_variance", "largest_weight")
    }
    parts = ([part + 0 * each.raw for part in astuple(each.collisions)] for each in estimates)
    stacked["collisions"] = Collisions(*map(np.array, zip(*parts, strict=True)))
    return stacked["raw"], detect(replace(estimates[0], **stacked), noise)


def worst_report(mechanism):
    """A valid report that moves the tally by the whole of both sensitivities."""
    layout, kind = mechanism.layout, mechanism.tally_kind
    if isinstance(mechanism, LocalHashing) and kind.fixes_list:
        cohorts = np.arange(layout.cohorts)[:, None]
        buckets = buckets_of(keys_of(mechanism.candidates), cohorts, layout.positions)
        fullest = np.bincount((cohorts * layout.positions + buckets).ravel()).argmax(keepdims=True)
        return Payloads.of(1, cohort=fullest // layout.positions, index=fullest % layout.positions)
    bits = np.arange(layout.bits)[None] < (kind.size if kind.name == CLIPPED else layout.bits)
    return Payloads.of(1, bits=bits, indexes=np.arange(layout.samples)[None])
