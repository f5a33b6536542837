"""The collector answers a check of a manifest, and logs each first arrival and fault once."""

import json
import re
import secrets
import time

from hushtally.base.times import DAY, format_time
from hushtally.wire import Report, ReportBatch
from tests.support.running import METRIC, Site
from tests.support.waiting import wait_for

CURRENT, OLDER = 3049017788, 1797727133
HOSTILE = "secret\x1b[2J\nerror: forged"
MORE = """
segments = ["1.4", "other"]
other_segment = "other"
start = {past}
[[metrics.old.earlier]]
mechanism = "unary_encoding"
values = ["no", "yes"]
local_epsilon = 4
end = {yesterday}
"""


def with_more_metrics(site):
    past, yesterday, tomorrow = (format_time(site.start + n * DAY) for n in (-9, -1, 1))
    old = METRIC.format(name="old") + MORE.format(past=past, yesterday=yesterday)
    future = METRIC.format(name="future") + f"start = {tomorrow}\n"
    site.path.write_text(site.path.read_text() + old + future)


def test_a_check_gives_each_verdict_stores_nothing_and_is_logged_once(tmp_path):
    with Site(tmp_path) as site:
        with_more_metrics(site)
        collector = site.collect()
        old = {"start": site.start - 9 * DAY, "segments": ["1.4", "other"]}
        for name, changes, verdict in 2 * [
            ("crashed", {}, "accepted"),
            ("old", old, "accepted"),
            (HOSTILE, {}, "unknown_metric"),
            ("crashed", {"fingerprint": 5}, "other_fingerprint"),
            ("crashed", {"window": 60}, "other_windows"),
            ("crashed", {"start": 0}, "other_windows"),
            ("old", old | {"segments": [HOSTILE, "other"]}, "unknown_segments"),
            ("old", old | {"fingerprint": OLDER}, "ended"),
            ("future", {"start": site.start + DAY}, "not_started"),
        ]:
            claim = {"fingerprint": CURRENT, "start": site.start, "window": DAY, "segments": []}
            body = json.dumps({"metrics": {name: claim | changes}})
            answer = json.loads(site.ask("POST", "/v1/check", body)[1])
            assert site.start <= answer.pop("time") <= time.time()
            assert answer == {"server": "collector", "metrics": {name: verdict}}
        too_many = json.dumps({"metrics": dict.fromkeys(range(2001), claim)})
        for body in (b"", b"[]", b'{"metrics": {}}', b'{"x":' + b"[" * 10**5, too_many):
            assert site.ask("POST", "/v1/check", body)[0] == 400
        assert site.ask("POST", "/v1/check", b'{"metrics": {"\xff": 1}}')[0] == 400
        assert site.ask("OPTIONS", "/v1/check", headers={"Origin": "https://a.example"})[0] == 204
        collector.stop()
        assert site.batches() == []
        assert re.findall(r"checked its manifest, and ([^:\n]*)", collector.log) == [
            "all of its metrics fit",
            "got unknown_metric for a metric",
            "got other_fingerprint for crashed",
            "got other_windows for crashed",
            "got unknown_segments for old",
            "got ended for old",
            "got not_started for future",
        ]
        assert not re.search("secret|forged|unexpected", collector.log)


def test_the_first_report_and_each_first_fault_are_logged_before_any_seal(tmp_path):
    with Site(tmp_path) as site:
        with_more_metrics(site)
        collector = site.collect()

        def post(**changes):
            fields = {"metric": "crashed", "time": site.start, "fingerprint": CURRENT} | changes
            batch = ReportBatch(id=secrets.token_bytes(16), reports=[Report(**fields)])
            assert site.post(batch.SerializeToString()) == 200

        cases = [
            ({}, "received the first valid report of crashed\n"),
            ({"metric": HOSTILE}, "rejected a report as unknown_metric: this configuration lacks"),
            ({"fingerprint": 5}, "of crashed as wrong_fingerprint: the app's manifest has other"),
            ({"segment": HOSTILE}, "of crashed as unlisted_segment: the app has a segment"),
            ({"index": 7}, "of crashed as index_out_of_range: it does not fit"),
            ({"metric": "old", "time": site.start - 5 * DAY}, "of old came after its window"),
        ]
        for changes, _ in cases:
            post(**changes)
        wait_for(lambda: all(line in collector.log for _, line in cases))
        assert site.batches() == []
        for number, (changes, _) in enumerate(cases):
            post(**changes)
            post(metric=f"{HOSTILE}{number}")
            assert site.post(HOSTILE.encode()) == 400
            assert site.ask("POST", "/secret", b"")[0] == 404
        collector.stop()
        lines = [line for _, line in cases] + ["with status 400", "with status 404"]
        assert [collector.log.count(line) for line in lines] == [1] * len(lines)
        assert "valid report of old" not in collector.log
        assert not re.search("secret|forged|\x1b", collector.log)
