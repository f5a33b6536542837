"""`GET /v1/ended` lists exactly what the server would reject from the present window on."""

import http.client
import json
from contextlib import closing

import pytest

from hushtally.base.times import DAY, format_time
from hushtally.config.ended import ended_fingerprints
from hushtally.config.load import load_config
from hushtally.wire import Report, ReportBatch
from tests.support.deployment import day, write_config
from tests.support.invoking import invoke
from tests.support.running import METRIC, Site
from tests.support.waiting import wait_for

CURRENT, OLDER = 3049017788, 1797727133
EARLIER = """
[[metrics.{name}.earlier]]
mechanism = "unary_encoding"
values = ["no", "yes"]
local_epsilon = 4
{end}
"""


def ended(site):
    status, text = site.ask("GET", "/v1/ended")
    assert status == 200
    return json.loads(text)["ended"]


@pytest.mark.parametrize(
    ("metric_end", "generation_end", "now", "expected"),
    [
        ("", "", day(9000), []),
        ("end = 2026-01-03", "", day(2) - 1, []),
        ("end = 2026-01-03", "", day(2), [OLDER, CURRENT]),
        # The window that holds the end started before it, and so takes reports to its last second.
        ("end = 2026-01-03T00:00:01Z", "", day(3) - 1, []),
        ("end = 2026-01-03T00:00:01Z", "", day(3), [OLDER, CURRENT]),
        ("", "end = 2026-01-03", day(2) - 1, []),
        ("", "end = 2026-01-03", day(2), [OLDER]),
        ("", "end = 2026-01-03T12:00:00Z", day(3) - 1, []),
        ("", "end = 2026-01-03T12:00:00Z", day(3), [OLDER]),
        ("end = 2026-01-03", "end = 2027-01-01", day(2), [OLDER, CURRENT]),
        ("end = 2026-01-03", "end = 2026-01-02", day(-5), []),
        ("", "end = 2026-01-01", day(-5), [OLDER]),
    ],
)
def test_an_end_goes_by_the_start_of_the_window(
    tmp_path, metric_end, generation_end, now, expected
):
    more = metric_end + EARLIER.format(name="crashed", end=generation_end)
    config = load_config(write_config(tmp_path, more=more))
    assert ended_fingerprints(config, now) == ({"crashed": expected} if expected else {})


def test_a_collector_follows_its_configuration_and_rejects_what_it_lists(tmp_path):
    with Site(tmp_path) as site:
        collector, first = site.collect(), site.path.read_text()
        assert ended(site) == {}

        start, end = (format_time(site.start - days * DAY) for days in (9, 0))
        site.path.write_text(
            first
            + METRIC.format(name="over")
            + f"start = {start}\nend = {end}\n"
            + METRIC.format(name="ending")
            + f"end = {format_time(site.start + 1)}\n"
            + METRIC.format(name="upgraded")
            + EARLIER.format(name="upgraded", end=f"end = {end}")
        )
        listed = {"over": [CURRENT], "upgraded": [OLDER]}
        wait_for(lambda: ended(site) == listed)

        reports = [
            Report(metric=name, time=site.start, fingerprint=CURRENT)
            for name in ("over", "ending", "upgraded", "unknown")
        ]
        reports.append(Report(metric="upgraded", time=site.start, fingerprint=OLDER, bits=b"\1"))
        for each in reports:
            assert site.post(ReportBatch(reports=[each], id=b"id").SerializeToString()) == 200
        site.path.write_text("not TOML")
        collector.wait_to_say("keeping the old configuration")
        assert ended(site) == listed
        collector.stop()
        taken = {(each.metric, each.fingerprint or CURRENT) for each in site.reports()}
        assert taken == {("ending", CURRENT), ("upgraded", CURRENT)}


def test_the_answer_is_json_for_allowed_origins_and_recalls_the_ledgers_ends(tmp_path):
    with Site(tmp_path) as site:
        without_table = site.path.read_text() + METRIC.format(name="upgraded")
        site.path.write_text(
            without_table + EARLIER.format(name="upgraded", end="end = 2020-01-01")
        )
        invoke("init", site.path)
        site.path.write_text(without_table)
        site.collect("--allow-origin", "https://app.example")
        with closing(http.client.HTTPConnection("127.0.0.1", site.port, timeout=60)) as connection:
            connection.request("GET", "/v1/ended", headers={"Origin": "https://app.example"})
            answer = connection.getresponse()
            assert json.load(answer) == {"ended": {"upgraded": [OLDER]}}
        assert answer.headers.get_content_type() == "application/json"
        assert answer.headers["Cache-Control"] == "no-store"
        assert answer.headers["Access-Control-Allow-Origin"] == "https://app.example"
        assert site.ask("GET", "/v1/ended", headers={"Origin": "https://other.example"})[0] == 403
        assert site.ask("HEAD", "/v1/ended") == (200, "")
        assert site.ask("POST", "/v1/ended", b"")[0] == 405
