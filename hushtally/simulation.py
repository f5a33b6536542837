"""Simulates many clients at once, with the mechanisms' array encoders."""

import logging
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import IO

import numpy as np

from hushtally.base.arrays import Bools, Ints, group_rows
from hushtally.base.progress import advance, progress
from hushtally.config.cover import configured_sigma, cover_mean
from hushtally.config.model import Metric
from hushtally.ingest.columns import to_arrow, to_batch
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.tally import Reports, Tally
from hushtally.relay.cover import draw_cover, stated_cover
from hushtally.wire.delivery_files import write_delivery
from hushtally.wire.envelopes import info_of, public_key_from, seal
from hushtally.wire.relay_pb2 import Crowd

_BITS_PER_STEP = 1 << 22
_REPORTS_PER_BATCH = 1000
_RETURNING_PER_STEP = 5000
_DRAWS_PER_BAD_VALUE = 1000
_log = logging.getLogger(__name__)


class Simulation:
    """Makes the reports of clients whose values are drawn from a population.

    `truth` counts the values drawn so far, or the items of sets, also of the clients that `one_in`
    leaves out. The same seed gives the same reports, so the randomness is for tests and planning
    only. Under `lasting` or `one_in`, clients are numbered within their segment and come back in
    each window. `fleet`, by default the seed, stands for their secrets.
    """

    def __init__(
        self,
        metric: Metric,
        population: Mapping[str, float],
        seed: int | None,
        fleet: int | None = None,
    ) -> None:
        self._metric = metric
        self._generator = np.random.default_rng(seed)
        self._fleet = np.random.SeedSequence(seed if fleet is None else fleet).entropy
        reported = _as_reported(metric, population, seed)
        self._values = list(reported)
        counts = np.array(list(reported.values()), np.float64)
        self._shares = counts / counts.sum()
        self._returning = metric.mechanism.lasting or metric.mechanism.one_in > 1
        self.truth: Counter[str] = Counter()
        self.sent = 0

    def reports(self, clients: int, at: int, segment: str | None = None) -> Iterator[Reports]:
        """Yields one report for each client that answers in the window that contains `at`.

        Without `segment`, the clients are spread evenly over the segments.
        """
        metric, mechanism = self._metric, self._metric.mechanism
        window = metric.window_at(at)
        fixed = None if segment is None else metric.segment_position(segment)
        step = max(_BITS_PER_STEP // work_per_report(mechanism) // 1000, 1) * 1000
        if self._returning:
            step = min(step, _RETURNING_PER_STEP)
        for first in range(0, clients, step):
            count = min(step, clients - first)
            # A whole step is drawn, so that no client's coins depend on how many others there are.
            size = step if self._returning else count
            generator, coins, answers = self._chances(window, segment, first, size)
            held = generator.choice(len(self._values), size, p=self._shares)
            drawn, places = np.unique(held, return_inverse=True)
            values = [self._values[each] for each in drawn.tolist()]
            for value, holders in zip(values, np.bincount(places[:count]).tolist(), strict=False):
                if holders:
                    self.truth.update(dict.fromkeys(mechanism.domain.counted(value), holders))
            payloads = mechanism.encode(values, places, coins)
            segments = generator.integers(metric.shape[0], size=size)
            if fixed is not None:
                segments[:] = fixed
            advance("randomizing", count)
            if len(rows := np.flatnonzero(answers[:count])):
                self.sent += len(rows)
                sent = segments[rows], payloads.take(rows)
                yield Reports(metric.name, window, *sent, mechanism.fingerprint)

    def sums(self, clients: int, at: int, segment: str | None = None) -> Ints:
        """The current generation's cells for `reports`, in each segment."""
        metric = self._metric
        own = np.zeros((metric.shape[0], *metric.mechanism.shape), np.int64)
        for reports in self.reports(clients, at, segment):
            for position, rows in group_rows(reports.segment):
                metric.mechanism.tally(reports.payloads.take(rows), own[position])
        return own

    def tally(self, clients: int, at: int, segment: str | None = None) -> Tally:
        """The tally of `reports`, with a simulated cover if it is relayed. Nothing is encrypted."""
        metric, own = self._metric, self.sums(clients, at, segment)
        cells = np.zeros(metric.shape, np.int64)
        cells.reshape(len(own), -1)[:, : own[0].size] = own.reshape(len(own), -1)
        return with_cover(metric, Tally(metric.name, metric.window_at(at), cells), self._generator)

    def write_delivery(
        self, file: IO[bytes], key: bytes, clients: int, at: int, segment: str | None = None
    ) -> None:
        """Writes the relay's delivery of `reports`, with a real cover for their segments."""
        metric, mechanism = self._metric, self._metric.mechanism
        names, sigma = metric.segments or ("",), configured_sigma(metric)
        covered = range(len(names)) if segment is None else [metric.segment_position(segment)]
        counts = np.stack([draw_cover(mechanism.shape[0], sigma) for _ in covered])
        for reports in self.reports(clients, at, segment):
            for position, rows in group_rows(reports.segment):
                mechanism.tally(reports.payloads.take(rows), counts[covered.index(position)])
        crowd = Crowd(
            public_key=key,
            metric=metric.name,
            fingerprint=mechanism.fingerprint,
            cells=mechanism.shape[0],
            window=metric.window_at(at),
        )
        public, info = public_key_from(key), info_of(crowd.metric, crowd.fingerprint, crowd.window)

        def envelopes() -> Iterator[tuple[bytes, int]]:
            for (position, cell), count in np.ndenumerate(counts):
                for _ in range(count):
                    advance("encrypting")
                    yield seal(cell, public, info), position

        covers = [stated_cover(names[each], sigma) for each in covered]
        with progress("encrypting", int(counts.sum()), "envelopes"):
            write_delivery(file, crowd, covers, envelopes())

    def _chances(
        self, window: int, segment: str | None, first: int, size: int
    ) -> tuple[np.random.Generator, SimulatedCoins, Bools]:
        """For the clients from number `first` on: their values' source, coins, and who answers."""
        mechanism, windows = self._metric.mechanism, self._metric.windows
        if not self._returning:
            return self._generator, SimulatedCoins(self._generator), np.ones(size, np.bool_)

        def stream(*purpose: object) -> np.random.Generator:
            key = repr((self._fleet, self._metric.name, segment, first, *purpose))
            return np.random.default_rng(int.from_bytes(key.encode()))

        block, turn = divmod((window - windows.start) // windows.length, mechanism.one_in)
        answers = stream("turn", block).integers(mechanism.one_in, size=size) == turn
        memory, fresh = stream("noise", mechanism.fingerprint), stream("fresh", window)
        coins = SimulatedCoins(memory if mechanism.repeats_whole_reports else fresh, memory)
        return stream("values", mechanism.lasting or window), coins, answers

    def batches(self, clients: int, at: int, segment: str | None = None) -> Iterator[bytes]:
        """Like `reports`, but yields serialized ReportBatch messages, each with its own id."""
        for reports in self.reports(clients, at, segment):
            columns = to_arrow(self._metric, reports)
            for first in range(0, len(columns), _REPORTS_PER_BATCH):
                yield to_batch(columns.slice(first, _REPORTS_PER_BATCH), self._generator.bytes(16))


def work_per_report(mechanism: Mechanism) -> int:
    """Roughly how many random numbers it takes."""
    return max(mechanism.layout.bits, mechanism.layout.sampled_from, 16)


def with_cover(metric: Metric, tally: Tally, generator: np.random.Generator) -> Tally:
    """The tally as deliveries would give it, with a seeded cover for each relayed generation."""
    cells, cover, first = tally.cells.astype(np.int64), {}, 0
    for fingerprint, own in metric.generations.items():
        size = math.prod(own.mechanism.shape)
        if own.mechanism.relay:
            sigma = configured_sigma(own)
            draws = np.arange(-cover_mean(sigma), cover_mean(sigma) + 1)
            weights = np.exp(-((draws / sigma) ** 2) / 2)
            drawn = generator.choice(draws, (len(cells), size), p=weights / weights.sum())
            cells[:, first : first + size] += drawn
            cover[fingerprint] = (sigma**2,) * len(cells)
        first += size
    return replace(tally, cells=cells, cover=cover)


def _as_reported(
    metric: Metric, population: Mapping[str, float], seed: int | None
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
