"""Limits what one sender can do: marks the reports of a batch that are excess, or refuses it.

Invalid reports use up an allowance as valid ones do, since a later configuration may make them
valid. So no decision about a valid report depends on its randomized fields.
"""

import logging
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from hushtally.base.times import LATEST
from hushtally.base.windows import Windows
from hushtally.collect.cap import excess_in
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.ingest.excess import MARKS, NO_ID, OVER_ADDRESS, OVER_CAP
from hushtally.intake.addresses import Account, AddressCounts
from hushtally.wire import Report, ReportBatch

MAX_UNCOUNTED_BYTES = 5_000_000  # from one address, in one of the shortest windows
_REPORT_FRAMING = 6  # its tag, its length and a mark
_BATCH_FRAMING = 64  # a usual id, the time of arrival and the digest
_UNKNOWN, _BYTES = 0, 1  # the scopes that are no metric's name
_NO_ID = "a batch has no id, so a retry of it could not be recognized. Give each batch a random id"
_CAP_CURE = "If you post many devices' reports in one batch, set enforce_cap = false"
_OVER_ADDRESS = "an address has used up max_reports_per_address. Raise it if devices share one"
_log = logging.getLogger(__name__)


class OverLimitError(Exception):
    """The collector has kept all that it will of one address's excess and invalid reports."""


@dataclass
class Charges:
    """What a batch has used. Give it back if the batch turns out to be a copy, or is not stored."""

    amounts: list[tuple[Account, int]] = field(default_factory=list)

    def add(self, account: Account, amount: int) -> None:
        account.add(amount)
        self.amounts.append((account, amount))

    def give_back(self) -> None:
        for account, amount in self.amounts:
            account.add(-amount)


class _Terms(NamedTuple):
    """What the configuration allows of one metric."""

    scope: Hashable
    windows: Windows
    limit: float
    largest: int = 0  # the bytes of a valid report, at most
    fingerprints: frozenset[int] = frozenset()
    segments: frozenset[str] | None = None  # None allows any


def _terms_of(config: RecordedConfig, metric: RecordedMetric) -> _Terms:
    segments = metric.segments or ("",)
    largest = (
        Report(
            metric=metric.name,
            time=LATEST,
            cohort=layout.cohorts - 1,
            index=layout.positions - 1,
            bits=bytes(layout.bytes),
            fingerprint=1,
            segment=max(segments, key=lambda each: len(each.encode())),
            indexes=[layout.sampled_from] * layout.samples,
        ).ByteSize()
        for layout in (each.layout for each in metric.mechanisms)
    )
    return _Terms(
        *(metric.name, metric.windows, config.address_limit(metric), max(largest)),
        frozenset({0, *metric.generations}),
        frozenset(segments) if metric.other_segment is None else None,
    )


class Admission:
    """Applies the limits to each batch before it is stored. Use it from one thread."""

    def __init__(self, config: RecordedConfig) -> None:
        self._counts = AddressCounts()
        self._told: dict[str, int] = {}  # by cause, the window in which the log last named it
        self._complete_through = LATEST
        self._adopt(config)

    def _adopt(self, config: RecordedConfig) -> None:
        self._config = config
        self._terms = {name: _terms_of(config, each) for name, each in config.metrics.items()}
        windows = sorted((each.windows for each in self._terms.values()), key=lambda w: w.length)
        self._shortest = windows[0]
        # A metric that is added later gets the strictest terms until then.
        self._unknown = _Terms(_UNKNOWN, windows[-1], min(t.limit for t in self._terms.values()))

    def admit(
        self,
        config: RecordedConfig,
        batch: ReportBatch,
        address: bytes | None,
        now: int,
        complete_through: int = LATEST,
    ) -> Charges:
        """Marks the excess in a batch without marks. Raises OverLimitError if it is too much."""
        if config is not self._config:
            self._adopt(config)
        self._complete_through = complete_through
        self._counts.tidy()
        held, charges = None, Charges()
        if not batch.id:
            held = NO_ID
            self._tell(NO_ID, now, _NO_ID)
        elif config.enforce_cap and (excess := excess_in(batch, config)):
            held = OVER_CAP
            self._tell(OVER_CAP, now, f"{excess}. {_CAP_CURE}")
        if address is not None:
            try:
                self._charge(batch, held, address, now, charges)
            except OverLimitError:
                charges.give_back()
                raise
        if held:
            for report in batch.reports:
                report.metric = MARKS[held] + report.metric
        return charges

    def _charge(
        self, batch: ReportBatch, held: str | None, address: bytes, now: int, charges: Charges
    ) -> None:
        uncounted = len(batch.id) if len(batch.id) > _BATCH_FRAMING else 0
        for report in batch.reports:
            terms, size = self._terms.get(report.metric, self._unknown), report.ByteSize()
            is_counted = not held and self._take_allowance(report, terms, address, now, charges)
            if not (is_counted and size <= terms.largest and self._may_count(report, terms, now)):
                # A valid report's own size would depend on its randomized fields.
                uncounted += max(size, terms.largest) + _REPORT_FRAMING
                if uncounted > MAX_UNCOUNTED_BYTES:
                    break
        if uncounted:
            window = self._shortest.containing(now)
            account = self._counts.account(_BYTES, window, address, self._shortest.length)
            charges.add(account, uncounted + _BATCH_FRAMING)
            if account.used > MAX_UNCOUNTED_BYTES:
                if self._is_news("429", now):
                    _log.warning("an address gets 429, for too many excess or invalid reports")
                raise OverLimitError

    def _take_allowance(
        self, report: Report, terms: _Terms, address: bytes, now: int, charges: Charges
    ) -> bool:
        """Charges the report to its address, or marks it if the address is full."""
        if terms.limit == math.inf:
            return True
        windows, counts = terms.windows, self._counts
        # Times that are far ahead share a window, in case `max_clock_skew` is raised later.
        time = min(max(report.time, 0), now + self._config.max_clock_skew + windows.length)
        window, named = windows.containing(time), f"{address.hex()} {report.metric}".encode()
        left = windows.closes(window) - now
        # After an outage, or under a doubtful clock, COMPLETE keeps a window open for longer.
        is_open = windows.closes(window) > min(now, self._complete_through)
        if is_open or not counts.has_expired(terms.scope, window):
            seconds = max(left, windows.lateness) + windows.length
            account = counts.account(terms.scope, window, named, seconds)
            used = account.used
            if terms is not self._unknown:  # what it sent before the metric was added
                used += counts.used(_UNKNOWN, self._unknown.windows.containing(time), named)
            if used < terms.limit:
                charges.add(account, 1)
                return True
        report.metric = MARKS[OVER_ADDRESS] + report.metric
        self._tell(OVER_ADDRESS, now, _OVER_ADDRESS)
        return False

    def _may_count(self, report: Report, terms: _Terms, now: int) -> bool:
        """Checks the fields that a device does not randomize, and that the window is open."""
        window = terms.windows.containing(report.time)
        return (
            report.fingerprint in terms.fingerprints
            and (terms.segments is None or report.segment in terms.segments)
            and terms.windows.start <= window < terms.windows.end
            and report.time - self._config.max_clock_skew <= now < terms.windows.closes(window)
        )

    def _tell(self, reason: str, now: int, why: str) -> None:
        if self._is_news(reason, now):
            _log.warning("setting reports aside as %s: %s", reason, why)

    def _is_news(self, cause: str, now: int) -> bool:
        last, self._told[cause] = self._told.get(cause), self._shortest.containing(now)
        return last != self._told[cause]
