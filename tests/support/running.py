"""Real collectors and streams, each in a process of its own."""

import http.client
import re
import secrets
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

from hushtally.base.times import format_time, parse_time
from hushtally.config.load import load_config
from hushtally.ingest.report_files import read_batches
from hushtally.privacy.ledger import Ledger
from hushtally.wire import ReportBatch
from tests.support.waiting import wait_for

# The release's noise is so small that tallies stay exact.
_CONFIG = """\
start = {start}
window = "{window}"
lateness = "{lateness}"
{top}
[budgets.app]
epsilon = 1_000_000_000
"""
METRIC = """
[metrics.{name}]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
budget = "app"
release_epsilon = 1_000_000
max_reports_per_client = 1000
"""


def with_few_files(hard):
    """A `program` that starts under a soft limit of 1,024 open files."""
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (1024, {hard}))"
    return "-c", f"{limit}; from hushtally.cli import main; main()"


class Command:
    def __init__(self, folder, *arguments, program=("-m", "hushtally")):
        self._log = folder / f"{secrets.token_hex(4)}.log"
        with self._log.open("w") as log:
            command = [sys.executable, *program, *map(str, arguments)]
            self.child = subprocess.Popen(command, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def wait_to_say(self, pattern):
        wait_for(lambda: self.child.poll() is not None or re.search(pattern, self.log))
        match = re.search(pattern, self.log)
        assert match, self.log
        return match

    def kill(self):
        self.child.kill()
        self.child.wait()

    def stop(self):
        self.child.terminate()
        assert self.child.wait(60) == 0, self.log


class Site(ExitStack):
    """A deployment whose first window begins now. Its processes end with it."""

    def __init__(self, folder, window="1d", lateness="6h", top=""):
        super().__init__()
        self.folder, self.incoming, self.start = folder, folder / "in", int(time.time())
        self.path, self.port = folder / "hushtally.toml", 0
        head = _CONFIG.format(
            start=format_time(self.start), window=window, lateness=lateness, top=top
        )
        self.path.write_text(head + METRIC.format(name="crashed"))
        self.config = load_config(self.path)
        Ledger.create(self.config)

    def launch(self, verb, *arguments):
        command = Command(self.folder, verb, self.path, *arguments)
        self.callback(command.kill)
        return command

    def collect(self, *options, to=None):
        """After a restart it listens on the same port."""
        command = self.launch("collect", "--to", to or self.incoming, "--port", self.port, *options)
        self.url = command.wait_to_say(r"listening on (\S+)\n")[1]
        self.port = urlsplit(self.url).port
        return command

    def ask(self, method, path, body=None, headers=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, headers or {})
            answer = connection.getresponse()
            return answer.status, answer.read().decode().strip()

    def post(self, body, headers=None):
        return self.ask("POST", "/v1/reports", body, headers)[0]

    def complete_through(self):
        return parse_time((self.incoming / "COMPLETE").read_text().strip())

    def batches(self):
        return batches_in(self.incoming)

    def reports(self):
        return [report for batch in self.batches() for report in batch.reports]


def batches_in(folder):
    files = sorted(folder.glob("*.tfrecord"))
    return [ReportBatch.FromString(each) for file in files for each in read_batches(str(file))]
