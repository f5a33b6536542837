"""A relay on loopback that answers as a test tells it to, and a deployment that uses it."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from hushtally.base.times import LATEST, compact_time
from hushtally.config.cover import cover_mean
from hushtally.config.load import load_config
from hushtally.config.model import Relay
from hushtally.pipelines.batch import run
from hushtally.privacy.ledger import Ledger
from hushtally.runners.arguments import split_arguments
from hushtally.runs.prepare import Request
from hushtally.wire.envelopes import ENVELOPES_PER_PAGE, info_of, point_of, seal
from hushtally.wire.relay_pb2 import Cover, Crowd, Delivery, Page, Terms, TermsAnswer
from tests.support.deployment import START, day, no_noise

TOKEN = "token-that-must-stay-secret"
SIGMA, MEAN = 1.0, cover_mean(1.0)
CONFIG = """\
start = {start}
window = "{window}"
lateness = "{lateness}"
{top}
[relays.partner]
url = "{url}"
public_key = "{public_key}"
private_key = "file:{folder}/private.pem"
token = "file:{folder}/token"

[budgets.app]
epsilon = {epsilon}
delta = 1e-6
per = "365d"

[metrics.shell]
mechanism = "randomized_response"
values = ["bash", "zsh", "fish"]
local_epsilon = 8
relay = "partner"
budget = "app"
release_epsilon = 2
{more}
"""
DIRECT = """
[metrics.crashed]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
budget = "app"
release_epsilon = 2
"""


def write_key(path):
    key = ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    return key.public_key()


class Script:
    """A window without an entry in `deliveries` was never opened."""

    def __init__(self):
        self.url, self.since, self.closed_through, self.status = "", START, LATEST, 200
        self.headers, self.stall = {}, lambda: None  # `stall` runs before the body is sent
        self.deliveries, self.pages, self.terms, self.asked = {}, {}, [], []

    def answer(self, path, body):
        route = path.partition("/v1/")[2]
        self.asked.append(route)
        if route == "terms":
            self.terms.append(Terms.FromString(body))
            return TermsAnswer(since=self.since).SerializeToString()
        crowd = Crowd.FromString(body)
        if route != "delivery":
            return self.pages[crowd.window][int(route.partition("/")[2])]
        never = Delivery(state=Delivery.NEVER_OPENED, closed_through=self.closed_through)
        return self.deliveries.get(crowd.window, never).SerializeToString()


@contextmanager
def scripted_relay():
    script = Script()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            given = self.headers["Authorization"]
            status = script.status if given == f"Bearer {TOKEN}" else 401
            answer = script.answer(self.path, body) if status == 200 else given.encode()
            self.send_response(status)
            self.send_header("Location", f"{script.url}/elsewhere")
            self.send_header("Content-Length", str(len(answer)))
            for header in script.headers.items():
                self.send_header(*header)
            self.end_headers()
            script.stall()
            self.wfile.write(answer)

        do_PUT = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        script.url = f"http://127.0.0.1:{server.server_port}/app"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield script
        finally:
            server.shutdown()


class RelayedSite:
    def __init__(self, folder, url, *, token=TOKEN, **parts):
        self.folder, self.path, self.incoming = folder, folder / "hushtally.toml", folder / "in"
        self.incoming.mkdir(parents=True)
        self.key = write_key(folder / "private.pem")
        (folder / "token").write_text(f"{token}\n")
        written = Relay("partner", url, point_of(self.key), "env:A", "env:B").written_key
        self._parts = {"url": url, "public_key": written, "folder": folder, "epsilon": 8}
        self._parts |= {"start": "2026-01-01", "window": "1d", "lateness": "6h"}
        self.configure(**{"top": "", "more": ""} | parts)
        Ledger.create(self.config)

    def configure(self, **parts):
        self._parts |= parts
        self.path.write_text(CONFIG.format(**self._parts))
        self.config = load_config(self.path)
        self.fingerprint = self.config.metrics["shell"].mechanism.fingerprint

    def crowd(self, window):
        return Crowd(
            public_key=point_of(self.key),
            metric="shell",
            fingerprint=self.fingerprint,
            cells=3,
            window=window,
        )

    def sealed(self, window, cells, segment=0):
        info = info_of("shell", self.fingerprint, window)
        return [(seal(cell, self.key, info), segment) for cell in cells]

    def crowded(self, window, cells, segment=0):
        """With a cover that is exactly its mean, so that the right tally is known."""
        return self.sealed(window, [*cells, *MEAN * [0, 1, 2]], segment)

    def offer(self, script, window, envelopes, segments=("",), *, order=sorted, **fields):
        listed, pages = order(envelopes), []
        for first in range(0, len(listed), ENVELOPES_PER_PAGE):
            sealed, rows = zip(*listed[first : first + ENVELOPES_PER_PAGE], strict=True)
            pages.append(Page(envelopes=b"".join(sealed), segments=rows).SerializeToString())
        honest = {
            "state": Delivery.READY,
            "crowd": self.crowd(window),
            "covers": [Cover(segment=each, mean=MEAN, variance=SIGMA**2) for each in segments],
            "page_digests": [hashlib.sha256(each).digest() for each in pages],
        }
        script.deliveries[window], script.pages[window] = Delivery(**honest | fields), pages

    def run(self, days, *flags, **request):
        request = Request(**{"inputs": [], "until": day(days)} | request)
        return run(self.config, request, split_arguments(flags)[1], no_noise)

    def charged(self):
        with Ledger(self.config) as ledger:
            return [(n, each.window) for n in self.config.metrics for each in ledger.history(n)]

    def release(self, window, revision=0):
        with Ledger(self.config) as ledger:
            return ledger.release(("shell", window, revision))

    def result(self, window):
        path = Path(self.config.output, "shell", f"{compact_time(window)}.json")
        return json.loads(path.read_text())

    def kept(self):
        return sorted(Path(self.config.state).glob("deliveries/*"))
