"""A real Prometheus scrapes a real collector and a real `serve`, with the shipped files."""

import json
import re
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest

from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from tests.support.deployment import answers, day, no_noise
from tests.support.direct_http import fetch
from tests.support.prometheus import MONITORING, Prometheus, promtool
from tests.support.running import Site
from tests.support.scraping import operator_url
from tests.support.waiting import wait_for

pytestmark = pytest.mark.engines

VALUES = ["no", '"; DROP \\n {{ x }}', "</script>", "=1+1", "1.10", "é\u3000字"]
SEGMENTS = ['1.1"}', "1.10"]
DAYS = 15
CONFIG = f"""
start = 2026-01-01T00:00:00Z
window = "1d"
lateness = "6h"

[budgets.app]
epsilon = 40

[metrics.crashed]
mechanism = "randomized_response"
values = {json.dumps(VALUES)}
segments = {json.dumps(SEGMENTS)}
local_epsilon = 4
budget = "app"
release_epsilon = 1

[metrics.startup]
mechanism = "histogram"
minimum = 0
maximum = 100
buckets = 4
local_epsilon = 4
budget = "app"
release_epsilon = 1

[metrics.minutes]
mechanism = "one_bit_mean"
maximum = 60
local_epsilon = 4
budget = "app"
release_epsilon = 0.1

[metrics.plain]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
budget = "app"
release_epsilon = 0.1
"""


def release_history(config):
    """Steady days, and then a spike of the second value in the first segment."""
    Ledger.create(config)
    with Ledger(config) as ledger:
        for number in range(DAYS):
            for name in ("crashed", "startup", "minutes"):
                metric = ledger.config.metrics[name]
                cells = np.full(metric.shape, 5000)
                if (name, number) == ("crashed", DAYS - 1):
                    cells[0, 1] = 15_000
                if (name, number) == ("minutes", DAYS - 1):
                    cells[0] = 1000, 9000
                offer = draft(metric, Tally(name, day(number), cells), 0, no_noise)
                ledger.charge([offer], 1.0)


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site")) as site:
        site.path = tmp_path_factory.mktemp("history") / "hushtally.toml"
        (secret := site.path.with_name("password")).write_text("a long password")
        site.path.write_text(f'enforce_cap = false\nserve_password = "file:{secret}"\n{CONFIG}')
        release_history(load_config(site.path))
        server = site.launch("serve", "--port", 0)
        collector = site.collect("--operator-port", 0)
        served = urlsplit(server.wait_to_say(r"listening on (\S+)\n")[1]).netloc
        targets = {
            "hushtally-collect": urlsplit(operator_url(collector)).netloc,
            "hushtally-serve": served,
        }
        prometheus = Prometheus(site.folder, targets, "a long password")
        site.callback(prometheus.kill)
        prometheus.wait_until(prometheus.is_ready)
        prometheus.wait_until(lambda: prometheus.query("sum(up) == 2"))
        batch = answers(day(20), *[1] * 30, *[7] * 20, metric="plain")
        assert [site.post(batch), site.post(batch)] == [200, 200]
        prometheus.wait_until(lambda: prometheus.query("hushtally_collect_requests_total == 2"))
        yield SimpleNamespace(prometheus=prometheus, targets=targets)


def test_the_exact_counts_arrive(watched):
    for name, count in (("accepted", 30), ("rejected", 20)):
        [(labels, found)] = watched.prometheus.query(f"hushtally_collect_reports_{name}_total > 0")
        assert (labels["metric"], found) == ("plain", count)


def test_promtool_finds_no_fault_in_the_collectors_page(watched):
    url = f"http://{watched.targets['hushtally-collect']}/metrics"
    promtool("check", "metrics", text=fetch(url))


def test_awkward_text_survives_in_labels(watched):
    shares = watched.prometheus.query('hushtally_share{metric="crashed"}')
    found = {(labels.get("segment", ""), labels["value"]) for labels, _ in shares}
    assert found == {(segment, value) for segment in ["", *SEGMENTS] for value in VALUES}


def test_a_spike_fires_an_alert_that_names_it(watched):
    alerts = wait_for(lambda: watched.prometheus.alerts("HushtallyChange"), seconds=30)
    spike = {"metric": "crashed", "segment": SEGMENTS[0], "value": VALUES[1], "kind": "rose"}
    [alert] = [each for each in alerts if spike.items() <= each["labels"].items()]
    assert alert["state"] == "firing"
    segment, value = json.dumps(SEGMENTS[0]), json.dumps(VALUES[1])
    summary = f"crashed in segment {segment}: {value} rose in the latest window."
    assert alert["annotations"]["summary"] == summary


@pytest.mark.parametrize(
    ("name", "state", "words"),
    [
        ("HushtallyChange", "firing", "minutes: the mean or a watched quantile rose"),
        ("HushtallyBudgetRunningOut", "firing", "The budget app "),
        ("HushtallyReleaseStalled", "pending", "A window of crashed "),
        ("HushtallyRejectionsRising", "pending", "the reports of plain were rejected"),
    ],
)
def test_the_rules_match_the_real_series(watched, name, state, words):
    alerts = wait_for(lambda: watched.prometheus.alerts(name), seconds=30)
    [alert] = [each for each in alerts if words in each["annotations"]["summary"]]
    assert alert["state"] == state


def test_every_series_that_a_rule_names_exists(watched):
    named = set(re.findall(r"(?<!:)\bhushtally_\w+", (MONITORING / "alerts.yml").read_text()))
    assert named <= set(watched.prometheus.get("label/__name__/values"))


def test_every_query_of_the_dashboard_returns_data(watched):
    dashboard = json.loads((MONITORING / "grafana-dashboard.json").read_text())
    queries = [each for panel in dashboard["panels"] for each in panel.get("targets", ())]
    assert len(queries) > 20
    variable = dashboard["templating"]["list"][1]
    selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
    choices = watched.prometheus.get(f"label/{label}/values", **{"match[]": selector})
    assert choices == ["crashed", "minutes", "plain", "startup"]
    for chosen in (variable["allValue"], f"({'|'.join(choices)})"):
        for each in queries:
            query = each["expr"].replace("$metric", chosen).replace("$__rate_interval", "5m")
            labels = {name for found, _ in watched.prometheus.query(query) for name in found}
            assert labels >= set(re.findall(r"{{(\w+)}}", each["legendFormat"])) > set(), query


def test_the_panel_of_changes_has_a_line_for_a_metric_without_any(watched):
    panels = json.loads((MONITORING / "grafana-dashboard.json").read_text())["panels"]
    [panel] = [each for each in panels if each["title"].startswith("Changes")]

    def legends(metric):
        query = watched.prometheus.query
        targets = panel["targets"]
        return [
            each["legendFormat"]
            for each in targets
            if query(each["expr"].replace("$metric", metric))
        ]

    assert legends("startup") == ["{{metric}}: no change found"]
    assert legends("crashed") == ["{{metric}} {{segment}}: {{value}} {{kind}}"]
