"""Sends a device's reports to a collector, from a queue that survives a restart."""

import http.client
import logging
import sqlite3
import ssl
import time
from collections import Counter
from contextlib import closing, suppress
from http import HTTPStatus
from numbers import Real
from os import PathLike

from hushtally.base.times import format_time
from hushtally.client.client import check_config, check_settings, make_batch, metric_named
from hushtally.client.connection import Connection, connect, parse_url
from hushtally.client.queue_file import QueueFile
from hushtally.config.model import Config, Metric
from hushtally.errors import CapReachedError, DeliveryError, UsageError
from hushtally.wire import Report, ReportBatch

_BATCH_BYTES = 256 << 10
_BATCH_FRAMING = 18  # bytes, for the id
_REPORT_FRAMING = 11  # bytes at most, for the time, the tag and the length
_SHRINK_FACTOR = 8  # large, because the reports in each oversized batch cannot be delivered
_log = logging.getLogger("hushtally.sender")


def _is_number(value: object) -> bool:
    return isinstance(value, Real)


def _check_not_ended(metric: Metric, now: int) -> None:
    if metric.windows.containing(now) >= metric.windows.end:
        raise CapReachedError(f"{metric.name} ended at {format_time(metric.windows.end)}")


def _waiting(db: sqlite3.Connection) -> list[tuple[int, Report]]:
    rows = db.execute("SELECT number, CAST(report AS BLOB) FROM waiting ORDER BY number").fetchall()
    return [(number, Report.FromString(report)) for number, report in rows]


class Sender:
    """Queues a device's reports and delivers them to a collector.

    The client's state and the queue are kept in one SQLite file, which processes may share. A
    value is randomized before it is stored, so the true value never reaches the disk. A metric
    whose reports identify the device travels in batches and connections of its own.
    """

    def __init__(
        self,
        config: Config,
        url: str,
        path: str | PathLike[str],
        *,
        timeout: float = 30,
        max_waiting: int = 1000,
    ) -> None:
        check_config(config)
        if not _is_number(timeout) or not 0 <= timeout < 1e9:
            raise UsageError(f"timeout must be a number of seconds, not {timeout!r}")
        if not _is_number(max_waiting):
            raise UsageError(f"max_waiting must be a number of reports, not {max_waiting!r}")
        self._config, self._url = config, parse_url(url)
        self._queue = QueueFile(config, path, timeout)
        self._timeout, self._max_waiting = timeout, max_waiting

    def record(self, metric: str, value: object, *, segment: str = "") -> None:
        """Randomizes a value and queues the report. It sends nothing.

        Raises CapReachedError if `max_waiting` reports of the metric are already queued, or if
        the metric has ended.
        """
        _check_not_ended(metric_named(self._config, metric), int(time.time()))
        self._queue.recovering(lambda: self._record(metric, value, segment))

    def _record(self, metric: str, value: object, segment: str) -> None:
        with self._queue.transaction() as (db, client):
            if self._is_full(db, metric):
                self._discard_outdated(db)
            if not (is_full := self._is_full(db, metric)):
                report = client.randomize(metric, value, segment=segment).SerializeToString()
                db.execute("INSERT INTO waiting (metric, report) VALUES (?, ?)", (metric, report))
        if is_full:
            raise CapReachedError(
                f"{self._max_waiting} reports of {metric} are already waiting; call flush() to "
                "send them, or raise max_waiting"
            )

    def flush(self) -> int:
        """Sends the queued reports that the caps allow, and returns the number of batches sent.

        After a DeliveryError, the undelivered reports stay queued. Call it again later.
        """
        return self._queue.recovering(self._flush)

    def _flush(self) -> int:
        with self._queue.transaction() as (db, _):
            self._discard_outdated(db)
        delivered = 0
        refused: set[bytes] = set()
        while self._next_batch(refused, stamp=False):
            with closing(connect(self._url, self._timeout)) as connection:
                # Only now may a report leave, so only now does it get its time and count.
                if not (batch := self._next_batch(refused, stamp=True)):
                    continue
                if self._post(connection, batch):
                    self._note_delivery(batch)
                    delivered += 1
                elif self._keep_or_discard_refused(batch):
                    refused.add(batch)
        if refused:
            raise DeliveryError(
                f"{self._url.netloc} answered 413 to {len(refused)} batch(es) of up to "
                f"{max(map(len, refused))} bytes, because they are too large. They stay queued "
                "until their windows close; raise the server's limit on the size of a request. "
                f"{delivered} other batch(es) were delivered"
            )
        return delivered

    def _is_full(self, db: sqlite3.Connection, metric: str) -> bool:
        (count,) = db.execute("SELECT count(*) FROM waiting WHERE metric = ?", [metric]).fetchone()
        return bool(count >= self._max_waiting)

    def _discard_outdated(self, db: sqlite3.Connection) -> None:
        """Deletes queued reports whose metric has ended or changed its parameters.

        An unknown metric's reports stay, since another program may share the queue.
        """
        causes: Counter[str] = Counter()
        now = int(time.time())
        for number, report in _waiting(db):
            if metric := self._config.metrics.get(report.metric):
                try:
                    _check_not_ended(metric, now)
                    check_settings(metric, report)
                except (CapReachedError, UsageError) as error:
                    causes[str(error)] += 1
                    db.execute("DELETE FROM waiting WHERE number = ?", [number])
        for cause, count in causes.items():
            _log.warning("discarded %d waiting report(s): %s", count, cause)

    def _next_batch(self, refused: set[bytes], stamp: bool) -> bytes | None:
        """A batch to retry, or else a new one. Without `stamp`, nothing is saved."""
        with self._queue.transaction(commit=stamp) as (db, client):
            for (retry,) in db.execute("SELECT batch FROM stamped ORDER BY number").fetchall():
                if retry not in refused:
                    ReportBatch.FromString(retry)  # raises if the queue is damaged
                    return bytes(retry)
            (too_large,) = db.execute("SELECT min(size) FROM too_large").fetchone()
            room = min(too_large // _SHRINK_FACTOR, _BATCH_BYTES) if too_large else _BATCH_BYTES
            smallest_refused = min(map(len, refused), default=None)
            reports: list[Report] = []
            size, now = _BATCH_FRAMING, int(time.time())
            for number, report in _waiting(db):
                grown = size + report.ByteSize() + _REPORT_FRAMING
                if (reports and grown > room) or (smallest_refused and grown >= smallest_refused):
                    continue
                if reports and not self._may_share_batch(reports[0].metric, report.metric):
                    continue
                with suppress(CapReachedError, UsageError):
                    self._config.metric(report.metric).window_at(now)  # the clock may be unset
                    reports.append(client.stamp(report, now=now))
                    size = grown
                    db.execute("DELETE FROM waiting WHERE number = ?", [number])
            if not reports:
                return None
            batch = make_batch(reports)
            db.execute("INSERT INTO stamped (batch) VALUES (?)", [batch])
            return batch

    def _may_share_batch(self, one: str, other: str) -> bool:
        """Remembered noise or a lasting cohort would link the other metric's reports over time."""
        metrics = self._config.metrics
        return one == other or not any(
            each.identifies_device
            for name in (one, other)
            if name in metrics
            for each in metrics[name].mechanisms
        )

    def _note_delivery(self, batch: bytes) -> None:
        with self._queue.transaction() as (db, _):
            db.execute("DELETE FROM stamped WHERE batch = ?", [batch])
            db.execute("DELETE FROM too_large WHERE size <= ?", [len(batch)])

    def _keep_or_discard_refused(self, batch: bytes) -> bool:
        """Keeps an oversized batch until its windows close, and returns whether it was kept.

        It cannot be split: an earlier attempt may have been stored, and would count again.
        """
        reports, now = ReportBatch.FromString(batch).reports, time.time()
        metrics = self._config.metrics
        is_in_time = any(
            each.metric in metrics and now < metrics[each.metric].windows.closes(each.time)
            for each in reports
        )
        with self._queue.transaction() as (db, _):
            db.execute("INSERT OR IGNORE INTO too_large VALUES (?)", [len(batch)])
            if not is_in_time:
                db.execute("DELETE FROM stamped WHERE batch = ?", [batch])
                _log.warning(
                    "discarded %d report(s): their windows have closed, and %s still answers 413 "
                    "to their batch of %d bytes",
                    *(len(reports), self._url.netloc, len(batch)),
                )
        return is_in_time

    def _post(self, connection: Connection, batch: bytes) -> bool:
        """Returns False if the batch is too large. Any other failure raises DeliveryError."""
        try:
            # A server may answer and hang up before the body's end.
            with suppress(ConnectionError, ssl.SSLEOFError):
                connection.http.request("POST", connection.target, batch, connection.headers)
            with connection.http.getresponse() as answer:
                if answer.status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                    with suppress(OSError, http.client.HTTPException):  # the status is enough
                        cause = answer.read(300).decode(errors="replace").strip()
                        if "enforce_cap" in cause:
                            _log.warning("%s refused a batch: %s", self._url.netloc, cause)
                    return False
                text = answer.read(200).decode(errors="replace").strip()
        except (OSError, http.client.HTTPException) as error:
            raise DeliveryError(f"no answer from {self._url.netloc}: {error}") from None
        if not 200 <= answer.status < 300:
            raise DeliveryError(f"{self._url.netloc} answered {answer.status}: {text}")
        if text and answer.headers.get_content_type() == "text/html":
            raise DeliveryError(
                f"{self._url.netloc} answered with a web page, which a collector never does; "
                "check the URL, and whether the network requires a login"
            )
        return True
