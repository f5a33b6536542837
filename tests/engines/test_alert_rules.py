"""The shipped alert rules, under promtool, with series that must and must not fire each one."""

import pytest
import yaml

from tests.support.deployment import ROOT
from tests.support.prometheus import MONITORING, promtool

pytestmark = pytest.mark.engines

DAY = 86400
RULES = MONITORING / "alerts.yml"
ALERTS = {
    rule["alert"]: rule
    for group in yaml.safe_load(RULES.read_text())["groups"]
    for rule in group["rules"]
    if "alert" in rule
}
OVERDUE = 'hushtally_release_overdue_seconds{metric="a"}'
RUNS_OUT = 'hushtally_budget_runs_out_timestamp_seconds{budget="app"}'
WITHHELD = 'hushtally_latest_window_withheld{metric="a"}'
CHANGE = 'hushtally_change{metric="a",value="yes",kind="rose"}'
WORSE, BETTER = (CHANGE.replace("rose", kind) for kind in ("worse", "better"))
WATCHES = "hushtally_watches"
END = 'hushtally_window_end_timestamp_seconds{metric="a"}'
LAG = "hushtally_collect_complete_through_lag_seconds"
WAIT = "hushtally_collect_retry_wait_seconds"
HEALTHY = "hushtally_collect_healthy"
OK, BAD, BUSY = (f'hushtally_collect_requests_total{{status="{n}"}}' for n in (200, 400, 503))
VALID, OTHER = (f'hushtally_collect_reports_accepted_total{{metric="{name}"}}' for name in "ab")
INVALID = 'hushtally_collect_reports_rejected_total{metric="a",reason="wrong_length"}'
UNKNOWN = 'hushtally_collect_reports_rejected_total{reason="unknown_metric"}'
UP = 'up{job="hushtally-serve"}'

# The alert that alone fires (or None), at which minute, and the series, with a point each minute.
CASES = [
    ("ReleaseStalled", 130, {OVERDUE: "0+60x130"}),
    (None, 120, {OVERDUE: "0+60x60 0+60x60"}),  # an hourly schedule
    ("BudgetRunningOut", 5, {RUNS_OUT: f"{13 * DAY}x5"}),
    ("BudgetRunningOut", 5, {RUNS_OUT: "0x5"}),
    (None, 5, {RUNS_OUT: f"{15 * DAY}x5"}),
    ("WindowWithheld", 5, {WITHHELD: "0 1x5"}),
    (None, 5, {WITHHELD: "1 0x5"}),
    ("Change", 5, {CHANGE: "1x5", END: "100x5", WATCHES: "0x5"}),
    ("Change", 5, {CHANGE: "1x5", END: "100x5", WATCHES + '{instance="other"}': "2x5"}),
    ("Change", 5, {WORSE: "1x5", CHANGE: "1x5", END: "100x5", WATCHES: "2x5"}),
    (None, 5, {BETTER: "1x5", CHANGE: "1x5", END: "100x5", WATCHES: "2x5"}),  # a rollout
    (None, 1500, {WORSE: "1x1500", END: "100x1500", WATCHES: "2x1500"}),
    ("Change", 1500, {CHANGE: "_x1400 1x100", END: "100x1399 200x100"}),
    (None, 1500, {CHANGE: "1x1500", END: "100x1500"}),  # no window has followed
    (None, 5, {CHANGE: "1 1 stale", END: "100 100 200x3"}),
    ("CollectorStalled", 35, {LAG: "0+60x35", WAIT: "0x35"}),
    (None, 40, {LAG: "0+60x10 " * 4, WAIT: "0x44"}),  # ordinary seals
    (None, 59, {LAG: "0+60x60", WAIT: "3600-60x60"}),  # a restart
    (None, 70, {LAG: "0+60x70", WAIT: "3600-60x60 0x20"}),  # and then its first seal is due
    ("CollectorStalled", 80, {LAG: "0+60x80", WAIT: "3600-60x60 0x20"}),
    ("ClockJumped", 10, {"hushtally_collect_clock_held": "0 1x10"}),
    (None, 10, {"hushtally_collect_clock_held": "0x6 1 1 1 0"}),
    ("CollectorFailing", 15, {HEALTHY: "0x15"}),
    ("CollectorFailing", 15, {HEALTHY: "1x15", OK: "0+90x15", BUSY: "0+10x15"}),
    (None, 15, {HEALTHY: "1x12 0 0 0", OK: "0+99x15", BUSY: "0+1x15", BAD: "0+50x15"}),
    (None, 15, {HEALTHY: "1x15", OK: "0x15", BUSY: "0x15"}),
    ("RejectionsRising", 90, {VALID: "0+90x90", INVALID: "0x60 0+30x30", OTHER: "0+9999x90"}),
    ("RejectionsRising", 30, {VALID: "0x30", INVALID: "0+1x30"}),
    ("RejectionsRising", 30, {VALID: "0+90x30", UNKNOWN: "0+10x30"}),
    (None, 30, {VALID: "0+99x30", INVALID: "0+1x30", UNKNOWN: "0+1x30"}),
    (None, 30, {VALID: "0x30", INVALID: "0 5x30"}),  # too few
    (None, 30, {VALID: "9000+99x10 0+99x20", INVALID: "9000x10 0x20"}),  # a restart
    ("TargetDown", 10, {UP: "1 0x10"}),
    (None, 10, {UP: "1x7 0 0 0", 'up{job="other"}': "0x10"}),
]


def as_test(alert, minute, series):
    firing = [{"labels": f'{{alertname="Hushtally{alert}"}}', "value": 1}] if alert else []
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": f"{minute}m",
        "exp_samples": firing,
    }
    inputs = [{"series": name, "values": values.strip()} for name, values in series.items()]
    return {
        "name": str((alert, series)),
        "interval": "1m",
        "input_series": inputs,
        "promql_expr_test": [check],
    }


def test_the_configuration_and_its_rules_are_valid():
    promtool("check", "config", MONITORING / "prometheus.yml")


def test_each_alert_fires_when_it_should_and_only_then(tmp_path):
    assert {f"Hushtally{alert}" for alert, _, _ in CASES if alert} == set(ALERTS)
    tests = {"rule_files": [str(RULES)], "tests": [as_test(*each) for each in CASES]}
    (tmp_path / "cases.yml").write_text(yaml.safe_dump(tests))
    promtool("test", "rules", tmp_path / "cases.yml")


@pytest.mark.parametrize("name", ALERTS)
def test_each_alert_says_what_to_do_quotes_no_count_and_is_documented(name):
    annotations = ALERTS[name]["annotations"]
    assert set(annotations) == {"summary", "action"}
    assert "$value" not in str(annotations)
    assert f"| `{name}` |" in (ROOT / "docs/operations.md").read_text()
