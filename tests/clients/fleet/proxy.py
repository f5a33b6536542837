"""A proxy in front of the real collector, which tells devices apart by their paths."""

import threading
from collections import Counter, defaultdict
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Proxy(ThreadingHTTPServer):
    """Answers 502 while the collector is down."""

    def __init__(self, site):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.site = site
        self.posts = defaultdict(list)  # by device, each body with the status that it got
        self.questions = Counter()  # the statuses of /v1/ended
        self.before_answering = {}  # by device, what to do once, after the collector has a batch
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, device):
        return f"http://127.0.0.1:{self.server_port}/{device}/v1/reports"

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy, (_, device, route) = self.server, self.path.split("/", 2)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, text = proxy.site.ask(self.command, f"/{route}", body)
        except (OSError, HTTPException):
            status, text = 502, "the collector is down"
        if self.command == "GET":
            proxy.questions[status] += 1
        else:
            proxy.posts[int(device)].append((body, status))
            if action := proxy.before_answering.pop(int(device), None):
                action()
                return
        self.send_response_only(status)
        self.send_header("Content-Length", len(text.encode()))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST
