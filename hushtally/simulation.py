"""Simulates many clients at once, with the mechanisms' array encoders."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from hushtally.config.model import Metric
from hushtally.ingest.columns import to_arrow, to_batch
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.tally import Reports

_BITS_PER_STEP = 1 << 22
_REPORTS_PER_BATCH = 1000
_DRAWS_PER_BAD_VALUE = 1000
_log = logging.getLogger(__name__)


class Simulation:
    """Makes the reports of clients whose values are drawn from a population.

    `truth` counts the values drawn so far, or the items of sets. The same seed gives the same
    reports, so the randomness is for tests and planning only.
    """

    def __init__(self, metric: Metric, population: Mapping[str, int], seed: int | None) -> None:
        self._metric = metric
        self._generator = np.random.default_rng(seed)
        reported = _as_reported(metric, population, seed)
        self._values = list(reported)
        counts = np.array(list(reported.values()), np.float64)
        self._shares = counts / counts.sum()
        self.truth: Counter[str] = Counter()

    def reports(self, clients: int, at: int, segment: str | None = None) -> Iterator[Reports]:
        """Yields one report for each new client, in the window that contains `at`.

        Without `segment`, the clients are spread evenly over the segments.
        """
        metric, generator = self._metric, self._generator
        window = metric.window_at(at)
        fixed = None if segment is None else metric.segment_position(segment)
        layout = metric.mechanism.layout
        step = max(_BITS_PER_STEP // max(layout.bits, layout.sampled_from, 16) // 1000, 1) * 1000
        for first in range(0, clients, step):
            count = min(step, clients - first)
            held = generator.choice(len(self._values), count, p=self._shares)
            drawn, times = np.unique(held, return_counts=True)
            values = [self._values[each] for each in drawn.tolist()]
            for value, holders in zip(values, times.tolist(), strict=True):
                self.truth.update(dict.fromkeys(metric.mechanism.domain.counted(value), holders))
            payloads = metric.mechanism.encode(
                values, np.searchsorted(drawn, held), SimulatedCoins(generator)
            )
            segments = generator.integers(metric.shape[0], size=count)
            if fixed is not None:
                segments[:] = fixed
            yield Reports(metric.name, window, segments, payloads, metric.mechanism.fingerprint)

    def batches(self, clients: int, at: int, segment: str | None = None) -> Iterator[bytes]:
        """Like `reports`, but yields serialized ReportBatch messages, each with its own id."""
        for reports in self.reports(clients, at, segment):
            columns = to_arrow(self._metric, reports)
            for first in range(0, len(columns), _REPORTS_PER_BATCH):
                yield to_batch(columns.slice(first, _REPORTS_PER_BATCH), self._generator.bytes(16))


def _as_reported(
    metric: Metric, population: Mapping[str, int], seed: int | None
) -> Mapping[str, float]:
    """The population with its bad values mended, as a device would."""
    domain = metric.mechanism.domain
    chance, mended = random.Random(seed), defaultdict[str, float](float)
    bad = [value for value in population if domain.read(value) is None]
    if bad:
        _log.warning(
            "warning: %d value(s) of the population, such as %r, are not valid for %s, and are "
            "reported as a device would report them",
            *(len(bad), bad[0], metric.name),
        )
    for value, count in population.items():
        # Without a default, each device draws a value of its own.
        draws = 1 if domain.read(value) is not None else _DRAWS_PER_BAD_VALUE
        for _ in range(draws):
            mended[domain.mended(value, metric.default, chance)] += count / draws
    return mended
