"""From exact tallies to charged, noisy ones."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection
from apache_beam.transforms.window import GlobalWindows

from hushtally.base.outages import Outages
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.config.model import Config
from hushtally.errors import UsageError
from hushtally.inputs.uptime import read_outages
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import Sampler
from hushtally.privacy.release import Draft, Release, charge_order, draft_each
from hushtally.privacy.tally import Tally
from hushtally.results.capacity import check_decodable
from hushtally.runners.beam_internals import transforms_before
from hushtally.runners.engines import check_reachable
from hushtally.runs.own_pipeline import check_has_history
from hushtally.runs.relayed import has_direct, refuse_relayed, relayed_in
from hushtally.transforms.buffering import BufferingDoFn, count
from hushtally.transforms.carried_state import StateGuard
from hushtally.transforms.in_order import InOrder
from hushtally.transforms.ledger_retry import STREAM_RETRY_SECONDS, retry_if_unavailable
from hushtally.transforms.parse import ParseReports
from hushtally.transforms.tally import TallyReports

_CELLS_HELD = 1 << 14
_DRAFTS_PER_TRANSACTION = 2000
_CELLS_PER_TRANSACTION = 1 << 22
_log = logging.getLogger(__name__)


class LaplaceRelease(beam.PTransform[PCollection[Tally], PCollection[Release]]):
    """Adds noise to each tally, charges the ledger, and emits the row that the ledger holds.

    A window that is already there gives its stored row and costs nothing. Earlier windows are
    served first, and one that does not fit is recorded as withheld and not emitted. Each tally
    must be the whole of a closed window, as TallyReports makes them.

    A batch window is marked with the outages of the collectors that TallyReports found in the
    input, and of those whose folders are in `collectors`.

    `sampler` is for tests: any other than the default voids the guarantee.
    """

    def __init__(
        self,
        config: Config,
        *,
        revision: int = 0,
        retry_withheld: bool = False,
        sampler: Sampler | None = None,
        read_at: float | None = None,
        collectors: Sequence[str] = (),
    ) -> None:
        super().__init__()
        if revision < 0:
            raise UsageError(f"revision is {revision}; it counts up from 0")
        with Ledger(config) as ledger:
            check_decodable(ledger.config, ledger.metric_names())
            ledger.enroll()
        self._config, self._revision, self._sampler = ledger.config, revision, sampler
        self._retry_withheld, self._read_at = retry_withheld, read_at or time.time()
        self._collectors, self._created = collectors, ledger.created

    def expand(self, tallies: PCollection[Tally]) -> PCollection[Release]:
        check_reachable(self._config, tallies.pipeline.runner)
        collectors = set(self._collectors)
        relay_outages: dict[WindowKey, int] = {}
        for earlier in transforms_before(tallies):
            if isinstance(earlier, ParseReports | TallyReports):
                check_has_history(earlier.config, self._config)
            if isinstance(earlier, TallyReports) and earlier.plan:
                with Ledger(self._config) as ledger:
                    earlier.plan.check_release(ledger, self._revision)
                collectors.update(earlier.plan.collectors)
            if isinstance(earlier, TallyReports) and earlier.opened:
                for each in earlier.opened.delivered:
                    key = each.metric, each.window
                    relay_outages[key] = max(relay_outages.get(key, 0), each.outage_seconds)
        outages = read_outages(collectors if tallies.is_bounded else (), self._created)
        noise = self._config, self._revision, self._sampler
        releases: PCollection[Release]
        if tallies.is_bounded:
            charger = _Charger(
                self._config, self._retry_withheld, self._read_at, 0, outages, relay_outages
            )
            drafts = (
                tallies
                | beam.WindowInto(GlobalWindows())
                | beam.ParDo(_DrawTogether(*noise)).with_output_types(tuple[str, Any])
            )
            releases = drafts | beam.GroupByKey() | beam.FlatMap(_charge_all, charger)
        else:
            charger = _Charger(
                self._config, self._retry_withheld, None, STREAM_RETRY_SECONDS, outages
            )
            drafts = tallies | beam.FlatMap(_draw_noise, *noise)
            releases = drafts | beam.ParDo(_ChargeInOrder(charger)).with_output_types(Release)
        return releases


def _draw_noise(
    tally: Tally, config: RecordedConfig, revision: int, sampler: Sampler | None
) -> Iterator[tuple[str, Any]]:
    metric = config.metric(tally.metric)
    for noisy in _drafts(config, metric, [tally], revision, sampler):
        follows = tally.follows if tally.window > metric.windows.start else None
        yield metric.budget, (metric.windows.closes(tally.window), (follows, noisy))


def _drafts(
    config: RecordedConfig,
    metric: RecordedMetric,
    tallies: list[Tally],
    revision: int,
    sampler: Sampler | None,
) -> list[Draft]:
    # A metric that was added later starts after the windows that its configuration shows.
    own = [each for each in tallies if each.window >= metric.windows.start]
    bare = (e for e in own if not e.cover.keys() >= set(relayed_in(metric, e.window)))
    refuse_relayed(config, ((metric.name, each.window) for each in bare))
    return draft_each(metric, own, revision, sampler)


class _DrawTogether(BufferingDoFn):
    """Emits lists of a metric's drafts, by budget. A large tally is never held back."""

    def __init__(self, config: RecordedConfig, revision: int, sampler: Sampler | None) -> None:
        self._config, self._revision, self._sampler = config, revision, sampler

    def reset(self) -> None:
        self._tallies: dict[str, list[Tally]] = {}
        self._cells = 0

    def buffer(self, element: Tally) -> bool:
        self._tallies.setdefault(element.metric, []).append(element)
        self._cells += element.cells.size
        return self._cells >= _CELLS_HELD

    def flush(self) -> Iterator[tuple[str, list[Draft]]]:
        for name, tallies in self._tallies.items():
            metric = self._config.metric(name)
            yield (
                metric.budget,
                _drafts(self._config, metric, tallies, self._revision, self._sampler),
            )


