"""Devices of every language report every mechanism to a real `collect`, and `run` releases it."""

import re
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from clients.conformance.runner.driver import Drivers
from clients.conformance.runner.expecting import MismatchError
from clients.conformance.runner.folder import quick_folder
from hushtally import load_config
from hushtally.base.times import DAY, format_time
from hushtally.mechanisms.registry import mechanism_names
from hushtally.privacy.ledger import Ledger
from hushtally.results.model import result_from_json
from hushtally.wire import ReportBatch
from tests.clients.fleet.answers import QUESTIONS, choice_of, tolerance, true_rows
from tests.clients.fleet.proxy import CollectorProxy
from tests.clients.languages import LANGUAGES, built_driver
from tests.support.deployment import hushtally
from tests.support.running import Site

pytestmark = pytest.mark.clients

DEVICES, WINDOWS = 400, 2  # and the window before these, in which the devices are installed
KILLED = range(8, 20)  # in each window, between the collector's storing a batch and its answer
DURING_OUTAGE = range(300, DEVICES)


SAMPLED = """
[metrics.sampled]
mechanism = "randomized_response"
values = ["no", "yes"]
default = "no"
local_epsilon = 1
lasting = true
one_in = {windows}
start = {start}
"""


def language_of(device):
    return LANGUAGES[device % len(LANGUAGES)]


def deploy(site, start):
    """Its releases have so little noise that their tallies stay exact."""
    metrics = (Path(__file__).parent / "fleet/metrics.toml").read_text(encoding="utf-8")
    metrics += SAMPLED.format(windows=WINDOWS, start=format_time(start))
    site.path.write_text(
        f'start = {format_time(start - DAY)}\nwindow = "1d"\nlateness = "6h"\n'
        'enforce_cap = true\nledger = "fleet.db"\n[budgets.app]\nepsilon = 1_000_000_000\n'
        + re.sub(r"\[metrics.*\n", r'\g<0>budget = "app"\nrelease_epsilon = 1_000_000\n', metrics),
        encoding="utf-8",
    )
    Ledger.create(config := load_config(site.path))
    direct = set(mechanism_names()) - {"padded_set"}
    assert {each.mechanism.name for each in config.metrics.values()} == direct
    assert config.metrics.keys() == {*QUESTIONS, "sampled"}


