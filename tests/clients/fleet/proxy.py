"""Proxies in front of real servers, which record what passes and can lose an answer."""

import threading
from collections import Counter, defaultdict
from contextlib import suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_BAD_GATEWAY = 502, b"the server is down", {}


class _Proxy(ThreadingHTTPServer):
    """Its `answer` gives the status, the body and the headers, or None to hang up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class CollectorProxy(_Proxy):
    """Tells devices apart by their paths."""

    def __init__(self, site):
        super().__init__()
        self.site = site
        self.posts = defaultdict(list)  # by device, each body with the status that it got
        self.questions = Counter()  # the statuses of /v1/ended
        self.before_answering = {}  # by device, what to do once, after the collector has a batch

    def url(self, device):
        return f"{self.origin}/{device}/v1/reports"

    def answer(self, method, path, body, _):
        _, device, route = path.split("/", 2)
        try:
            status, text = self.site.ask(method, f"/{route}", body)
        except (OSError, HTTPException):
            status, text = 502, "the collector is down"
        if method == "GET":
            self.questions[status] += 1
        else:
            self.posts[int(device)].append((body, status))
            if action := self.before_answering.pop(int(device), None):
                action()
                return None
        return status, text.encode(), {}


class RelayProxy(_Proxy):
    def __init__(self, relay):
        super().__init__()
        self.relay, self.url = relay, f"{self.origin}/{relay.project}"
        self.answers = defaultdict(list)  # by route and body, what the relay said with 200
        self.loses = lambda route: False  # it is asked once the relay has answered

    def answer(self, method, path, body, headers):
        route = path.partition("/v1/")[2]
        try:
            status, text, answered = self.relay.ask(method, path, body, headers)
        except (OSError, HTTPException):
            return _BAD_GATEWAY
        if status == 200:
            self.answers[route, body].append(text)
        return _BAD_GATEWAY if self.loses(route) else (status, text, answered)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if answer := self.server.answer(self.command, self.path, body, dict(self.headers)):
            status, text, headers = answer
            self.send_response_only(status)
            for name, value in {
                **headers,
                "Content-Length": len(text),
                "Connection": "close",
            }.items():
                self.send_header(name, value)
            with suppress(ConnectionError):  # whoever asked may have been killed
                self.end_headers()
                self.wfile.write(text)

    do_GET = do_PUT = do_POST
