"""Real relays on loopback: one in this process, whose clock a test can move, and one in its own."""

import asyncio
import http.client
import json
import re
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path

from hushtally.relay import routes
from hushtally.relay.folder import add_project
from hushtally.relay.service import Relay
from hushtally.relay.terms import Limits
from hushtally.relay.uptime import Uptime
from hushtally.wire.relay_pb2 import Delivery, TermsAnswer
from tests.support.servers import Process, free_port
from tests.support.waiting import wait_for


class _Running:
    """It has one project, at `url`, with `token`. `start` after `stop` keeps the port."""

    def __init__(self, folder, project="app"):
        self.folder, self.project, self.port = Path(folder), project, free_port()
        self.token = add_project(self.folder, project)
        self.url = f"http://127.0.0.1:{self.port}/{project}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.stop()

    def ask(self, method, path, body=None, headers=None):
        """Returns the status, the body and the headers. A relative path is the project's."""
        path = path if path.startswith("/") else f"/{self.project}/{path}"
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, headers or {})
            answer = connection.getresponse()
            return answer.status, answer.read(), answer.headers

    def as_operator(self, method, path, message, status=200):
        headers = {"Authorization": f"Bearer {self.token}"}
        answer = self.ask(method, path, message.SerializeToString(), headers)
        assert answer[0] == status, answer[:2]
        return answer[1]

    def send_terms(self, terms):
        return TermsAnswer.FromString(self.as_operator("PUT", "v1/terms", terms)).since

    def post(self, post, address=None):
        headers = {"X-Forwarded-For": address} if address else {}
        status, body, _ = self.ask("POST", "v1/envelopes", post.SerializeToString(), headers)
        assert status == 200, body
        return json.loads(body)

    def delivery(self, crowd):
        return Delivery.FromString(self.as_operator("POST", "v1/delivery", crowd))

    def fetch(self, crowd):
        """Waits until it is ready, and returns the Delivery and the bytes of its pages."""
        wait_for(lambda: self.delivery(crowd).state != Delivery.WAITING, "the delivery")
        delivery = self.delivery(crowd)
        pages = range(len(delivery.page_digests))
        return delivery, [self.as_operator("POST", f"v1/delivery/{n}", crowd) for n in pages]


class LocalRelay(_Running):
    """Its clock stays at `now` until `move_to`. With no `now`, it is the real one at first."""

    def __init__(self, folder, now=None, project="app", disk_bytes=10**10):
        super().__init__(folder, project)
        self.now, self._limits = now, Limits(disk_bytes)

    def start(self):
        owner, listening = self, Future()

        class MovedUptime(Uptime):
            def __init__(self, folder):
                saved = folder / "uptime.json"
                past = json.loads(saved.read_text()) if saved.exists() else []
                saved.unlink(missing_ok=True)  # beside the real clock, it would look like a jump
                super().__init__(folder)
                self._spans = [*map(tuple, past), *self._spans]

            def now(self):
                return int(time.time() if owner.now is None else owner.now)

            def beat(self, *, is_failing):
                with owner._beating:  # or a beat that is under way would put off this one's write
                    self._last_beat, self._next_write = time.monotonic(), 0  # load is no outage
                    super().beat(is_failing=is_failing)

        async def main():
            self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
            try:
                ready = listening.set_result
                await routes.serve(self.relay, "127.0.0.1", self.port, ready, self._stopping)
            except Exception as error:
                listening.set_exception(error)

        self._beating = threading.Lock()
        self.relay = Relay(self.folder, self._limits, MovedUptime)
        self._thread = threading.Thread(target=asyncio.run, args=[main()], daemon=True)
        self._thread.start()
        listening.result(120)

    def move_to(self, now):
        """Time passes with the relay up. It returns once the closed crowds' deliveries are ready.

        A window that it jumps into opens late, and so has an outage. One that it jumps over is
        never opened. To avoid both, move to each window's start in turn.
        """
        self.now = now
        self.relay.uptime.beat(is_failing=False)
        for project in self.relay.find_all():
            asyncio.run_coroutine_threadsafe(self.relay.tick(project), self._loop).result(120)
            wait_for(lambda project=project: not project.crowds.closed, "the deliveries")

    def stop(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()
            self.relay.close()


class RelayProcess(_Running):
    """`hushtally relay serve`, on the real clock. Its log is beside its folder."""

    seconds_behind = 0  # from the next `start`

    def start(self):
        clock = f"import time; real = time.time; time.time = lambda: real() - {self.seconds_behind}"
        behind = "-c", f"{clock}; from hushtally.cli import main; main()"
        program = behind if self.seconds_behind else ("-m", "hushtally")
        command = [sys.executable, *program, "relay", "serve", self.folder]
        log = self.folder.parent / f"{self.folder.name}.log"
        before = len(log.read_text()) if log.exists() else 0
        self.process = Process(log.parent, self.folder.name, [*command, "--port", self.port])
        self.process.wait_until(lambda: re.search(r"listening on \S+\n", self.log[before:]))

    @property
    def log(self):
        return self.process.log.read_text()

    def stop(self):
        """With SIGKILL."""
        self.process.kill()
