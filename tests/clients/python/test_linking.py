"""What a collector learns if it links all of a device's reports, and answers as it likes."""

import json
import math
import random
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from hushtally_client import Telemetry, randomizers
from hushtally_client.manifest import read_manifest

from clients.conformance.runner.collector import Collector
from clients.conformance.runner.folder import quick_folder
from hushtally import load_config
from hushtally.wire import ReportBatch
from tests.support.deployment import day, write_config
from tests.support.devices import manifest_text

SHELLS = ["unknown", "bash", "zsh", "fish"]
METRIC = f"""
[metrics.{{}}]
mechanism = "randomized_response"
values = {json.dumps(SHELLS)}
default = "unknown"
budget = "app"
release_epsilon = 0.001
"""
METRICS = (
    METRIC.format("setting")
    + "local_epsilon = 1\nlasting = true\n"
    + METRIC.format("event")
    + "local_epsilon = 100\n"  # so that a report shows what it was made from
)


@pytest.fixture
def manifest(tmp_path):
    whole = json.loads(manifest_text(load_config(write_config(tmp_path, more=METRICS))))
    return whole | {"metrics": {name: whole["metrics"][name] for name in ("event", "setting")}}


def live(manifest, days, ending):
    """By metric and day, what a device sends. Each day, a metric ends with the chance `ending`."""
    collectors_choice, events = random.Random(1), random.Random(2)
    sent, now = {"event": {}, "setting": {}}, 0
    with quick_folder() as folder, closing(Collector()) as collector:
        url = f"http://127.0.0.1:{collector.port}/v1/reports"
        telemetry = Telemetry(manifest, url, Path(folder), max_wait=60, clock=lambda: now)
        telemetry.enable()
        telemetry.set("setting", "zsh")
        for number in range(days):
            now = day(number) + 3600
            collector.ended = {
                "ended": {
                    name: [entry["fingerprint"]]
                    for name, entry in manifest["metrics"].items()
                    if collectors_choice.random() < ending
                }
            }
            for is_before_flush in (True, False):
                if events.random() < 0.5:
                    telemetry.set("event", events.choice(SHELLS))
                if is_before_flush:
                    telemetry.flush()
            for request in collector.take_requests():
                for report in ReportBatch.FromString(request.body).reports:
                    report.ClearField("time")
                    sent[report.metric][number] = report.SerializeToString()
    return sent


@pytest.mark.parametrize("days", [30, pytest.param(365, marks=pytest.mark.slow)])
def test_all_reports_of_a_setting_say_what_one_does_whatever_the_collector_answers(manifest, days):
    honest, hostile = live(manifest, days, ending=0), live(manifest, days, ending=0.4)
    assert (len(honest["setting"]), len(honest["event"])) == (days, days - 1)
    assert days / 5 < len(hostile["event"]) < len(hostile["setting"]) < days
    assert len(set(honest["setting"].values())) == len(set(hostile["setting"].values())) == 1
    # The collector can leave reports out, and cannot change one.
    assert len(set(honest["event"].values())) == len(SHELLS)
    assert hostile["event"].items() <= honest["event"].items()


def test_that_one_report_has_the_noise_of_its_epsilon(manifest):
    metric, devices = read_manifest(manifest).metrics["setting"], 4000
    secrets = [number.to_bytes(32, "big") for number in range(devices)]
    pairs = Counter(
        tuple(randomizers.randomize(metric, each, secret).position for each in ("zsh", None))
        for secret in secrets
    )
    # A device's reports of two values are independent, so neither gives the other's noise away.
    for first in range(4):
        for second in range(4):
            expected = devices * math.exp((first == 2) + (second == 0)) / (math.e + 3) ** 2
            assert pairs[first, second] == pytest.approx(expected, abs=5 * math.sqrt(expected))
