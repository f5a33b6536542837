import pytest

from hushtally.cli.starter import write_starter
from hushtally.collect.cap import MAX_UNKNOWN_REPORTS, MAX_WINDOWS, excess_in
from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.wire import Report, ReportBatch
from tests.support.deployment import answers
from tests.support.devices import device
from tests.support.running import METRIC, Site
from tests.support.scraping import operator_url, scrape
from tests.support.waiting import wait_for

DAY = 86400


def test_it_is_on_by_default_and_the_starter_decides_nothing(tmp_path):
    write_starter(str(path := tmp_path / "starter.toml"), "2026-01-01")
    config = load_config(path)
    assert (config.enforce_cap, config.written_limits) == (True, set())
    path.write_text(f'enforce_cap = "no"\n{path.read_text()}')
    with pytest.raises(ConfigError, match=r"enforce_cap.*true or false"):
        load_config(path)


def test_reports_are_counted_by_metric_and_window(tmp_path):
    site = Site(tmp_path)
    site.path.write_text(site.path.read_text() + METRIC.format(name="other"))

    def excess(*groups):
        reports = [
            Report(metric=metric, time=site.start + offset)
            for metric, offsets in groups
            for offset in offsets
        ]
        return excess_in(ReportBatch(reports=reports), load_config(site.path))

    assert excess(("crashed", [0] * 1000), ("other", [0] * 1000), ("crashed", [DAY] * 1000)) is None
    assert "max_reports_per_client = 1000" in excess(("crashed", range(1001)))
    assert excess(("crashed", range(0, MAX_WINDOWS * DAY, DAY))) is None
    assert "windows" in excess(("crashed", range(-DAY, MAX_WINDOWS * DAY, DAY)))
    assert excess(("new", [0] * MAX_UNKNOWN_REPORTS)) is None
    assert "unknown" in excess(("new", [0] * MAX_UNKNOWN_REPORTS), ("", [0]))


@pytest.mark.slow
def test_it_follows_the_file_and_a_client_library_is_never_blocked(tmp_path):
    with Site(tmp_path, top="enforce_cap = false") as site:
        collector = site.collect("--operator-port", 0)
        url = operator_url(collector)
        assert site.post(answers(site.start, *[1] * 1001)) == 200
        added = METRIC.format(name="added")
        enforcing = site.path.read_text().replace("= false", "= true")
        site.path.write_text(enforcing + added.replace("client = 1000", "client = 2"))
        wait_for(lambda: ("reports_accepted_total", "added") in scrape(url))
        assert site.post(answers(site.start, 1, 1, 1, metric="added")) == 200
        assert "max_reports_per_client = 2" in collector.log
        assert scrape(url)["reports_rejected_total", "added", "over_client_cap"] == 3

        honest = device(load_config(site.path), site.url, tmp_path / "device")
        for _ in range(5):
            honest.set("added", "yes")
        assert honest.flush() == 1

        collector.stop()
        stored = [report.metric for report in site.reports()]
        assert (stored.count("crashed"), stored.count("added")) == (1001, 1)
