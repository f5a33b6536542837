"""The example apps, with the starter configuration and every setting at its default."""

import json
import time
from contextlib import closing

import pytest

from clients.conformance.runner.driver import Drivers
from hushtally.base.times import DAY, format_time
from hushtally.cli import starter
from tests.clients.languages import built_driver
from tests.support.example_apps import EXAMPLES, run_example, silent_network, write_starter
from tests.support.running import Command, batches_in
from tests.support.waiting import wait_for

pytestmark = pytest.mark.parametrize(
    "language",
    [
        pytest.param(each, marks=[] if each == "python" else pytest.mark.clients)
        for each in EXAMPLES
    ],
)


@pytest.mark.parametrize("connects", [False, True], ids=["packets dropped", "no answer"])
def test_a_silent_network_changes_nothing_that_the_user_sees(tmp_path, language, connects):
    write_starter(tmp_path)
    with silent_network(connects=connects) as url:
        without = run_example(language, tmp_path, url, "off", DO_NOT_TRACK="1")
        assert run_example(language, tmp_path, url, "on") == without
    code, output, errors = without
    assert (code, output.count(b"\n"), errors) == (0, 1, b"")
    assert not (tmp_path / "off").exists()
    assert (tmp_path / "on/hushtally-enabled").exists()


def test_a_short_command_reports_a_setting_at_once_and_events_after_a_period(tmp_path, language):
    config, incoming = tmp_path / "hushtally.toml", tmp_path / "incoming"
    start = int(time.time()) - 7 * DAY - 3600  # so no window ends in the test
    starter.write_starter(str(config), format_time(start))
    write_starter(tmp_path)
    collector = Command(tmp_path, "collect", config, "--to", incoming, "--port", 0)
    try:
        url = collector.wait_to_say(r"listening on (\S+)\n")[1]
        with closing(Drivers([built_driver(language)])) as drivers:
            last_week = drivers.get()
            last_week.ask("manifest", text=(tmp_path / "manifest.json").read_text())
            last_week.ask("clock", now=start)
            last_week.ask("open", url=url, folder=str(tmp_path / "old"), separate_metrics=False)
            last_week.ask("enable")
            last_week.ask("flush")
        for device in ("new", "old"):
            run_until_delivered(language, tmp_path, url, device, start + 7 * DAY)
        collector.stop()
    finally:
        collector.kill()
    batches = {batch.id: batch for batch in batches_in(incoming)}.values()
    sent = [report for batch in batches for report in batch.reports]
    assert [each.metric for each in sent if each.time == start] == ["shell"]
    assert sorted((each.metric, each.segment) for each in sent if each.time > start) == [
        ("crashed", "1.5"),
        ("features", ""),
        ("shell", ""),
        ("shell", ""),
        ("startup_ms", ""),
    ]
    assert not list(tmp_path.glob("rejected/**/*.json"))


def run_until_delivered(language, site, url, device, window):
    def has_delivered():  # on a busy machine, an exit may cut a flush short
        assert run_example(language, site, url, device)[0] == 0
        state = json.loads((site / device / "hushtally-state.json").read_text())
        used = [name for name, spans in state["used"].items() if [window, window] in spans]
        return len(used) == 4 and not state["queue"]

    wait_for(has_delivered)
    assert has_delivered()


def test_a_refusal_is_kept_at_the_next_start(tmp_path, language):
    write_starter(tmp_path)
    (refusal := tmp_path / "device/hushtally-declined").parent.mkdir()
    refusal.touch()
    with silent_network(connects=True) as url:
        assert run_example(language, tmp_path, url, "device")[0] == 0
    assert list(refusal.parent.iterdir()) == [refusal]
