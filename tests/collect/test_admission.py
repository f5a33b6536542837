import asyncio
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import RawTestServer, TestClient

from hushtally.base.times import format_time
from hushtally.collect import routes
from hushtally.collect.admission import Admission, OverLimitError
from hushtally.collect.folder import FolderSink
from hushtally.collect.live_config import LiveConfig
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.ingest.duplicates import identify
from hushtally.ingest.screening import screen
from hushtally.intake import addresses
from hushtally.intake.cors import Origins
from hushtally.intake.error_log import ErrorLog
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import in_pieces
from tests.support.deployment import answers, day, write_config
from tests.support.running import batches_in

METRIC = '[metrics.{}]\nmechanism = "randomized_response"\nvalues = ["no", "yes"]\n'


def configured(folder, top="", metrics=("crashed",), more=""):
    (path := folder / "hushtally.toml").write_text(
        f'start = 2026-01-01\nwindow = "1d"\nlocal_epsilon = 2\n{top}\n'
        f'[budgets.app]\nepsilon = 1\nper = "9d"\n{"".join(map(METRIC.format, metrics))}{more}'
    )
    return RecordedConfig.assumed(load_config(path))


class Door:
    def __init__(self, config):
        self.config, self.admission, self.stored = config, Admission(config), []

    def post(self, payload, times=1, address=b"one", now=None):
        """Returns the names under which the reports were stored."""
        names = Counter()
        for _ in range(times):
            batch = ReportBatch.FromString(payload)
            self.admission.admit(self.config, batch, address, now or day(5))
            self.stored.append(batch.SerializeToString())
            names.update(each.metric for each in batch.reports)
        return names


@pytest.mark.parametrize(
    ("top", "more", "limit"),
    [
        ("", "", 20),
        ("expected_reports = 20_000", "", 71),
        ("expected_reports = 20_000", "expected_reports = 1_000_000", 500),
        ("", "max_reports_per_client = 50", 50),
        ("max_reports_per_address = 3", "", 3),
        ('max_reports_per_address = "unlimited"', "", 600),
    ],
)
def test_an_address_has_an_allowance_for_each_metric_and_window(tmp_path, top, more, limit):
    door = Door(configured(tmp_path, top, ("other", "crashed"), more))
    for time, address in ((day(5), b"one"), (day(4), b"one"), (day(5), b"two")):
        assert door.post(answers(time, 1), 600, address)["crashed"] == limit
    assert door.post(answers(day(5), 1, metric="other")) == {"other": 1}
    assert door.post(answers(day(5), 1), 600, None) == {"crashed": 600}


@pytest.mark.parametrize("written", ["0", "true", "2.5", '"none"', "inf"])
def test_a_bad_limit_is_named(tmp_path, written):
    with pytest.raises(ConfigError, match=r'max_reports_per_address: .*or "unlimited"'):
        configured(tmp_path, f"max_reports_per_address = {written}")


def test_reports_that_become_valid_later_use_the_same_allowance(tmp_path):
    door = Door(configured(tmp_path))
    for second in range(30):
        door.post(answers(day(5) + second, 1, metric="new"))
    door.config = configured(tmp_path, metrics=("crashed", "new"))
    door.post(answers(day(5), 1, metric="new"), 30)
    assert (
        sum(ReportBatch.FromString(each).reports[0].metric == "new" for each in door.stored) == 20
    )
    assert sum(door.post(answers(day(9 + n), 1))["crashed"] for n in range(99)) == 20
    wrong = ReportBatch(id=b"1", reports=[Report(metric="crashed", time=day(5), segment="later")])
    assert door.post(wrong.SerializeToString(), 30)["crashed"] == 20


def test_a_window_whose_counts_were_forgotten_gives_no_new_allowance(tmp_path, monkeypatch):
    door, later = Door(configured(tmp_path)), addresses.time.monotonic() + 3 * 86400
    assert door.post(answers(day(5), 1), 30)["crashed"] == 20
    monkeypatch.setattr(addresses.time, "monotonic", lambda: later)
    assert door.post(answers(day(5), 1), now=day(8)) == {"a!crashed": 1}
    assert door.post(answers(day(8), 1), now=day(8)) == {"crashed": 1}


