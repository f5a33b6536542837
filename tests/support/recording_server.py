"""An HTTP server on loopback that records what a client posts to it."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass  # a test of a command's output would see it

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        if length > self.server.max_body:
            self.send_error(413)
            return
        self.server.headers.append(str(self.headers))
        self.server.bodies.append(self.rfile.read(length))
        if self.server.status:
            self.send_response(self.server.status)
            self.send_header("Content-Type", "text/html" if self.server.page else "text/plain")
            self.end_headers()
            self.wfile.write(self.server.page)


@contextmanager
def serving(certificate=None):
    """Keeps each body, and answers with `status`, or hangs up if that is None."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.status, server.page, server.max_body = [], 200, b"", 256 << 10
        server.headers = []
        scheme = "https" if certificate else "http"
        server.url = f"{scheme}://127.0.0.1:{server.server_port}/v1/reports"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
