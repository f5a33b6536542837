"""Looks for findings and sends them beside a job, which never waits for it or fails by it."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Self

from hushtally.base.times import DAY
from hushtally.config.model import Config
from hushtally.database.connection import Database
from hushtally.database.notifications import Finding, notifying_since, record
from hushtally.errors import ConfigError, HushtallyError
from hushtally.notify import findings
from hushtally.notify.outbox import NEWS_SECONDS, Outbox, writing
from hushtally.notify.rejections import rejection_checks
from hushtally.privacy.ledger import Ledger

_LOOK_SECONDS = 10
_log = logging.getLogger(__name__)


class Notifier:
    """A context around a job. It looks after each of the job's attempts, and once more at the end.

    In between it retries deliveries and watches for a stall. With `polls` it looks for everything
    then too, for a job that releases elsewhere. `wanted` is the range of windows of a single run.
    """

    def __init__(
        self,
        config: Config,
        *,
        wanted: tuple[int, int] | None = None,
        polls: bool = False,
        detached: bool = False,
        has_attempted: bool = False,
    ) -> None:
        self._config, self._wanted, self._polls, self._detached = config, wanted, polls, detached
        self._started = self._off_until = time.time()
        self._since: float | None = None
        self._has_failed: bool | None = False if has_attempted else None  # None before an attempt
        self._seen: object = None
        self._last_problem = ""
        self._outbox = Outbox()
        self._attempted, self._is_over = threading.Event(), False
        self._thread = threading.Thread(target=self._keep_looking, daemon=True)
        self.is_up_to_date = True  # whether the last look left nothing to be sent

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind and not issubclass(kind, Exception):  # Ctrl-C
            self._config, self._is_over = replace(self._config, notify=None), True
            return
        if kind or self._wanted:  # a stream that is stopped has made no further attempt
            self._has_failed = kind is not None
        self._is_over = True
        self._attempted.set()
        self._thread.join()

    def after_attempt(self, config: Config, has_failed: bool = False) -> None:
        """Returns at once."""
        if not config.notify:
            self._off_until = time.time()
        self._config, self._has_failed = config, has_failed
        self._attempted.set()

    def _keep_looking(self) -> None:
        if self._config.notify:  # first of all, so that a kill cannot make history of a release
            with self._problems_logged(), closing(Database(self._config)) as database:
                self._news_since(database)
        is_last = False
        while not is_last:
            if is_woken := self._attempted.wait(_LOOK_SECONDS):
                self._attempted.clear()
            is_last, config = self._is_over, self._config
            if not config.notify:
                continue
            self.is_up_to_date = True
            with self._problems_logged(), closing(Database(config)) as database:
                with self._problems_logged():
                    self._find(config, database, is_woken or is_last or self._polls)
                if not self._outbox.deliver(database, config.notify, at_once=is_last):
                    self.is_up_to_date = False

    @contextmanager
    def _problems_logged(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.is_up_to_date = False
            if str(error) != self._last_problem:
                is_bug = not isinstance(error, HushtallyError | OSError)
                _log.warning("warning: cannot notify yet: %s", error, exc_info=is_bug)
            self._last_problem = str(error)

    def _news_since(self, database: Database) -> float:
        """What was released before this time is history."""
        if self._since is None:
            with suppress(ConfigError), Ledger(self._config):
                pass  # this upgrades an older format
            with writing(database) as connection:
                self._since = notifying_since(connection, self._off_until)
        return self._since

    def _find(self, config: Config, database: Database, with_results: bool) -> None:
        def keep(*found: Finding, unless_known: Finding | None = None) -> None:
            if found or unless_known:
                with writing(database) as connection:
                    if unless_known is None or record(connection, unless_known, time.time()):
                        for each in found:
                            record(connection, each, time.time())

        since, now = self._news_since(database), time.time()
        with ExitStack() as stack:
            try:
                ledger = stack.enter_context(Ledger(config))
            except ConfigError:
                usable = {n: each for n, each in config.metrics.items() if _is_usable(config, n)}
                keep(_refusal([name for name in config.metrics if name not in usable], now))
                if not usable:
                    return
                ledger = stack.enter_context(Ledger(replace(config, metrics=usable)))
            # A job that has only just started may still be catching up.
            if self._has_failed is not None or now - self._started > findings.STALLED_AFTER:
                closed_by = now if self._has_failed else now - findings.STALLED_AFTER
                is_running = self._detached and not self._has_failed
                keep(*findings.stalls(ledger, closed_by, self._wanted, detached=is_running))
            if not with_results:
                return
            news = {
                name: [each for each in ledger.history(name) if each.read_at >= since]
                for name in ledger.config.metrics
            }
            if news != self._seen:
                recent = {
                    name: [each for each in own if each.read_at >= now - NEWS_SECONDS]
                    for name, own in news.items()
                }
                keep(*findings.withheld_windows(ledger, recent, news))
                keep(*findings.outages(ledger, recent, news))
                if len(news) == len(config.metrics):  # all watches share one chance of error
                    keep(*findings.fired_watches(ledger, recent))
                for done, found in rejection_checks(ledger, recent):
                    keep(*found, unless_known=done)  # of rivals' draws, only the first counts
                self._seen = news


def _is_usable(config: Config, name: str) -> bool:
    try:
        with Ledger(replace(config, metrics={name: config.metrics[name]})):
            return True
    except ConfigError:
        return False


def _refusal(names: list[str], now: float) -> Finding:
    return Finding(
        f"refused {int(now // DAY)}",
        "Releases have stalled: the ledger refuses the configuration of "
        f"{', '.join(names) or 'the metrics'}. `hushtally budget CONFIG` says why.",
    )
