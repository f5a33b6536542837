"""A collector or a relay on loopback that answers as a script says, and records what it is sent."""

import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from .expecting import Json, MismatchError
from .wire import parse_post

_MOST_REQUESTS = 20  # in one step
_TLS_HANDSHAKE = b"\x16"


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: dict[str, str]  # with names in lower case
    body: bytes
    reuses_connection: bool


class Collector:
    """Answers a GET with `ended`, and a POST with the next of `answers`, or else 200.

    It accepts every metric in a check, unless `check` replaces parts of that answer.
    """

    def __init__(self) -> None:
        self.port = 0
        self.ended: Json = {"ended": {}}
        self.check: Json = {}
        self.checks: deque[Request] = deque()
        self.now = 0.0
        self.answers: deque[Json] = deque()
        self.is_holding, self.may_answer = threading.Event(), threading.Event()
        self._requests: deque[Request] = deque()
        self._server = _Server(self)
        self.port = self._server.server_address[1]
        self._is_listening = False
        self.listen()

    def listen(self) -> None:
        self._server.server_activate()
        threading.Thread(target=self._server.serve_forever, args=[0.002], daemon=True).start()
        self._is_listening = True

    def refuse_connections(self) -> None:
        self.close()
        self._server = _Server(self)  # bound, so that no other program takes the port

    def close(self) -> None:
        if self._is_listening:
            self._server.shutdown()
            self._is_listening = False
        self._server.server_close()

    def take_requests(self) -> list[Request]:
        """The requests since the last call."""
        return [self._requests.popleft() for _ in range(len(self._requests))]

    def answer(self, request: Request) -> Json:
        if request.target.endswith("/v1/check"):
            return self._answer_check(request)
        self._requests.append(request)
        if len(self._requests) > _MOST_REQUESTS:
            return {"status": 503}  # a client that counts nothing would otherwise never stop
        if request.method == "GET":
            body = json.dumps({"ended": self.ended.get("ended")})
            return {"body": body, "type": "application/json"} | self.ended
        try:
            answer = self.answers.popleft()
        except IndexError:
            answer = {}
        if request.target.endswith("/v1/envelopes"):
            with suppress(MismatchError):  # the step reports it
                names = [part["metric"] for part in parse_post(request.body)[1]]
                refused = answer.get("refused", {})
                taken = [name for name in names if name not in refused]
                body = json.dumps({"taken": taken, "refused": refused})
                return {"body": body, "type": "application/json"} | answer
        return answer

    def _answer_check(self, request: Request) -> Json:
        self.checks.append(request)
        said: Json = {}
        with suppress(KeyError, TypeError, ValueError):  # the step reports it
            asked = json.loads(request.body)
            said = {
                "server": self.check.get(
                    "server", "relay" if "public_key" in asked else "collector"
                ),
                "time": int(self.now) + self.check.get("skew", 0),
                "metrics": dict.fromkeys(asked["metrics"], "accepted") | self.check.get("says", {}),
            }
        return {"body": json.dumps(said), "type": "application/json"} | self.check


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, collector: Collector) -> None:
        super().__init__(("127.0.0.1", collector.port), _Handler, bind_and_activate=False)
        self.collector = collector
        self.server_bind()


class _Handler(BaseHTTPRequestHandler):
    # It offers to keep the connection and sets a cookie, so that a client could use either.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server
    _has_answered = False

    def handle(self) -> None:
        with suppress(ConnectionError):
            if self.connection.recv(1, socket.MSG_PEEK) == _TLS_HANDSHAKE:
                self.connection.recv(1 << 16)
                self.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")
            else:
                super().handle()

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, self.path, headers, body, self._has_answered)
        answer = self.server.collector.answer(request)
        self._has_answered = True
        if answer.get("stall"):
            self.server.collector.is_holding.set()
            self.server.collector.may_answer.wait()
        if answer.get("hold"):
            self.server.collector.is_holding.set()
            self.rfile.read()  # until the client is gone
        elif answer.get("hang_up"):
            self.connection.shutdown(socket.SHUT_RDWR)
        else:
            self._send(answer)

    do_GET = do_CONNECT = do_POST

    def _send(self, answer: Json) -> None:
        content = answer.get("body", "stored\n").encode()
        headers = {"Content-Type": answer.get("type", "text/plain"), "Set-Cookie": "id=1; Path=/"}
        headers |= {"Content-Length": str(len(content))} | answer.get("headers", {})
        self.send_response_only(answer.get("status", 200))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