@pytest.mark.parametrize(("complete", "counted"), [(day(5), 2), (day(8), 1)])
def test_a_retry_after_a_long_outage_counts_while_its_window_is_kept_open(
    tmp_path, monkeypatch, complete, counted
):
    clock = SimpleNamespace(time=lambda: clock.now, monotonic=lambda: clock.now)
    for module in (addresses, routes):
        monkeypatch.setattr(module, "time", clock)
    config, folder = LiveConfig(write_config(tmp_path), validates=False), tmp_path / "in"
    folder.mkdir()
    (folder / "COMPLETE").write_text(format_time(complete))
    rules = routes.Rules(config=config, origins=Origins(), max_body=1000, timeout=60)

    async def post_before_and_after(sink):
        storing = asyncio.create_task(sink.run_in_background())
        server = RawTestServer(routes.Routes(sink, rules, ErrorLog()).answer)
        async with TestClient(server) as client:
            for clock.now, address in ((day(5), "198.51.100.1"), (day(8), "198.51.100.2")):
                headers = {"X-Forwarded-For": address}
                answer = await client.post("/", data=answers(day(5), 1), headers=headers)
                assert answer.status == 200
        storing.cancel()

    with closing(FolderSink(config.reload, folder)) as sink:
        asyncio.run(post_before_and_after(sink))
    assert sum(len(each.reports) for each in batches_in(folder)) == counted


@pytest.mark.parametrize(
    "batch",
    [
        ReportBatch(id=b"1", reports=[Report(metric="crashed", time=day(5), bits=bytes(990_000))]),
        ReportBatch(id=bytes(990_000), reports=[Report(metric="crashed", time=day(5))]),
        ReportBatch(id=b"1", reports=[Report(metric="crashed", time=day(5))] * 20_000),
        ReportBatch(id=b"1", reports=[Report(metric="crashed", time=day(-n)) for n in range(999)]),
        ReportBatch(id=b"1", reports=[Report(metric=f"{n:0999}") for n in range(900)]),
    ],
    ids=["long report", "long id", "over the cap", "many windows", "many metrics"],
)
def test_an_address_gets_five_megabytes_kept_in_a_window(tmp_path, batch):
    door, payload = Door(configured(tmp_path)), batch.SerializeToString()
    with pytest.raises(OverLimitError):
        door.post(payload, 500)
    assert 3_000_000 < sum(map(len, door.stored)) <= 5_000_000
    assert door.post(answers(day(5), 1)) == {"crashed": 1}
    assert door.post(payload, address=b"two")
    assert door.post(payload, now=day(6))


def test_the_randomized_fields_do_not_decide_when_an_address_is_refused(tmp_path):
    doors = [Door(configured(tmp_path)) for _ in range(2)]
    for index, door in enumerate(doors):  # an index of 0 takes no bytes
        with pytest.raises(OverLimitError):
            door.post(answers(day(5), *[index] * 2000), 500)
    assert len(doors[0].stored) == len(doors[1].stored)


def test_a_topic_s_excess_is_rejected_until_its_limit_is_turned_off(tmp_path):
    door, retried = Door(configured(tmp_path)), answers(day(5), 1)
    door.post(retried, 21)
    assert door.stored[0] != door.stored[-1]
    assert {identify(each)[0] for each in door.stored} == {identify(retried)[0]}
    door.post(answers(day(5), 1, 1))
    door.post(answers(day(5), 1, batch_id=b""))
    expected = {"over_address_limit": 1, "over_client_cap": 2, "no_batch_id": 1}
    for top, lifted in (
        ("", None),
        ('max_reports_per_address = "unlimited"', "over_address_limit"),
        ("enforce_cap = false", "over_client_cap"),
    ):
        counts = screen(configured(tmp_path, top), next(in_pieces(door.stored))).read_counts
        assert counts.rejected == {key: n for key, n in expected.items() if key != lifted}
        assert counts.accepted.total() == 20 + expected.get(lifted, 0)
