"""The relay's HTTP routes. docs/wire-format.md describes them."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

from aiohttp import web
from google.protobuf.message import DecodeError

from hushtally.base.limits import IDLE_SECONDS
from hushtally.base.open_files import room_for_connections
from hushtally.base.windows import Windows
from hushtally.errors import HushtallyError
from hushtally.intake.aiohttp_internals import Server
from hushtally.intake.capacity import Capacity
from hushtally.intake.connections import Connections
from hushtally.intake.cors import Origins
from hushtally.intake.door import Answer, Door, open_port
from hushtally.intake.manifest_check import Offer, parse_check, verdicts
from hushtally.relay.folder import PROJECT_NAME, is_token_of
from hushtally.relay.posts import Arrival
from hushtally.relay.project import Project
from hushtally.relay.service import Relay
from hushtally.relay.terms import TermsError
from hushtally.wire.relay_pb2 import Crowd, Post, Terms, TermsAnswer

MAX_BODY_BYTES = 999_000
MAX_PARTS = 2000
_TIMEOUT_SECONDS = 10
_PATH = re.compile(
    rf"/({PROJECT_NAME.pattern})/v1/(envelopes|ended|check|terms|delivery)"
    r"(?:(?<=y)/([0-9]{1,9}))?"
)
_READ = ("GET", "HEAD", "OPTIONS")
_METHODS = {
    "envelopes": ("POST", "OPTIONS"),
    "ended": _READ,
    "check": ("POST", "OPTIONS"),
    "terms": ("PUT",),
    "delivery": ("POST",),
}


class Routes(Door):
    """No answer to an operator gives a count, an address or a time of arrival."""

    usage, posted = "POST a Post to /PROJECT/v1/envelopes", "post"

    def __init__(self, relay: Relay) -> None:
        super().__init__(Origins(), MAX_BODY_BYTES, _TIMEOUT_SECONDS, relay.overload, relay.errors)
        self._relay = relay
        self._capacities: dict[str, Capacity] = defaultdict(partial(Capacity, relay.overload))

    def capacity_for(self, request: web.BaseRequest) -> Capacity:
        """An operator can keep its project busy, and its queue must not crowd out the others."""
        return self._capacities[request.path.split("/")[1]]

    def methods_of(self, path: str) -> tuple[str, ...]:
        if match := _PATH.fullmatch(path):
            return _METHODS[match[2]]
        return _READ if path == "/health" else ()

    def failure(self, error: Exception) -> Answer:
        if isinstance(error, TermsError):
            return error.status, str(error)
        if isinstance(error, DecodeError):
            return 400, "the body is unparsable: it is not this route's message, or was cut off"
        if isinstance(error, HushtallyError):
            self._relay.note_failure(error)
            return 503, "the relay cannot use its disk; send the same bytes again later"
        return super().failure(error)

    async def route(self, request: web.BaseRequest) -> Answer:
        if not (match := _PATH.fullmatch(request.path)):
            problem = self._relay.problem
            return (503, problem) if problem else (200, "ok")
        name, route, page = match.groups()
        project = self._relay.projects.get(name) if route == "envelopes" else None
        if not (project := project or await asyncio.to_thread(self._relay.find, name)):
            return 404, f"this relay has no project {name}; check the URL, or ask the relay's owner"
        if route == "envelopes":
            return await self.receive(request, partial(self._take, project))
        if route == "ended":
            return 200, {"ended": _ended(project.crowds.terms)}
        if route == "check":
            return await self.receive(request, partial(self._check, project))
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not is_token_of(project.store.folder, token):
            return 401, f"this is not the token of the project {name}"
        if route == "terms":
            return await self.receive(request, partial(_set_terms, project))
        return await self.receive(request, partial(_deliver, project, page))

    async def _take(self, project: Project, request: web.BaseRequest, body: bytes) -> Answer:
        arrival = Arrival(Post.FromString(body), self.address_of(request))
        if not 0 < len(arrival.post.parts) <= MAX_PARTS:
            return 400, f"a post holds from 1 to {MAX_PARTS} parts"
        await project.take(arrival)
        if self._relay.uptime.clock.is_held and "no_crowd" in arrival.refused.values():
            return 503, "the relay's clock is in doubt; send the same bytes again later"
        return 200, {"taken": arrival.taken, "refused": arrival.refused}

    async def _check(self, project: Project, request: web.BaseRequest, body: bytes) -> Answer:
        """It is not logged: the time of a check is that of a device's visit."""
        check, now = parse_check(body), self._relay.uptime.now()
        found = dict.fromkeys(check.metrics, "no_terms")
        if project.crowds.since:
            terms = project.crowds.terms
            found = verdicts(check, _offers(terms).__getitem__, now)
            for each in terms.ended:
                claim = check.metrics.get(each.metric)
                if claim and claim.fingerprint == each.fingerprint:
                    found[each.metric] = "ended"
        return 200, {"server": "relay", "time": now, "metrics": found}


def _offers(terms: Terms) -> defaultdict[str, list[Offer]]:
    offers = defaultdict(list)
    for each in terms.generations:
        windows = Windows(start=each.start, length=each.window, lateness=0, end=each.end)
        relayed = each.public_key, each.cells, each.sigma
        offers[each.metric].append(Offer(each.fingerprint, windows, each.segments, False, *relayed))
    return offers


def _ended(terms: Terms) -> dict[str, list[int]]:
    ended = defaultdict(list)
    for metric, fingerprint in sorted({(each.metric, each.fingerprint) for each in terms.ended}):
        ended[metric].append(fingerprint)
    return ended


async def _set_terms(project: Project, request: web.BaseRequest, body: bytes) -> Answer:
    terms = Terms.FromString(body)
    terms.DiscardUnknownFields()
    since = await project.in_turn(partial(project.crowds.set_terms, terms))
    return 200, TermsAnswer(since=since).SerializeToString()


async def _deliver(
    project: Project, page: str | None, request: web.BaseRequest, body: bytes
) -> Answer:
    crowd = Crowd.FromString(body)
    if page is None:
        return 200, await project.in_turn(partial(project.deliveries.delivery, crowd))
    found = await project.in_turn(lambda _: project.deliveries.page(crowd, int(page)))
    return (200, found) if found else (404, "no delivery that is ready has this page")


async def serve(
    relay: Relay, host: str, port: int, ready: Callable[[str], None], stopping: asyncio.Event
) -> None:
    """Serves until `stopping` is set. It calls `ready` with its URL once it listens."""
    asyncio.get_running_loop().set_exception_handler(relay.errors.add_from_loop)
    # Windows that began while it was down must be open for the first post.
    await asyncio.gather(*map(relay.tick, relay.find_all()))
    line = Connections(room_for_connections(), relay.overload)
    settings = _TIMEOUT_SECONDS, IDLE_SECONDS, relay.errors.for_aiohttp, line
    async with AsyncExitStack() as listeners:
        url = await open_port(Server(Routes(relay).answer, *settings), host, port, listeners)
        background = asyncio.create_task(relay.run_in_background())
        background.add_done_callback(lambda _: stopping.set())
        ready(url)
        await stopping.wait()
    if not background.cancel():
        background.result()
