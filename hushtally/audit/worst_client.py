"""Searches the valid reports for those that move a tally most."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.config.model import Metric
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts.payloads import Layout, Payloads

_MOST_CELLS_SEARCHED = 20_000_000  # over all the reports tried
_ALWAYS_TRIED = 4
_MOST_WEIGHTS = 256
_RANDOM_REPORTS = 32
_HASHES_AT_ONCE = 1 << 20


def worst_clients(metric: Metric) -> tuple[Ints, Ints]:
    """The tallies of two clients that fill their cap with one report: worst in L1, then in L2."""
    mechanism = metric.mechanism

    def tally(report: Payloads, copies: int, shape: tuple[int, ...]) -> Ints:
        cells = np.zeros(shape, np.int64)
        mechanism.tally(report.take(np.zeros(copies, np.int64)), cells[0])
        return cells

    affordable = max(_MOST_CELLS_SEARCHED // math.prod(mechanism.shape), _ALWAYS_TRIED)
    reports = list(islice(_extreme_reports(mechanism), affordable))
    sizes = [norms(tally(report, 1, (1, *mechanism.shape))) for report in reports]
    in_l1, in_l2 = np.argmax(sizes, axis=0).tolist()
    tallies = {
        each: tally(reports[each], metric.max_reports_per_client, metric.shape)
        for each in {in_l1, in_l2}
    }
    return tallies[in_l1], tallies[in_l2]


def norms(cells: Ints) -> tuple[int, int]:
    """The L1 norm, and the square of the L2 norm."""
    changed = cells[cells != 0]
    return int(np.abs(changed).sum()), int(changed @ changed)


def _extreme_reports(mechanism: Mechanism) -> Iterator[Payloads]:
    """The likeliest to be worst come first."""
    layout, clip = mechanism.layout, mechanism.tally_kind.size
    yield _report(layout, 0)
    yield _report(layout, layout.bits, layout.cohorts - 1, layout.positions - 1)
    if isinstance(mechanism, LocalHashing) and mechanism.tally_kind.fixes_list:
        yield _report(layout, 0, *_fullest_bucket(mechanism))
    # A clipped tally ignores the heaviest reports, so its worst has a weight in between.
    for weight in dict.fromkeys((clip, clip + 1, *range(1, _MOST_WEIGHTS))):
        if 0 < weight < layout.bits:
            yield _report(layout, weight)
    generator = np.random.default_rng(0)
    for _ in range(_RANDOM_REPORTS):
        limits = (layout.bits + 1, max(layout.cohorts, 1), max(layout.positions, 1))
        yield _report(layout, *generator.integers(limits).tolist())


def _report(layout: Layout, ones: int, cohort: int = 0, index: int = 0) -> Payloads:
    return Payloads.of(
        1,
        cohort=np.array([cohort]),
        index=np.array([index]),
        bits=np.arange(layout.bits)[None] < ones,
        indexes=np.arange(int(layout.samples_in(cohort)))[None],
    )


def _fullest_bucket(mechanism: LocalHashing) -> tuple[int, int]:
    """The cohort and bucket to which most candidates hash."""
    keys, buckets = keys_of(mechanism.candidates), mechanism.response.buckets
    step, fullest = max(_HASHES_AT_ONCE // len(keys), 1), (0, 0)
    for first in range(0, mechanism.cohorts, step):
        cohorts = np.arange(first, min(first + step, mechanism.cohorts))
        each_key = keys[np.tile(np.arange(len(keys)), len(cohorts))]
        each_cohort = cohorts.repeat(len(keys))
        hashed = buckets_of(each_key, each_cohort, buckets).astype(np.int64)
        cells, counts = np.unique(each_cohort * buckets + hashed, return_counts=True)
        fullest = max(fullest, (int(counts.max()), int(cells[counts.argmax()])))
    return divmod(fullest[1], buckets)
