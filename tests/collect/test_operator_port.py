import asyncio
import http.client
import json
import re
import socket
from collections import Counter
from contextlib import closing
from urllib.parse import urlsplit

import pytest
from aiohttp.test_utils import make_mocked_request

from hushtally.collect import counting
from hushtally.collect.announcements import Announcements
from hushtally.collect.live_config import LiveConfig
from hushtally.collect.operator_port import OperatorPage
from hushtally.ingest.rejection_wording import REASONS_WITHIN_A_METRIC
from tests.support.deployment import ROOT, answers, day, hushtally, write_config
from tests.support.running import METRIC, Site
from tests.support.scraping import operator_url, report_counts, scrape
from tests.support.waiting import wait_for


def ask(url, method="GET", path="/metrics", **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, " ".join(answer.headers).lower()


def send_raw(site, data):
    with socket.create_connection(("127.0.0.1", site.port), 60) as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return connection.recv(100).split()[1]


def test_the_counts_are_those_of_the_files_and_only_the_operator_gets_them(tmp_path):
    with Site(tmp_path) as site:
        collector = site.collect("--operator-port", 0, "--host", "localhost")
        url = operator_url(collector)
        assert re.findall(r"listening on (\S+)", collector.log) == [site.url]
        assert collector.log.index(site.url) < collector.log.index(url)
        assert urlsplit(url).hostname == "127.0.0.1"
        at_first = scrape(url)
        assert {count for key, count in at_first.items() if key[0].endswith("_total")} == {0}

        mixed = answers(site.start, 0, 1, 1, 7)
        # A device's own `received` must not excuse a time in the future.
        early = answers(site.start + 10**6, 1, received=site.start + 10**6)
        unknown = [answers(site.start, 1, metric=name) for name in ("new", 'a"}\n', "")]
        without_id = answers(site.start, 1, batch_id=b"")
        for batch in (mixed, mixed, early, *unknown, without_id, without_id):
            assert site.post(batch) == 200
        assert site.post(b"\xff") == 400
        assert site.ask("GET", "/metrics")[0] == 404
        assert send_raw(site, b"not HTTP\r\n\r\n") == send_raw(site, b"POST / HT") == b"400"
        counts = report_counts(url)
        assert counts == {
            ("crashed",): 3,
            ("crashed", "no_batch_id"): 2,
            ("crashed", "index_out_of_range"): 1,
            ("crashed", "time_ahead_of_arrival"): 1,
            ("", "unknown_metric"): 3,
        }
        series = scrape(url)
        assert series.keys() == at_first.keys()
        assert [series["requests_total", each] for each in ("200", "400", "404")] == [8, 3, 1]
        assert (series["healthy",], series["retry_wait_seconds",]) == (1, 0)

        status, headers = ask(url, Origin="https://app.example")
        assert (status, "access-control" in headers) == (200, False)
        assert ask(url, Host="app.example")[0] == 403
        assert ask(url, Host="localhost:1234")[0] == 200
        assert (ask(url, "OPTIONS")[0], ask(url, "POST", "/v1/reports")[0]) == (405, 404)

        site.path.write_text(site.path.read_text() + METRIC.format(name="added"))
        wait_for(lambda: scrape(url).get(("reports_accepted_total", "added")) == 0)
        assert scrape(url)["reports_rejected_total", "added", "wrong_fingerprint"] == 0
        collector.stop()

        kept = Counter()
        for path in tmp_path.glob("rejected/**/*.json"):
            for entry in json.loads(path.read_text()):
                kept[entry["reason"]] += entry["count"]
        assert kept == {key[1]: count for key, count in counts.items() if len(key) == 2}
        assert len(site.reports()) == counts["crashed",]

        (site.incoming / "COMPLETE").write_text("2020-01-01T00:00:00Z\n")
        url = operator_url(site.collect("--operator-port", 0, "--operator-host", ""))
        assert urlsplit(url).hostname == "127.0.0.1"
        assert site.post(mixed) == 200
        assert report_counts(url) == {}
        series = scrape(url)
        lag = site.start - site.complete_through()
        assert series["complete_through_lag_seconds",] == pytest.approx(lag, abs=600)
        assert series["retry_wait_seconds",] == pytest.approx(6 * 3600, abs=600)

        site.incoming.rename(tmp_path / "moved")
        assert site.post(answers(site.start, 1)) == 503
        wait_for(lambda: scrape(url)["healthy",] == 0)
        assert report_counts(url) == {}


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        (["--operator-host", "127.0.0.1"], "add --operator-port"),
        (["--port", 9464, "--operator-port", 9464], "must differ from --port"),
    ],
)
def test_a_slip_in_the_options_is_named(tmp_path, options, cure):
    result = hushtally("collect", write_config(tmp_path), "--to", tmp_path / "in", *options)
    assert (result.returncode, cure in result.stderr) == (2, True)
    assert not (tmp_path / "in").exists()


def test_a_backlog_is_counted_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(counting, "_MOST_WAITING_BYTES", 1)
    config, errors = LiveConfig(write_config(tmp_path), validates=False), []
    counter = counting.ReportCounter(config, Announcements(), errors.append)
    asyncio.run(counter.add(answers(day(0), 1, 1, received=day(0))))
    assert (counter.accepted, errors) == ({"crashed": 2}, [])


def test_every_documented_reason_has_a_series():
    table = (ROOT / "docs/commands.md").read_text().split("| Reason | Cause |")[1].split("\n\n")[0]
    first_column = " ".join(re.findall(r"^\| ([^|]+)", table, re.MULTILINE))
    of_deliveries = {"bad_envelope", "bad_cell", "repeated_envelope", "unknown_segment"}
    others = {"unparsable_batch", "unknown_metric", "late", *of_deliveries}
    assert set(re.findall(r"`(\w+)`", first_column)) - others == set(REASONS_WITHIN_A_METRIC)


@pytest.mark.parametrize(
    ("name", "status"),
    [("rebound.example", 403), ("example.", 403), ("10.1.2.3", 404), ("[::1]", 404), ("box", 404)],
)
def test_a_web_pages_own_name_is_refused_off_loopback_too(name, status):
    page = OperatorPage(host="0.0.0.0", config=None, sink=None, reports=None, requests=Counter())
    request = make_mocked_request("GET", "/", {"Host": f"{name}:9464"})
    assert asyncio.run(page.answer(request)).status == status
