"""A slip in a new metric's start, made and corrected under a running `up`."""

import time
from urllib.parse import urlsplit

import pytest

from hushtally import storage
from hushtally.base.times import DAY, compact_time, format_time
from tests.support.deployment import answers
from tests.support.running import METRIC, Site
from tests.support.waiting import wait_for


@pytest.mark.slow
@pytest.mark.parametrize("slip", [-365 * DAY, 365 * DAY], ids=["last year", "next year"])
def test_collecting_and_releasing_go_on_and_the_start_can_be_corrected(tmp_path, slip):
    with Site(tmp_path, window="3s", lateness="1s") as site:
        command = site.launch("up", "--port", 0)
        site.port = urlsplit(command.wait_to_say(r"Devices post to (\S+)\n")[1]).port
        first = site.path.read_text()

        def add_metric(start):
            text = first + METRIC.format(name="added") + f"start = {format_time(start)}\n"
            storage.write(str(site.path), text.encode())

        def next_window():
            return site.config.metrics["crashed"].windows.first_from(int(time.time()) + 1)

        def await_release(metric, window):
            path = tmp_path / "releases" / metric / f"{compact_time(window)}.json"
            wait_for(lambda: path.exists() or command.child.poll() is not None, path.name)
            assert path.exists(), command.log

        add_metric(site.start + slip)
        await_release("crashed", next_window())
        assert site.post(answers(int(time.time()), 1)) == 200
        assert not (tmp_path / "releases/added").exists()

        add_metric(start := next_window())
        await_release("added", start)
        assert min((tmp_path / "releases/added").iterdir()).stem == compact_time(start)
        command.stop()
