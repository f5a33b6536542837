"""Each finding reaches each URL once, whatever fails."""

import logging
import threading
from contextlib import closing

import pytest

from hushtally.database.connection import Database
from hushtally.database.notifications import turn_to_send
from hushtally.notify import notifier, recipients
from hushtally.pipelines import batch
from hushtally.runs.prepare import Request
from tests.notify.conftest import NOTIFY, SECRET, Deployment, told, url_of
from tests.support.deployment import day, write_config
from tests.support.invoking import invoke
from tests.support.recording_server import Handler, serving
from tests.support.running import Command, Site
from tests.support.waiting import wait_for


def withholding(folder, top=NOTIFY):
    """Only the first of its days fits the budget."""
    site = Deployment(folder, top, windows=1)
    for number in range(3):
        site.add(number, 0, 1)
    return site


def hold_answers(server):
    """The server takes each message, and answers once the returned event is set."""
    let_go = threading.Event()

    class Slow(Handler):
        def send_response(self, *arguments):
            let_go.wait(120)
            super().send_response(*arguments)

    server.RequestHandlerClass = Slow
    return let_go


def test_the_test_message(tmp_path, inbox, monkeypatch):
    assert "sets no `notify`" in invoke("notify", write_config(tmp_path), exit_code=2).stderr
    path = write_config(tmp_path, top=NOTIFY)
    assert "URL 1 of `notify`" in invoke("notify", path).stderr
    monkeypatch.setenv("THE_URLS", f"# the team\r\nnonsense://{SECRET}, {url_of(inbox)}\r\n")
    output = invoke("notify", path, exit_code=1).output
    assert "URL 1 of `notify` is not a URL" in output
    assert SECRET not in output
    assert [each[:15] for each in told(inbox)] == ["This is a test."] * 2
    write_config(tmp_path, top=f'notify = "{url_of(inbox)}"')
    output = invoke("notify", path, exit_code=2).output
    assert "must say where to find the secret" in output
    assert SECRET not in output


def test_only_the_url_that_failed_is_tried_again(tmp_path, inbox, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG - 1)
    site = withholding(tmp_path)
    with serving() as other, serving() as late:
        monkeypatch.setenv("THE_URLS", f"{url_of(inbox)} {url_of(other)}")
        other.status = 500
        output = site.run(2, exit_code=3).output
        assert "tried again later: URL 2 of `notify`" in caplog.text
        [sentence] = told(inbox)
        assert "no result for the window from 2026-01-02" in sentence
        assert "needs epsilon 0.1, and the privacy budget app has 0 left" in sentence
        site.run(2)
        other.status, other.bodies = 200, []
        monkeypatch.setenv("THE_URLS", "\n".join(map(url_of, (late, other, inbox))))
        site.run(3, exit_code=3)  # the same stretch of withheld windows
        assert (told(inbox), told(other), told(late)) == ([sentence], [sentence], [])
    assert SECRET not in output + caplog.text
    assert not [e for e in tmp_path.rglob("*") if e.is_file() and SECRET.encode() in e.read_bytes()]


def test_a_missing_secret_stops_no_release_and_loses_no_finding(
    tmp_path, server, monkeypatch, without_noise
):
    site = withholding(tmp_path)
    site.run(2, exit_code=3)
    assert site.released() == 1
    monkeypatch.setenv("THE_URLS", url_of(server))
    site.run(2, "--dry-run")
    assert told(server) == []
    server.status = 500
    invoke("notify", site.path, "--findings", exit_code=1)
    server.status, server.bodies = 200, []
    invoke("notify", site.path, "--findings")
    assert ["withheld" in each for each in told(server)] == [True, False]  # and the stall since


def test_an_old_ledgers_history_is_not_sent(tmp_path, inbox):
    site = withholding(tmp_path, top="")
    site.run(2, exit_code=3)
    site.path.write_text(NOTIFY + site.path.read_text())
    site.run(2)
    assert told(inbox) == []
    site.run(3, exit_code=3)
    assert ["from 2026-01-03" in each for each in told(inbox)] == [True]


def test_a_service_that_hangs_is_left_behind(tmp_path, inbox, monkeypatch, caplog):
    monkeypatch.setattr(recipients, "WAIT_SECONDS", 4)  # sending must begin in the first half
    monkeypatch.setenv("THE_URLS", f"{url_of(inbox)}?rto=600")
    site, let_go = withholding(tmp_path), hold_answers(inbox)
    try:
        site.run(2, exit_code=3)
        assert site.released() == 1
        assert "URL 1 of `notify` gave no answer" in caplog.text
    finally:
        let_go.set()


def test_a_streams_launcher_tells_what_its_workers_release(tmp_path, inbox, monkeypatch):
    monkeypatch.setattr(notifier, "_LOOK_SECONDS", 0.05)
    site = withholding(tmp_path)
    with notifier.Notifier(site.config, polls=True):
        batch.run(site.config, Request(inputs=[str(site.incoming)], until=day(2)))
        wait_for(lambda: inbox.bodies)
    assert ["withheld" in each for each in told(inbox)] == [True]


def check_turns(site, inbox, monkeypatch):
    with closing(Database(site.config)) as database, turn_to_send(database) as is_ours:
        assert is_ours
        with monkeypatch.context() as patch:
            patch.setattr(recipients, "WAIT_SECONDS", 0.5)
            site.run(2, exit_code=3)
        assert (site.released(), told(inbox)) == (1, [])
    for _ in range(2):
        site.run(2)
        assert len(told(inbox)) == 1


def test_one_process_sends_at_a_time(tmp_path, inbox, monkeypatch):
    check_turns(withholding(tmp_path), inbox, monkeypatch)


@pytest.mark.engines
def test_with_postgresql(tmp_path, inbox, monkeypatch, ledger_lines):
    check_turns(withholding(tmp_path, NOTIFY + ledger_lines), inbox, monkeypatch)


@pytest.mark.slow
def test_a_kill_before_the_answer_repeats_one_message_and_rivals_send_it_once(
    tmp_path, inbox, monkeypatch
):
    monkeypatch.setenv("THE_URLS", f"{url_of(inbox)}?rto=600")
    site, let_go = withholding(tmp_path), hold_answers(inbox)
    command = Command(tmp_path, "--verbose", *site.arguments(2))
    try:
        wait_for(lambda: inbox.bodies)
    finally:
        command.kill()
        let_go.set()
    rivals = [Command(tmp_path, "notify", site.path, "--findings") for _ in range(2)]
    assert [each.child.wait(180) for each in rivals] == [0, 0]
    site.run(2)
    first, again, stall = told(inbox)  # unlike the run, `--findings` expects every closed window
    assert (first, "stalled" in stall) == (again, True)
    assert SECRET not in command.log


@pytest.mark.slow
def test_up_retries_and_says_nothing_twice_after_a_restart(tmp_path, inbox):
    with Site(tmp_path, window="2s", lateness="1s", top=NOTIFY) as site:
        site.path.write_text(site.path.read_text().replace("1_000_000_000", "1"))
        options = "--port", 0, "--to", site.incoming
        inbox.status = 500
        command = site.launch("up", *options)
        command.wait_to_say("tried again later")
        inbox.status = 200
        command.wait_to_say("stream: told URL 1 of `notify`: crashed has no result")
        command.stop()
        inbox.bodies.clear()
        command = site.launch("up", *options)
        command.wait_to_say("stream: (withheld|nothing is due)")
        command.stop()
        assert [each for each in told(inbox) if "withheld" in each] == []
