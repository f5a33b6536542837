"""A real collector, stream and server under a clock that stays wrong for an hour."""

import random
import time

import pytest

from hushtally.base.times import format_time
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from tests.failures.faults import HELD, Deployment
from tests.failures.test_random_faults import CONFIG
from tests.serve.serving import serving
from tests.support.invoking import invoke
from tests.support.waiting import wait_for

EARLY = "--revision 1"


@pytest.mark.slow
def test_a_jump_holds_over_a_restart_and_a_wrong_resume_is_loud(tmp_path):
    path = tmp_path / "hushtally.toml"
    path.write_text(f"start = {format_time(time.time())}{CONFIG}".replace('"2s"', '"10m"'))
    Ledger.create(config := load_config(path))
    site = Deployment(path, random.Random(0))
    programs = site.collector, site.stream

    def released():
        with Ledger(config) as ledger:
            return len(ledger.current_revisions("crashed"))

    def wait_until_all_say(text):
        wait_for(lambda: site.start_what_died() or all(each.has_said(text) for each in programs))

    try:
        wait_for(lambda: site.start_what_died() or site.is_running)
        for each in programs:
            each.shift_clock(3600)
        wait_until_all_say(HELD)
        for each in programs:
            each.kill()
        wait_until_all_say(HELD)
        assert released() == 0

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "time", lambda true=time.time: true() + 3600)
            invoke("resume", path, "--today", format_time(time.time()))
        wait_for(lambda: released() >= 5, "the releases")

        for each in programs:
            each.shift_clock(0)
        wait_for(lambda: site.stream.has_said(EARLY), "the error")
        with serving(path) as served:
            health = served.ask("/health")
        assert (health.status, EARLY in health.body.decode()) == (503, True)
    finally:
        for each in programs:
            each.kill()
