import json
import re
import shutil

import numpy as np
import pytest

from hushtally.base.times import LATEST
from hushtally.changes.history import read_history
from hushtally.config.load import load_config
from hushtally.dashboard import limits
from hushtally.dashboard.page import render_page
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.ledger import Ledger
from tests.dashboard.ledgers import release
from tests.dashboard.unpacking import packed_descriptions
from tests.support.deployment import ROOT, deploy
from tests.support.drafts import metric_table
from tests.support.invoking import invoke


def report(folder, *options, out="report.html", exit_code=0):
    arguments = ("report", folder / "hushtally.toml", "--out", folder / out, *options)
    stderr = invoke(*arguments, exit_code=exit_code).stderr
    return stderr if exit_code else (folder / out).read_text(encoding="utf-8")


def text_of(page):
    return " ".join(re.sub("<[^>]*>", " ", page.split("<body>")[1].split("</main>")[0]).split())


def test_a_new_ledger_gives_a_page_that_says_so(tmp_path):
    deploy(tmp_path)
    page = report(tmp_path)
    assert "No window has been released in this range" in page
    assert "<script" not in page


def test_the_range_picks_the_windows(tmp_path):
    release(deploy(tmp_path), "crashed", {n: [1000 * (n + 1), 1000] for n in range(5)})
    page = report(tmp_path, "--from", "2026-01-02", "--to", "2026-01-04")
    assert "2 to 3 January 2026." in page
    assert "About 4,000 reports" in page


def test_a_page_of_some_metrics_holds_nothing_of_the_others(tmp_path):
    others = metric_table("sibling") + metric_table("revenue", budget="finance")
    config = deploy(tmp_path, more=f"[budgets.finance]\nepsilon = 5\n{others}")
    for name, cells in (("crashed", [1000, 1000]), ("sibling", [7000, 777]), ("revenue", [9, 1])):
        release(config, name, {0: cells, 1: cells})
    hidden = "sibling", "revenue", "finance", "7,777"
    whole, page = report(tmp_path), report(tmp_path, "--metric", "crashed")
    assert [each for each in hidden if each in whole.split("</main>")[0]] == list(hidden)
    assert [each for each in hidden if each in page.split("</main>")[0]] == []
    assert len(packed_descriptions(page)) == 1
    assert len(packed_descriptions(report(tmp_path, "--metric=sibling", "--metric=revenue"))) == 2
    assert "no metric is named" in report(tmp_path, "--metric", "crash", exit_code=2)


def test_slips_are_refused(tmp_path):
    deploy(tmp_path)
    assert "ends in .html" in report(tmp_path, out="ledger.db", exit_code=2)
    assert "before" in report(tmp_path, "--from", "2026-02-01", "--to", "2026-01-01", exit_code=2)


def example(folder, name):
    shutil.copytree(ROOT / "examples/mechanisms", folder, dirs_exist_ok=True)
    path = folder / f"{name}.toml"
    # Short words are quicker to search for.
    path.write_text(path.read_text().replace("max_length = 16", "max_length = 3"))
    config = load_config(path)
    Ledger.create(config)
    [metric] = config.metrics.values()
    return config, metric


def tally_of(metric, value, reports):
    cells = np.zeros(metric.shape, np.int64)
    coins = SimulatedCoins(np.random.default_rng(1))
    payloads = metric.mechanism.encode([value], np.zeros(reports, np.int64), coins)
    metric.mechanism.tally(payloads, cells[0])
    return cells


def test_a_mean_is_shown_in_its_own_unit(tmp_path):
    config, metric = example(tmp_path, "one_bit_mean")
    release(config, metric.name, {0: [70_000, 30_000], 0.25: [50_000, 50_000]})
    with Ledger(config) as ledger:
        page = render_page(ledger)
    assert "The mean rose from " in text_of(page)
    assert "to <b>180</b>" in page


