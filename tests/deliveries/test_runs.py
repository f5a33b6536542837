"""A window is released only with its whole delivery, and a relay stops only its own metrics."""

import base64
import bz2
import shutil
import socket
import time
from contextlib import suppress
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.portability.api import beam_runner_api_pb2

from hushtally.base.times import DAY, LATEST, format_time
from hushtally.deliveries.fetching import contact_relays
from hushtally.errors import ConfigError, HushtallyError, InputError, RelayError, UsageError
from hushtally.ingest.report_files import write_batches
from hushtally.pipelines import batch
from hushtally.pipelines.stream import _left_to_runs
from hushtally.privacy.ledger import Ledger
from hushtally.runs.prepare import Request, plan_run
from hushtally.transforms import (
    LaplaceRelease,
    ParseReports,
    ReadBatches,
    Tally,
    TallyReports,
    new_pipeline,
    run_to_end,
)
from hushtally.wire.delivery_files import write_delivery
from hushtally.wire.relay_pb2 import Cover, Delivery
from tests.support.deployment import START, answers, day
from tests.support.invoking import invoke
from tests.support.scripted_relay import DIRECT, MEAN, TOKEN, RelayedSite, write_key

EARLIER = """
[[metrics.shell.earlier]]
mechanism = "randomized_response"
values = ["bash", "zsh"]
local_epsilon = 2
relay = ""
"""


def deliver(site, *days, metric="crashed"):
    batches = [answers(day(each), 0, 1, 1, metric=metric) for each in days]
    write_batches(str(site.incoming / "reports.tfrecord"), batches)
    return [str(site.incoming)]


@pytest.mark.slow
def test_a_kept_delivery_needs_no_relay_and_goes_with_retention(site, script):
    site.offer(script, START, site.crowded(START, [0, 0, 2]), outage_seconds=61)
    assert "about 3" in site.run(2, dry_run=True).preview
    assert script.terms == site.kept() == site.charged() == []

    site.run(2)
    first, unopened = site.release(START), site.release(day(1))
    assert (first.cells.tolist(), first.outage_seconds) == ([[2, 0, 1]], 120)
    assert (unopened.cells.tolist(), unopened.outage_seconds) == ([[0, 0, 0]], DAY)
    [kept] = site.kept()
    assert kept.stat().st_mode & 0o077 == kept.parent.stat().st_mode & 0o077 == 0

    script.status, whole = 503, kept.read_bytes()
    for damaged in (whole[:-1], whole + b"x", whole[:-1] + b"x", whole[:70] + whole[71:]):
        kept.write_bytes(damaged)
        with pytest.raises(RelayError, match="is damaged"):
            site.run(1, since=START, revision=1)
    kept.write_bytes(whole)
    site.run(1, since=START, revision=1, detach=True)
    assert site.release(START, 1).cells.tolist() == [[2, 0, 1]]

    site.configure(top='retention = "30d"')
    invoke("prune", site.path)
    assert site.kept() == []


def test_files_in_the_input_take_the_place_of_the_relay(site, script):
    def write(name, crowd):
        with (site.incoming / name).open("wb") as file:
            write_delivery(file, crowd, [Cover(mean=MEAN, variance=1)], site.crowded(START, [1]))

    script.status, foreign = 503, site.crowd(START)
    foreign.fingerprint += 1
    write("a.delivery", site.crowd(START))
    for crowd, message in ((site.crowd(START), "different deliveries"), (foreign, "another key")):
        write("b.delivery", crowd)
        with pytest.raises(RelayError, match=message):
            site.run(1, inputs=[str(site.incoming)])
    shutil.copy(site.incoming / "a.delivery", site.incoming / "b.delivery")
    site.run(1, inputs=[str(site.incoming)])
    assert site.release(START).cells.tolist() == [[0, 1, 0]]


def test_a_run_just_after_the_close_waits_for_the_delivery(tmp_path, script, monkeypatch):
    window = int(time.time()) // 60 * 60 - 60
    site = RelayedSite(tmp_path, script.url, start=format_time(window), window="1m", lateness="0s")
    site.offer(script, window, site.crowded(window, [1]))
    answers_left = [script.deliveries.pop(window), Delivery(), Delivery()]
    monkeypatch.setattr(script, "deliveries", type("", (), {"get": lambda *_: answers_left.pop()}))
    site.run(0, until=window + 60)
    assert site.release(window).cells.tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("loss", ["deleted", "forgotten", "not the same relay"])
def test_a_lost_delivery_is_missing_input(site, script, loss):
    invoke("init", site.path)
    if loss == "deleted":
        script.deliveries[START] = Delivery(state=Delivery.DELETED, closed_through=LATEST)
    elif loss == "forgotten":
        script.since = START + 3600
        site.offer(script, START, site.crowded(START, [1]))
    else:
        script.since = START - DAY
    with pytest.raises(RelayError, match=f"{loss}.*--skip-missing"):
        site.run(2)
    assert site.charged() == site.kept() == []
    site.run(1, skip_missing=True)
    assert site.release(START).outage_seconds == (3600 if loss == "forgotten" else DAY)


@pytest.mark.parametrize("fault", ["never ready", "damaged", "gone"])
def test_a_delivery_that_never_comes_can_be_given_up(site, script, fault, caplog):
    site.offer(script, START, site.crowded(START, [1]), page_digests=[bytes(32)])
    if fault == "never ready":
        script.deliveries[START] = Delivery()
    script.status = 404 if fault == "gone" else 200
    for too_little in ({"skip_missing": True}, {"since": START}):
        with suppress(RelayError):
            site.run(1, **too_little)
    assert site.charged() == []
    assert "--from and --skip-missing" in caplog.text
    site.run(1, since=START, skip_missing=True)
    assert site.release(START).outage_seconds == DAY
    with suppress(RelayError):
        site.run(1, since=START, skip_missing=True, revision=1)
    assert site.charged() == [("shell", START)]


def test_giving_up_one_delivery_spares_the_next(site, script):
    site.offer(script, START, site.crowded(START, [1]), crowd=None)
    site.offer(script, day(1), site.crowded(day(1), [2]))
    site.run(2, since=START, skip_missing=True)
    assert site.release(day(1)).cells.tolist() == [[0, 0, 1]]


def test_a_recent_delivery_is_never_given_up(tmp_path, script):
    window = (int(time.time()) // DAY - 3) * DAY
    site, script.status = RelayedSite(tmp_path, script.url, start=format_time(window)), 503
    with pytest.raises(RelayError, match="503"):
        site.run(0, since=window, until=window + DAY, skip_missing=True)
    assert site.charged() == []


def test_a_wrong_key_is_found_before_any_fetch_and_on_workers(site, script):
    site.offer(script, START, site.crowded(START, [1]))
    with Ledger(site.config) as ledger:
        plan = plan_run(ledger, Request(inputs=[], until=day(1)), contact_relays(ledger))
    pipeline = new_pipeline()
    batch.build(pipeline, plan, lambda _: None, None)
    graph = pipeline.to_runner_api()
    specs = [each.spec for each in graph.components.transforms.values()]
    pickles = [
        beam_runner_api_pb2.ParDoPayload.FromString(each.payload).do_fn.payload
        for each in specs
        if each.urn == "beam:transform:pardo:v1"
    ]
    plain = graph.SerializeToString() + b"".join(map(_unpacked, pickles))
    assert b"private.pem" in plain
    assert TOKEN.encode() not in plain
    assert (site.folder / "private.pem").read_bytes().splitlines()[1] not in plain

    write_key(site.folder / "private.pem")
    with pytest.raises(ConfigError, match="does not belong"):
        run_to_end(pipeline)
    site.kept()[0].unlink()
    script.asked.clear()
    with pytest.raises(RelayError, match="does not belong"):
        site.run(1)
    assert "does not belong" in invoke("init", site.path, exit_code=2).output
    assert (script.asked, site.charged()) == (["terms"], [])


def _unpacked(payload):
    """Beam compresses its pickles."""
    return bz2.decompress(base64.b64decode(payload))


@pytest.mark.parametrize(("epsilon", "released"), [(8, 2), (3, 0)])
def test_a_relay_that_is_down_stops_the_rest_only_for_want_of_budget(tmp_path, epsilon, released):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}/app"
        site = RelayedSite(tmp_path, url, more=DIRECT, epsilon=epsilon)
        with pytest.raises(RelayError, match=r"no whole answer.*Nothing more of shell"):
            site.run(2, inputs=deliver(site, 0, 1))
    assert site.charged() == [("crashed", day(each)) for each in range(released)]


