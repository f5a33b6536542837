import json
import time

import numpy as np

from hushtally.base.json_text import to_json
from hushtally.base.times import parse_time
from hushtally.privacy.ledger import Ledger
from hushtally.queries.stored import stored_results
from hushtally.results.documents import keep_documents
from hushtally.serve import gauges
from tests.serve.serving import AWKWARD, release, samples_in
from tests.support.batch_site import Site
from tests.support.deployment import ROOT, day, deploy


def test_the_gauges_are_the_latest_results(served):
    began, found = int(time.time()), served.gauges()
    overdue = found["release_overdue_seconds", "crashed"]
    assert began <= overdue + day(7) + 6 * 3600 <= time.time()
    assert found["window_end_timestamp_seconds", "crashed"] == day(6)
    for row in served.get("/v1/results/crashed")[-1]["estimates"]:
        for name in ("share", "share_low", "share_high"):
            assert found[name, "crashed", row["segment"], row["value"]] == row[name]
        assert found["noisy_reports", "crashed", row["segment"]] == row["noisy_total"]
    [mean] = served.get("/v1/results/length")[-1]["means"]
    for name, field in {"mean": "mean", "mean_low": "low", "mean_high": "high"}.items():
        assert found[name, "length", ""] == mean[field]
    quantile = served.get("/v1/results/startup?quantiles=0.5,0.95")[-1]
    assert found["quantile", "startup", "0.95", ""] == quantile["estimate"]
    budget = served.get("/v1/budget")[0]
    assert found[("watches",)] == 0
    assert found["budget_epsilon", "app"] == 10
    assert found["budget_left_epsilon", "app"] == budget["left"]
    assert found["budget_runs_out_timestamp_seconds", "app"] == parse_time(budget["runs_out"])


def test_a_spike_is_a_series_of_its_segment(served):
    changes = [key[1:] for key in served.gauges() if key[0] == "change"]
    assert ("rose", "crashed", "1.10", "yes") in changes
    assert not [each for each in changes if each[1] != "crashed" or each[2] == "1.1"]


def test_awkward_values_stay_text(served):
    labels = {key[2:] for key in served.gauges() if key[:2] == ("share", "awkward")}
    assert labels == {(segment, value) for segment in ("", *AWKWARD[:2]) for value in AWKWARD}


def test_a_line_break_in_a_value_starts_no_series(tmp_path):
    """No configuration may list such a value, so the stored result is written by hand."""
    config, value = deploy(tmp_path), 'x"} 1\nhushtally_planted{a="'
    release(tmp_path / "hushtally.toml", "crashed", 0, publish=False)
    with Ledger(config, read_only=True) as ledger:
        document = to_json(next(stored_results(ledger, "crashed")))
    with Ledger(config) as ledger:
        edited = document.replace(b'"yes"', json.dumps(value).encode())
        keep_documents(ledger, {("crashed", day(0), 0): edited})
        found = samples_in(gauges.released_gauges(ledger).body)
    assert {key[3] for key in found if key[0] == "share"} == {"no", value}


def test_a_skipped_window_is_not_overdue(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: day(3))
    site = Site(tmp_path, days=9)
    monkeypatch.setattr(time, "time", lambda: day(9))
    with Ledger(site.config) as ledger:
        closes = site.config.metrics["crashed"].windows.closes
        assert gauges.released_gauges(ledger).due == {"crashed": closes(day(3))}
        site.run(6, since=day(5))
        assert gauges.released_gauges(ledger).due == {"crashed": closes(day(6))}


def test_nothing_is_overdue_before_it_closes_or_after_the_end():
    text = gauges.overdue_gauges({"late": 940, "open": 1060, "ended": None}, 1000)
    assert list(samples_in(text).values()) == [60, 0, 0]


def test_only_the_largest_values_and_segments_get_series(tmp_path):
    values, segments = [f"v{n}" for n in range(70)], [f"s{n}" for n in range(22)]
    wide = f"""[metrics.wide]
        mechanism = "randomized_response"
        values = {json.dumps(values)}
        segments = {json.dumps(segments)}
        local_epsilon = 8
        budget = "app"
        release_epsilon = 1
        end = 2026-01-02"""
    config = deploy(tmp_path, more=wide, budget='epsilon = 10\nper = "1d"')
    release(tmp_path / "hushtally.toml", "wide", 0, 100 * np.outer(range(1, 23), range(1, 71)))
    with Ledger(config, read_only=True) as ledger:
        answer = gauges.released_gauges(ledger)
    found = samples_in(answer.body)
    shown = {key[2:] for key in found if key[0] == "share"}
    assert shown == {(segment, value) for segment in ("", *segments[2:]) for value in values[6:]}
    assert found["estimates_left_out", "wide"] == 23 * 70 - 21 * 64
    assert "budget_runs_out_timestamp_seconds" not in {key[0] for key in found}
    first_awaited = config.metrics["crashed"].windows.containing(ledger.created)
    assert answer.due == {"crashed": first_awaited + 30 * 3600, "wide": None}


def test_every_gauge_is_in_the_manual():
    page = (ROOT / "docs/commands.md").read_text()
    assert [name for name in gauges.GAUGES if f"`hushtally_{name}`" not in page] == []