def test_a_heavy_hitter_that_was_not_found_is_unknown(tmp_path):
    config, metric = example(tmp_path, "heavy_hitters")
    days = {0: tally_of(metric, "ab", 50_000), 1: tally_of(metric, "cd", 50_000)}
    release(config, metric.name, days | {2: np.zeros(metric.shape, np.int64)})
    with Ledger(config) as ledger:
        history = read_history(ledger, ledger.config.metrics[metric.name], 0, LATEST)
        page = render_page(ledger)
    level = history.level[:, history.keys.index(("", "ab"))]
    assert level == pytest.approx([1, np.nan, np.nan], abs=0.1, nan_ok=True)
    assert "No value stood out from the noise." in page
    assert "No change beyond the noise." not in page
    assert re.search(
        r"“ ab ” was [\d.]+% and is no longer found, so its share is unknown", text_of(page)
    )
    assert "fell" not in text_of(page)
    path = tmp_path / "heavy_hitters.toml"
    listed = json.loads(invoke("changes", path, "--format", "json").stdout)
    assert {e["value"]: (e["before"] is None, e["after"] is None) for e in listed} == {
        "cd": (True, False),
        "ab": (False, True),
    }
    assert re.search(r"ab +fell .*% +unknown", invoke("changes", path).stdout)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("delta", ["", "delta = 1e-6"])
def test_the_guarantee_names_a_delta_only_if_there_is_one(tmp_path, delta, released):
    config = deploy(tmp_path, budget=f"epsilon = 10\n{delta}")
    if released:
        release(config, "crashed", {0: [1000, 1000]})
    page = report(tmp_path)
    for words in (", delta 1e-06</span>", "at delta 1e-06", "is Gaussian", "more than twice"):
        assert (words in page) == bool(delta)


def test_the_bands_are_the_results_own_and_gaussian_noise_is_not_taken_for_laplace(tmp_path):
    config = deploy(tmp_path, budget="epsilon = 10\ndelta = 1e-6")
    release(config, "crashed", {0: [20, 60]})
    with Ledger(config) as ledger:
        history = read_history(ledger, ledger.config.metrics["crashed"], 0, LATEST)
    row, sigma = history.latest.estimates[1], history.latest.guarantee.noise_scale
    assert (history.low[0, 1], history.high[0, 1]) == (row.share_low, row.share_high)
    assert history.count_variance[0] == pytest.approx(2 * sigma**2)


def test_the_guarantee_has_revisions_totals_and_remembered_noise(tmp_path):
    config, metric = example(tmp_path, "one_bit_mean")
    for revision in range(3):
        release(config, metric.name, {0: [700, 300]}, revision=revision)
    with Ledger(config) as ledger:
        text = text_of(render_page(ledger))
    assert "Revised: 1 window. All releases of one window together: at most 20.09" in text
    assert re.search(r"lifetime of reports of one unchanged value: 2.718\S+ epsilon 1 ", text)
    # Any day touches five windows of six hours. Revisions could use up the budget of 120.
    assert re.search(r"day \S+ 5 120 week \S+ 29 120 year \S+ 1,461 1,560", text)


def test_a_withheld_revision_and_a_missing_window_are_told_apart(tmp_path):
    config = deploy(tmp_path, budget="epsilon = 0.2")
    release(config, "crashed", {0: [700, 300], 3: [700, 300]})
    release(config, "crashed", {0: [700, 300]}, revision=1)
    release(config, "crashed", {4: [700, 300], 5: [700, 300]})
    text = text_of(report(tmp_path))
    assert "1 January 2026: a revision was withheld, because the budget app" in text
    assert "2 to 3 January 2026: not released." in text
    assert "It withheld 2 windows of crashed : 5 to 6 January 2026." in text
    assert "2 windows withheld by the budget app , including the latest" in text


def test_a_metric_too_large_to_read_whole_says_so(tmp_path, monkeypatch):
    release(deploy(tmp_path), "crashed", dict.fromkeys(range(5), (700, 300)))
    assert "so many values" not in report(tmp_path)
    monkeypatch.setattr(limits, "MOST_POINTS_READ", 6)
    page = report(tmp_path)
    assert "cover only its last 3 windows" in page
    assert [each["windows"] for each in packed_descriptions(page)] == [3]
