"""The collector's HTTP routes. A batch is acknowledged only once it is stored durably."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aiohttp import web

from hushtally.base.limits import IDLE_SECONDS
from hushtally.base.times import LATEST
from hushtally.collect.admission import Admission, OverLimitError
from hushtally.collect.live_config import LiveConfig
from hushtally.collect.sink import Sink, TooLargeError, problem_of
from hushtally.config.ended import ended_fingerprints
from hushtally.errors import HushtallyError
from hushtally.ingest.excess import may_have_marks, remove_marks
from hushtally.intake.cors import Origins
from hushtally.intake.door import Answer, Door
from hushtally.intake.error_log import ErrorLog
from hushtally.wire.batches import parse_batch

if TYPE_CHECKING:
    from hushtally.collect.counting import ReportCounter

_METHODS = {
    "/health": ("GET", "HEAD", "OPTIONS"),
    "/v1/ended": ("GET", "HEAD", "OPTIONS"),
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
        self.counter: ReportCounter | None = None  # gets each new batch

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
        return await self.receive(request, self._store)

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
        elif self.counter:
            await self.counter.add(batch.SerializeToString())
        return 200, "stored"