def test_a_broker_leaves_relayed_metrics_to_a_run_that_touches_no_other(tmp_path, script, caplog):
    site = RelayedSite(tmp_path, script.url, more=DIRECT, top='complete_through = "absent"')
    with Ledger(site.config) as ledger:
        left = _left_to_runs(ledger, dict.fromkeys(site.config.metrics, START), str(site.path))
    assert (left, len(script.terms)) == (["shell"], 1)
    with pytest.raises(UsageError, match="for crashed;"):
        site.run(1)
    _, *command = caplog.text.split("`")[1].replace("now", "2026-01-02").split()
    invoke(*command, "--allow-empty")
    assert site.charged() == [("shell", START)]


def test_a_window_with_both_kinds_waits_for_both(tmp_path, script):
    site = RelayedSite(tmp_path, script.url, more=EARLIER, top='complete_through = "through"')
    (tmp_path / "through").write_text("2026-01-02")
    inputs = deliver(site, 0, metric="shell")
    site.offer(script, START, site.crowded(START, [2]))
    site.run(1, inputs=inputs)
    with pytest.raises(RelayError, match="needs INPUT too"):
        site.run(1, relayed_only=True)
    (tmp_path / "through").write_text("2026-01-03")
    ready, script.deliveries[START] = script.deliveries[START], Delivery()
    site.run(1, inputs=inputs)
    assert site.charged() == []
    script.deliveries[START] = ready
    site.run(1, inputs=inputs)
    assert site.release(START).cells.tolist() == [[0, 0, 1, 1, 2]]


def test_a_generation_has_no_outage_before_its_first_terms(tmp_path, script, monkeypatch):
    site = RelayedSite(tmp_path, script.url, more=EARLIER)
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: day(1) + 3600)
        invoke("init", site.path)
    site.offer(script, day(1), site.crowded(day(1), [2]), outage_seconds=3600 + 120)
    site.run(3, inputs=deliver(site, 0, 1, 2, metric="shell"))
    assert [site.release(day(each)).outage_seconds for each in range(3)] == [0, 120, DAY]


def test_a_clock_far_ahead_ends_no_generation(tmp_path, script, monkeypatch):
    later = int(time.time()) + 400 * DAY
    site = RelayedSite(tmp_path, script.url, more=f"end = {format_time(later - 100 * DAY)}\n")
    monkeypatch.setattr(time, "time", lambda: later)
    invoke("init", site.path)
    with pytest.raises(InputError, match="clock may be wrong"):
        site.run(0, until=later)
    invoke("resume", site.path, "--today", format_time(later)[:10])
    invoke("init", site.path)
    assert [(len(e.generations), len(e.ended)) for e in script.terms] == [(1, 0), (1, 0), (0, 1)]


def test_terms_cover_open_windows_and_say_what_has_ended(tmp_path, script):
    ended = EARLIER.replace('""', '"partner"') + "end = 2026-01-03\n"
    site = RelayedSite(tmp_path, script.url, more=f'segments = ["a", "b"]\n{ended}{DIRECT}')
    invoke("init", site.path)
    site.configure(more=f'segments = ["a", "c"]\n{ended}', top="max_reports_per_address = 50")
    site.path.write_text(
        site.path.read_text().replace("release_epsilon = 2", "release_epsilon = 3")
    )
    invoke("init", site.path)
    [first], [second] = (each.generations for each in script.terms)
    assert (first.fingerprint, first.cells, first.devices_per_address) == (site.fingerprint, 3, 20)
    assert (first.start, first.window, first.lateness) == (START, DAY, 6 * 3600)
    assert (second.sigma, second.devices_per_address) == (first.sigma, 50)
    assert sorted(second.segments) == ["a", "b", "c"]
    [over] = script.terms[1].ended
    assert over.fingerprint == site.config.metrics["shell"].earlier[0].mechanism.fingerprint


def test_a_pipeline_of_ones_own_cannot_release_a_relayed_generation(site):
    config, inputs = site.config, deliver(site, 0)
    reports = new_pipeline() | ReadBatches(inputs) | ParseReports(config)
    with pytest.raises(InputError, match="has a relayed generation"):
        reports | TallyReports(config, until="2026-01-02", allow_empty=True)
    pipeline = new_pipeline()
    _ = (
        pipeline
        | beam.Create([Tally("shell", START, np.zeros((1, 3), int))])
        | LaplaceRelease(config)
    )
    with pytest.raises(HushtallyError, match="has a relayed generation"):
        run_to_end(pipeline)
    assert site.charged() == []
    assert not Path(config.output).exists()