@dataclass(frozen=True)
class _Charger:
    """Offers drafts to the ledger in the order of `charge_order`, and emits those it stores."""

    config: RecordedConfig
    retry_withheld: bool
    read_at: float | None
    retry_seconds: float
    outages: Outages
    relay_outages: Mapping[WindowKey, int] = field(default_factory=dict)

    def charge(self, drafts: Iterable[Draft]) -> Iterator[Release]:
        order = charge_order(self.config)
        ordered = sorted(
            map(self._marked, drafts), key=lambda each: order((each.metric, each.window))
        )
        for some in _transactions(ordered):
            for outcome in retry_if_unavailable(self.retry_seconds, self._charge_together, some):
                if isinstance(outcome, Release):
                    count("windows_released")
                    yield outcome
                else:
                    count("windows_withheld")
                    _log.warning("%s", outcome)

    def _marked(self, draft: Draft) -> Draft:
        metric, start = self.config.metrics[draft.metric], draft.window
        at_relay = Outages([(start, start + self.relay_outages.get((metric.name, start), 0))])
        sources = [at_relay, self.outages] if has_direct(metric, start) else [at_relay]
        seconds = max(each.seconds_in(start, metric.windows.length) for each in sources)
        return replace(draft, outage_seconds=seconds) if seconds else draft

    def _charge_together(self, drafts: list[Draft]) -> list[Any]:
        with Ledger(self.config) as ledger:
            read_at = self.read_at or time.time()
            return ledger.charge(drafts, read_at, retry_withheld=self.retry_withheld)


def _transactions(drafts: Iterable[Draft]) -> Iterator[list[Draft]]:
    """Runs of drafts that are few and small enough not to hold the ledger's lock for long."""
    some: list[Draft] = []
    cells = 0
    for each in drafts:
        some.append(each)
        cells += each.cells.size
        if len(some) >= _DRAFTS_PER_TRANSACTION or cells >= _CELLS_PER_TRANSACTION:
            yield some
            some, cells = [], 0
    if some:
        yield some


def _charge_all(element: tuple[str, Iterable[Any]], charger: _Charger) -> Iterator[Release]:
    return charger.charge(noisy for some in element[1] for noisy in some)


class _ChargeInOrder(InOrder):
    def __init__(self, charger: _Charger) -> None:
        super().__init__(StateGuard(charger.config))
        self._charger = charger

    def handle(self, items: list[Any], state: dict[str, Any]) -> Iterator[Release]:
        # Beam's bundle engine lets a later window overtake, so each waits for the one before it.
        last, ready, held = state.setdefault("last", {}), [], []
        for follows, noisy in sorted(items, key=lambda each: each[1].window):
            if follows is None or follows <= last.get(noisy.metric, -1):
                last[noisy.metric] = max(noisy.window, last.get(noisy.metric, -1))
                ready.append(noisy)
            else:
                held.append((follows, noisy))
        items[:] = held
        return self._charger.charge(ready)