class Fleet:
    """Each call starts a new process for each language, which serves its devices in turn."""

    def __init__(self, site, proxy, folder):
        self._folder, self._proxy = folder, proxy
        self._commands = {language: [built_driver(language)] for language in LANGUAGES}
        printed = hushtally("manifest", site.path)
        assert printed.returncode == 0, printed.stderr
        self._manifest = printed.stdout

    def install_apps(self, now):
        def agree_and_flush(driver, device):
            driver.ask("enable")
            driver.ask("segment", metric="crashed", value=language_of(device))
            driver.ask("flush")

        self._visit({each: language_of(each) for each in range(DEVICES)}, now, agree_and_flush)

    def use_apps(self, devices, now, window):
        def record_and_flush(driver, device):
            if (choice := choice_of(device, window)) is not None:
                for metric, question in QUESTIONS.items():
                    driver.ask("set", metric=metric, value=question.values[choice])
            if device in KILLED:
                self._proxy.before_answering[device] = driver.kill
                with pytest.raises(MismatchError, match="the driver ended"):
                    driver.ask("flush")
            else:
                driver.ask("flush")

        self._visit({device: language_of(device) for device in devices}, now, record_and_flush)

    def restart_apps(self, now):
        """Every third folder is opened by another language, since they share one format."""
        languages = {each: language_of(each + (each % 3 == 0)) for each in range(DEVICES)}
        self._visit(languages, now, lambda driver, _: driver.ask("flush"))

    def _visit(self, languages, now, action):
        def serve(language):
            with closing(Drivers(self._commands[language])) as drivers:
                last = None
                for device in (each for each in languages if languages[each] == language):
                    if (driver := drivers.get()) is not last:
                        driver.ask("manifest", text=self._manifest)
                        driver.ask("clock", now=now)
                    url, folder = self._proxy.url(device), str(self._folder / str(device))
                    driver.ask("open", url=url, folder=folder, separate_metrics=False)
                    action(last := driver, device)

        with ThreadPoolExecutor(len(LANGUAGES)) as threads:
            list(threads.map(serve, LANGUAGES))


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    """The site and the proxy, after the fleet has lived through its windows and a run has ended."""
    start = int(time.time()) - WINDOWS * DAY - 7 * 3600
    with (
        Site(tmp_path_factory.mktemp("fleet")) as site,
        CollectorProxy(site) as proxy,
        quick_folder() as devices,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("PYTHON", sys.executable)
        site.start = start
        deploy(site, start)
        fleet, collector = Fleet(site, proxy, Path(devices)), site.collect()
        fleet.install_apps(start - 3600)
        for window in range(WINDOWS):
            now = start + window * DAY + 3600
            fleet.use_apps(range(DURING_OUTAGE.start), now, window)
            collector.kill()
            fleet.use_apps(DURING_OUTAGE, now, window)
            collector = site.collect()
            fleet.restart_apps(now + 3600)
        collector.stop()
        run = site.launch("run", site.incoming, "--to", format_time(start + WINDOWS * DAY))
        assert run.child.wait(300) == 0, run.log
    return site, proxy


def releases(site, metric):
    files = sorted((site.folder / "releases" / metric).glob("*.json"))
    assert len(files) == WINDOWS + (metric != "sampled")
    return [result_from_json(file.read_bytes()) for file in files[-WINDOWS:]]


def test_the_outage_and_the_kills_made_devices_retry(lived):
    _, proxy = lived
    assert proxy.questions.keys() == {200, 502}
    for device in range(DEVICES):
        posts = proxy.posts[device]
        failures = [status for _, status in posts if status != 200]
        assert failures == [502] * WINDOWS * (device in DURING_OUTAGE), language_of(device)
        retries = len(posts) - len({body for body, _ in posts})
        assert retries == WINDOWS * (device in KILLED or device in DURING_OUTAGE), device


def reports_of(proxy, device):
    batches = map(ReportBatch.FromString, {body for body, _ in proxy.posts[device]})
    return [each for batch in batches for each in batch.reports]


def test_each_device_sent_one_report_for_each_metric_and_window(lived):
    site, proxy = lived
    once = {(metric, site.start + n * DAY): 1 for metric in QUESTIONS for n in range(WINDOWS)}
    once["shell", site.start - DAY] = 1  # A first flush sends only what is lasting.
    for device in range(DEVICES):
        reports = (each for each in reports_of(proxy, device) if each.metric != "sampled")
        sent = Counter((each.metric, each.time) for each in reports)
        assert sent == once, f"device {device}, in {language_of(device)}"


def test_each_device_answered_a_sampled_metric_in_one_window_of_the_block(lived):
    site, proxy = lived
    for device in range(DEVICES):
        assert [each.metric for each in reports_of(proxy, device)].count("sampled") == 1, device
    totals = [each.noisy_total for each in releases(site, "sampled")]
    assert sum(totals) == DEVICES * WINDOWS  # Each report stands for that many devices.
    assert totals == pytest.approx([DEVICES] * WINDOWS, abs=120)  # six deviations


def test_every_report_is_counted_once_and_none_is_rejected(lived):
    site, _ = lived
    assert list((site.folder / "rejected").iterdir()) == []
    assert list(site.incoming.rglob("*.rejected")) == []
    for metric in QUESTIONS:
        assert [each.noisy_total for each in releases(site, metric)] == [DEVICES] * WINDOWS


def true_counts(metric, devices, window):
    return Counter(row for device in devices for row in true_rows(metric, device, window))


def estimates(release, segment=""):
    if release.means:
        return Counter(sum=release.means[0].raw_mean * release.means[0].reports)
    return Counter({row.value: row.raw_count for row in release.rows if row.segment == segment})


@pytest.mark.parametrize("metric", QUESTIONS)
def test_the_released_estimates_hold_the_truth(lived, metric):
    allowed = tolerance(QUESTIONS[metric], DEVICES)
    for window, release in enumerate(releases(lived[0], metric)):
        truth, estimated = true_counts(metric, range(DEVICES), window), estimates(release)
        for row in truth.keys() | estimated.keys():
            assert estimated[row] == pytest.approx(truth[row], abs=allowed), (window, row)
        # The tolerance is narrow enough to refuse the other window's truth.
        other = true_counts(metric, range(DEVICES), window + 1)
        assert any(abs(truth[row] - other[row]) > allowed for row in truth)


@pytest.mark.parametrize("language", LANGUAGES)
def test_each_language_is_counted_in_its_segment(lived, language):
    devices = [each for each in range(DEVICES) if language_of(each) == language]
    for window, release in enumerate(releases(lived[0], "crashed")):
        truth = true_counts("crashed", devices, window)
        assert estimates(release, language) == pytest.approx(truth, abs=0.01)
