"""What every request passes through: the checks of access, safe headers and errors as JSON."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from hushtally.base.json_text import to_json
from hushtally.errors import HushtallyError
from hushtally.serve.access import Access, gives_password
from hushtally.serve.answers import JSON, Problem, RefusalError
from hushtally.serve.watching import State, Watcher
from hushtally.serve.workers import BUG, refusal_for

STATE = web.RequestKey("state", State)
IS_READER = web.RequestKey("is_reader", bool)
_SAFE_HEADERS = {
    # The page carries a stricter policy of its own, with the hashes of its scripts.
    "Content-Security-Policy": "frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Server": "hushtally",
    "X-Content-Type-Options": "nosniff",
}
_EXPLANATIONS = {
    404: "there is nothing at this address; /openapi.json lists what there is",
    405: "this server only reads; use GET or HEAD",
}
_ERROR_HEADERS = {
    401: {"WWW-Authenticate": 'Basic realm="hushtally", charset="UTF-8"'},
    405: {"Allow": "GET, HEAD"},
    503: {"Retry-After": "5"},
}
_log = logging.getLogger(__name__)


def guard(access: Access, watcher: Watcher) -> Middleware:
    last_logged = ""

    def admit(request: web.Request) -> None:
        password = watcher.password
        if not access.allows_host(request.host, password is not None):
            raise RefusalError(
                403, "this host name is not allowed; start `serve` with --allow-host NAME"
            )
        header = request.headers.get("Authorization", "")
        request[IS_READER] = password is None or gives_password(header, password)
        if not request[IS_READER] and request.path != "/health":
            raise RefusalError(401, "give the password of `serve_password`, with any user name")

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        nonlocal last_logged
        try:
            try:
                request[STATE] = await watcher.state()  # an edit may have set a password
            finally:
                admit(request)
            return await handler(request)
        except RefusalError as error:
            return _error(error.status, error.message)
        except web.HTTPException as error:
            return _error(error.status, _EXPLANATIONS.get(error.status, error.reason))
        except HushtallyError as error:
            refusal = refusal_for(error)
            if refusal.status >= 500 and str(error) != last_logged:
                last_logged = str(error)
                _log.error("cannot answer: %s", error)
            return _error(refusal.status, refusal.message)
        except Exception:
            _log.exception("a request failed")
            return _error(500, BUG)

    return guarded


async def add_safe_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SAFE_HEADERS)


def _error(status: int, message: str) -> web.Response:
    headers = {"Cache-Control": "no-store", **_ERROR_HEADERS.get(status, {})}
    body = to_json(Problem(message))
    return web.Response(status=status, body=body, content_type=JSON, headers=headers)
