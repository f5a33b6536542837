"""Watches input folders, and starts a batch run whenever a window closes.

Local Beam runners cannot close windows in a streaming job, so this takes its place.
"""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import replace

from apache_beam.options.pipeline_options import PipelineOptions

from hushtally import storage
from hushtally.base.paths import is_url
from hushtally.config.model import Config
from hushtally.errors import (
    EmptyWindowError,
    HushtallyError,
    InputError,
    NoHistoryError,
    UsageError,
)
from hushtally.inputs.completeness import closing_time, collectors_among, with_collectors
from hushtally.pipelines import batch
from hushtally.privacy.ledger import Ledger
from hushtally.queries.early_releases import check_no_early_release
from hushtally.results.publishing import UnpublishedError
from hushtally.runners.engines import check_reachable, runner_of
from hushtally.runs.prepare import Request
from hushtally.runs.usable_config import without_refused_metrics
from hushtally.runs.watched_clock import WatchedClock

_POLL_SECONDS = 0.25
_HELD_SECONDS = 1
_RETRY_SECONDS = 5
_SKIPPED = (
    "A window that ended before `init` has no reports here, so such windows are left unreleased "
    "and uncharged. If their reports are elsewhere, release them with `run`"
)
_FRESH = "results begin with the windows that end after `init`, since no earlier one has reports"
_log = logging.getLogger(__name__)


def follow(
    load_config: Callable[[], Config],
    request: Request,
    options: PipelineOptions,
    stopping: threading.Event,
    *,
    skip_empty: bool = False,
    config_version: Callable[[], Hashable] = lambda: None,
    after_attempt: Callable[[Config, bool], None] = lambda *_: None,
) -> None:
    """Releases each window when it closes, until `stopping` is set.

    The configuration is loaded again for each run. A failure that the operator can fix is logged
    and retried. A usage error or an unexplained empty window is raised. With `skip_empty`, such a
    window makes it pass over all that ended before the ledger was created, as it always does if
    a collector's folder has reports for none of those. If the configuration has relays, a new
    `config_version` starts a run too, which sends them their terms. `after_attempt` gets the
    whole configuration after each run, and whether the run failed.
    """
    for folder in request.inputs:
        if not (is_url(folder) or storage.is_folder(folder)):
            raise InputError(
                f"{folder} is not a folder; create it, or use `run` to read single files"
            )
    config = without_refused_metrics(whole := load_config())
    check_reachable(config, runner_of(options))
    with Ledger(config) as ledger:
        ledger.enroll()
    released, last_failure, watched = None, "", request.inputs
    clock = WatchedClock(config, storage.join(config.state, "clock-jump"))
    _log.info("following %s", ", ".join([*request.inputs, *(f"relay {e}" for e in config.relays)]))
    unpublished, version, next_look = False, config_version(), 0.0
    request = replace(request, skip_unopened=skip_empty)
    while not stopping.is_set():
        pause: float = _POLL_SECONDS
        clock.check()
        now = clock.earliest()
        try:
            closed_by = min(now, closing_time(with_collectors(config, watched))) if watched else now
            if time.monotonic() > next_look:
                next_look = time.monotonic() + _HELD_SECONDS
                if version != (version := config_version()) and load_config().relays:
                    released = None
            if clock.is_held:
                released, pause = None, _HELD_SECONDS
                with Ledger(config) as ledger:
                    check_no_early_release(ledger)  # the jump may have put a wrong clock right
            elif last_failure or released != _closed(config, closed_by, now):
                # Old settings would reject a new segment's reports, and undo a raised budget.
                config = without_refused_metrics(whole := load_config())
                this = replace(request, now=now, partial_relays=_relays_left_out(whole, config))
                outcome = batch.run(config, this, options)
                after_attempt(whole, False)
                listing = outcome.listing
                released, last_failure = _closed(config, listing.closed_by, now), ""
                if outcome.is_waiting:
                    released, pause = None, _RETRY_SECONDS
                watched = [*request.inputs, *listing.collectors]  # some may lie below an input
        except HushtallyError as error:
            unpublished = isinstance(error, UnpublishedError)
            if isinstance(error, EmptyWindowError) and not request.only_witnessed:
                # A collector shows that the folder is the right one, and no report is passed over.
                is_fresh = isinstance(error, NoHistoryError) and collectors_among(watched)
                if is_fresh or skip_empty:
                    _log.log(*((logging.INFO, _FRESH) if is_fresh else (logging.WARNING, _SKIPPED)))
                    request = replace(request, only_witnessed=True)
                    continue
            if isinstance(error, EmptyWindowError) or type(error) is UsageError:
                raise
            if str(error) != last_failure:
                _log.error("error (will be retried): %s", error)
            last_failure, pause = str(error), _RETRY_SECONDS
            after_attempt(whole, True)
        stopping.wait(pause)
    if unpublished and last_failure:
        raise UnpublishedError(last_failure)


def _closed(config: Config, closed_by: int, now: int) -> list[range]:
    times = (closed_by, now) if config.relays else (closed_by,)
    return [each.windows.closed_by(at) for each in config.metrics.values() for at in times]


def _relays_left_out(whole: Config, usable: Config) -> set[str]:
    """Terms without a refused metric would have its devices turned away."""
    refused = (each for name, each in whole.metrics.items() if name not in usable.metrics)
    return {each.relay for metric in refused for each in metric.mechanisms if each.relay}
