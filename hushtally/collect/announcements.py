"""Logs the first valid report of each metric, and the first fault of each kind with its cure.

A line holds only fixed words and names from the configuration, and is logged once. So a sender can
neither write to the log nor fill it.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping

from hushtally.ingest.excess import MARKS
from hushtally.intake.manifest_check import ACCEPTED

_NEW_MANIFEST = "ship the manifest that `hushtally manifest` prints for this configuration"
_OWN_CLIENT = "use a client library, or mend the client by docs/wire-format.md"
_UNKNOWN = f"this configuration lacks the metric. Add it, or {_NEW_MANIFEST}"
_STALE = (
    "the app's manifest has other settings for the metric. Keep those as an `earlier` generation, "
    f"or {_NEW_MANIFEST}"
)
_ENDED = (
    f"the metric or this generation of it is past its `end`. Stop sending it, or {_NEW_MANIFEST}"
)
_RELAYED = "the metric is relayed. Give the app no URL, so that it posts to its manifest's relay"
_SEGMENT = "the app has a segment that this configuration lacks. Add it to `segments`"
# By a rejection's reason or a check's verdict. Any other reason is a malformed report.
_CURES = {
    "unknown_metric": _UNKNOWN,
    "wrong_fingerprint": _STALE,
    "other_fingerprint": _STALE,
    "other_key": _RELAYED,
    "relayed": _RELAYED,
    "relayed_generation": _RELAYED,
    "ended": _ENDED,
    "generation_ended": _ENDED,
    "time_after_end": _ENDED,
    "unlisted_segment": _SEGMENT,
    "unknown_segments": _SEGMENT,
    "other_windows": f"the app has another `start` or `window`, so {_NEW_MANIFEST}",
    "not_started": "the metric's `start` is still to come. Wait until then",
    "time_before_start": f"it is dated before `start`. Check its clock, or {_NEW_MANIFEST}",
    "time_ahead_of_arrival": "it is dated in the future. Check the device's clock and this one",
}
_REFUSALS = {
    400: f"its body was malformed, empty or cut off. If that goes on, {_OWN_CLIENT}",
    403: "it came from a web page on another origin. If that is yours, add it to --allow-origin",
    404: "its path does not exist. Give the app the URL that ends in /v1/reports",
    408: "its body took too long to arrive. If that goes on, raise --timeout",
    413: "its body was too large. Send smaller batches, or raise --max-body and a topic's limit",
    415: "its body was compressed. Send it uncompressed",
}
_log = logging.getLogger(__name__)


class Announcements:
    """Use it from one thread."""

    def __init__(self) -> None:
        self._told: set[Hashable] = set()

    def in_time(self, metric: str) -> None:
        if self._is_news("valid", metric):
            _log.info("received the first valid report of %s", metric)

    def late(self, metric: str) -> None:
        if self._is_news("late"):
            _log.warning(
                "a report of %s came after its window had closed, and is rejected as late if that "
                "is released. If many do, check the devices' clocks, or raise `lateness`",
                metric,
            )

    def rejected(self, metric: str, reason: str) -> None:
        """The metric is a configured one, or empty. `Admission` tells of the excess."""
        if reason not in MARKS and self._is_news("rejected", reason):
            cure = _CURES.get(reason, f"it does not fit the metric's mechanism, so {_OWN_CLIENT}")
            _log.warning("rejected a report%s as %s: %s", metric and f" of {metric}", reason, cure)

    def refused(self, status: int) -> None:
        if status in _REFUSALS and self._is_news("refused", status):
            _log.warning("refused a post with status %d: %s", status, _REFUSALS[status])

    def checked(self, verdicts: Mapping[str, str], configured: Collection[str]) -> None:
        unfit: dict[str, list[str]] = defaultdict(list)
        for name, verdict in verdicts.items():
            if verdict != ACCEPTED:
                unfit[verdict] += [name] if name in configured else []
        if not unfit and self._is_news("checked"):
            _log.info("an app checked its manifest, and all of its metrics fit")
        for verdict, names in unfit.items():
            if self._is_news("checked", verdict):
                which = ", ".join(names) or "a metric"
                found = "an app checked its manifest, and got %s for %s: %s"
                _log.warning(found, verdict, which, _CURES[verdict])

    def _is_news(self, *subject: Hashable) -> bool:
        is_new = subject not in self._told
        self._told.add(subject)
        return is_new
