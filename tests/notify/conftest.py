import json

import pytest

from hushtally.ingest.report_files import write_batches
from hushtally.privacy.ledger import Ledger
from tests.support.deployment import answers, day, deploy
from tests.support.invoking import invoke

NOTIFY = 'notify = "env:THE_URLS"\n'
SECRET = "s3cret-t0ken"


def url_of(server):
    return f"json://user:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}"


def told(server):
    return [json.loads(each)["message"] for each in server.bodies]


class Deployment:
    """Its budget pays for `windows` days."""

    def __init__(self, folder, top=NOTIFY, windows=100, more=""):
        self.config = deploy(folder, top=top, budget=f"epsilon = {windows / 10}", more=more)
        self.path, self.incoming = folder / "hushtally.toml", folder / "in"
        self.incoming.mkdir()

    def add(self, number, *indexes, metric="crashed"):
        batches = [answers(day(number), each, metric=metric) for each in indexes]
        name = f"{number}-{len(list(self.incoming.iterdir()))}.tfrecord"
        write_batches(str(self.incoming / name), batches)

    def arguments(self, days):
        return "run", self.path, self.incoming, "--to", f"2026-01-{days + 1:02}"

    def run(self, days, *options, exit_code=0):
        return invoke(*self.arguments(days), *options, exit_code=exit_code)

    def released(self):
        with Ledger(self.config) as ledger:
            return len(ledger.current_revisions("crashed"))


@pytest.fixture
def inbox(server, monkeypatch, without_noise):
    """The server to which `notify` leads. With noise, it would get a false alarm now and then."""
    monkeypatch.setenv("THE_URLS", url_of(server))
    return server
