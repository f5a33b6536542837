"""The operator port: the collector's exact counters as Prometheus text, for the operator alone."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from hushtally.collect.counting import ReportCounter
from hushtally.collect.live_config import LiveConfig
from hushtally.collect.sink import Sink, problem_of
from hushtally.ingest.excess import MARKS
from hushtally.ingest.rejected import UNPARSABLE
from hushtally.ingest.rejection_wording import REASONS_WITHIN_A_METRIC

_PREFIX = "hushtally_collect_"
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_STATUSES = (200, 204, 400, 403, 404, 405, 408, 413, 415, 429, 500, 503)
# An IP address, or a name without a dot, such as localhost or a container's.
_NOBODYS_DOMAIN = re.compile(r"[0-9.]+|[^.]+|.*:.*")


@dataclass(frozen=True, kw_only=True)
class OperatorPage:
    """Answers the operator port. Every series that the configuration allows exists from zero."""

    host: str
    config: LiveConfig
    sink: Sink
    reports: ReportCounter
    requests: Counter[int]  # of the devices' port, by status

    async def answer(self, request: web.BaseRequest) -> web.Response:
        # A web page could otherwise read the counts by pointing its own name at this port.
        name = request.url.host or ""
        if name != self.host.lower() and not _NOBODYS_DOMAIN.fullmatch(name):
            text = "ask for this port by its IP address, or by a name without a dot\n"
            return web.Response(status=403, text=text)
        if request.path != "/metrics":
            return web.Response(status=404, text="there is no such path; GET /metrics\n")
        if request.method not in ("GET", "HEAD"):
            text = "this method is not allowed; GET /metrics\n"
            return web.Response(status=405, text=text, headers={"Allow": "GET, HEAD"})
        await self.reports.catch_up()
        headers = {"Content-Type": _CONTENT_TYPE, "Cache-Control": "no-store"}
        return web.Response(body=generate_latest(self), headers=headers)

    def collect(self) -> Iterator[Metric]:
        """The series, for `prometheus_client`."""
        metrics = self.config.current.metrics
        accepted = dict.fromkeys(metrics, 0) | self.reports.accepted
        yield _counter(
            "reports_accepted",
            "Valid reports that were stored.",
            ["metric"],
            {(metric,): count for metric, count in accepted.items()},
        )
        possible = [(metric, reason) for metric in metrics for reason in REASONS_WITHIN_A_METRIC]
        possible += [("", "unknown_metric"), ("", UNPARSABLE), *(("", each) for each in MARKS)]
        yield _counter(
            "reports_rejected",
            "Invalid or excess reports that were stored. An unknown metric has an empty name.",
            ["metric", "reason"],
            {**dict.fromkeys(possible, 0), **self.reports.rejected},
        )
        requests = dict.fromkeys(_STATUSES, 0) | self.requests
        yield _counter(
            "requests",
            "Requests that were answered on the devices' port.",
            ["status"],
            {(str(status),): count for status, count in requests.items()},
        )
        yield from self._gauges()

    def _gauges(self) -> Iterator[Metric]:
        yield GaugeMetricFamily(
            _PREFIX + "healthy", "1 if /health answers 200, else 0.", not problem_of(self.sink)
        )
        if (complete := self.sink.complete_file) is not None:
            yield GaugeMetricFamily(
                _PREFIX + "complete_through_lag_seconds",
                "How far complete_through is behind the clock.",
                max(time.time() - complete.through, 0),
            )
            yield GaugeMetricFamily(
                _PREFIX + "retry_wait_seconds",
                "How much longer complete_through stands still, so that devices can send again.",
                complete.retry_wait_seconds,
            )
            yield GaugeMetricFamily(
                _PREFIX + "clock_held",
                "1 while a jump of the clock holds releases, else 0.",
                complete.clock.is_held,
            )


def _counter(name: str, meaning: str, labels: list[str], counts: Mapping[Any, int]) -> Metric:
    family = CounterMetricFamily(_PREFIX + name, meaning, labels=labels)
    for values, count in sorted(counts.items()):
        family.add_metric(values, count)
    return family
