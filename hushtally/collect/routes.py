"""The collector's HTTP routes. A batch is acknowledged only once it is stored durably."""

import time
from dataclasses import dataclass, replace
from functools import partial

from aiohttp import web

from hushtally.base.limits import IDLE_SECONDS
from hushtally.base.times import LATEST
from hushtally.collect.admission import Admission, OverLimitError
from hushtally.collect.announcements import Announcements
from hushtally.collect.counting import ReportCounter
from hushtally.collect.live_config import LiveConfig
from hushtally.collect.sink import Sink, TooLargeError, problem_of
from hushtally.config.ended import ended_fingerprints
from hushtally.config.history import RecordedConfig
from hushtally.errors import HushtallyError
from hushtally.ingest.excess import may_have_marks, remove_marks
from hushtally.intake.cors import Origins
from hushtally.intake.door import Answer, Door
from hushtally.intake.error_log import ErrorLog
from hushtally.intake.manifest_check import Offer, parse_check, verdicts
from hushtally.wire.batches import parse_batch

_METHODS = {
    "/health": ("GET", "HEAD", "OPTIONS"),
    "/v1/ended": ("GET", "HEAD", "OPTIONS"),
    "/v1/check": ("POST", "OPTIONS"),
    "/v1/reports": ("POST", "OPTIONS"),
    "/": ("POST", "OPTIONS"),
}


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Which requests the collector takes."""

    config: LiveConfig
    origins: Origins
    max_body: int
    timeout: float  # seconds for the headers, again for the body, and again for its turn
    idle_timeout: float = IDLE_SECONDS  # between two requests on one connection


class Routes(Door):
    """Answers requests. The status is 200 only once the sink has stored the batch durably."""

    usage, posted = "POST a ReportBatch to /v1/reports", "batch"

    def __init__(self, sink: Sink, rules: Rules, errors: ErrorLog) -> None:
        super().__init__(rules.origins, rules.max_body, rules.timeout, sink.overload, errors)
        self._sink, self._rules = sink, rules
        self._admission = Admission(rules.config.current)
        self._announce = Announcements()
        self.counter = ReportCounter(rules.config, self._announce, errors.add)

    async def answer(self, request: web.BaseRequest) -> web.Response:
        response = await super().answer(request)
        # A browser whose origin is refused gets no further than OPTIONS.
        if response.status >= 400 and request.method in ("POST", "OPTIONS"):
            self._announce.refused(response.status)
        return response

    def methods_of(self, path: str) -> tuple[str, ...]:
        return _METHODS.get(path, ())

    def failure(self, error: Exception) -> Answer:
        if isinstance(error, OverLimitError):
            return 429, "this address has sent too many excess or invalid reports; try again later"
        return (413, str(error)) if isinstance(error, TooLargeError) else super().failure(error)

    async def route(self, request: web.BaseRequest) -> Answer:
        if request.path == "/health":
            problem = problem_of(self._sink)
            return (503, problem) if problem else (200, "ok")
        if request.path == "/v1/ended":
            return 200, {"ended": ended_fingerprints(self._rules.config.current, int(time.time()))}
        if request.path == "/v1/check":
            return await self.receive(request, self._check)
        return await self.receive(request, self._store)

    async def _check(self, request: web.BaseRequest, body: bytes) -> Answer:
        config, now = self._rules.config.current, int(time.time())
        found = verdicts(parse_check(body), partial(_offers, config, now), now)
        self._announce.checked(found, config.metrics)
        return 200, {"server": "collector", "time": now, "metrics": found}

    async def _store(self, request: web.BaseRequest, body: bytes) -> Answer:
        batch, config = parse_batch(body), self._rules.config.current
        if batch is None:
            return 400, "the body is unparsable: it is not a ReportBatch, or was cut off"
        if not batch.reports:
            return 400, "the batch holds no reports"
        if may_have_marks(body):
            remove_marks(batch)  # only the collector may set them
        address = self.address_of(request)
        through = complete.through if (complete := self._sink.complete_file) else LATEST
        charges = self._admission.admit(config, batch, address, int(time.time()), through)
        try:
            is_new = await self._sink.store(batch)
        except HushtallyError:
            charges.give_back()
            raise
        if not is_new:
            charges.give_back()
        else:
            await self.counter.add(batch.SerializeToString())
        return 200, "stored"


def _offers(config: RecordedConfig, now: int, name: str) -> list[Offer]:
    if (metric := config.metrics.get(name)) is None:
        return []
    windows = metric.windows
    segments = metric.at(max(windows.start, windows.containing(now))).segments
    ends = [(each.mechanism, min(each.end, windows.end)) for each in metric.earlier]
    return [
        Offer(mechanism.fingerprint, replace(windows, end=end), segments, bool(mechanism.relay))
        for mechanism, end in [(metric.mechanism, windows.end), *ends]
    ]
