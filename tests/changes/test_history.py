"""Reading, planning and auditing a metric that changed, and one that was removed."""

import json
import os
import re
import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from hushtally import load_config, read_results
from hushtally.base.times import DAY, format_time
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.results.capacity import demand_of
from hushtally.results.publishing import republish
from tests.dashboard.browsing import CHROMIUM, chromium
from tests.support.batch_site import Site, files_in
from tests.support.deployment import ROOT, day, write_config
from tests.support.invoking import invoke

OLD = 'mechanism = "randomized_response"\nvalues = ["bash", "zsh"]\nlocal_epsilon = 2\n'
NEW = 'mechanism = "unary_encoding"\nvalues = ["bash", "zsh", "fish"]\nlocal_epsilon = 3\n'
EARLIER = f"[[metrics.shell.earlier]]\n{OLD}"


def shell(mechanism, segments, more=""):
    return (
        f'[budgets.own]\nepsilon = 100\n[metrics.shell]\n{mechanism}budget = "own"\n'
        f'release_epsilon = 1\nsegments = {[*segments, "other"]}\nother_segment = "other"\n{more}'
    )


def release(folder, number, more, holders=(2000, 1000)):
    """Configures `shell` on this day, and releases reports from so many of each generation."""
    config = load_config(write_config(folder, more=more))
    Ledger.create(config)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: day(number) - 1.5)
        ledger = Ledger(config)
        ledger.enroll()
    with ledger:
        metric, parts = ledger.config.metric("shell").at(day(number)), []
        coins = SimulatedCoins(np.random.default_rng(number))
        for mechanism, count in zip(metric.mechanisms, holders, strict=False):
            parts.append(np.zeros((len(metric.segments), *mechanism.shape), np.int64))
            for cells in parts[-1]:
                mechanism.tally(
                    mechanism.encode(["bash", "zsh"], np.arange(count) % 2, coins), cells
                )
        cells = np.hstack([each.reshape(len(each), -1) for each in parts]).reshape(metric.shape)
        ledger.charge([draft(metric, Tally("shell", day(number), cells))], 0)
        republish(ledger, [("shell", day(number), 0)])
    return folder / "hushtally.toml"


@pytest.fixture
def changed(tmp_path):
    """Ten days with a segment of their own, and a second generation from the third on."""
    for number in range(10):
        mechanism, more = (OLD, "") if number < 2 else (NEW, EARLIER)
        holders = (300 * number + 300, 3000 - 300 * number)
        path = release(tmp_path, number, shell(mechanism, [f"v{number}"], more), holders)
    return path


def test_query_marks_changes_and_shows_each_generations_share(changed):
    new, old = load_config(changed).metric("shell").generations
    for options in ((), ("--rollup", "2d"), ("--rollup", "1w")):
        shown = invoke("query", changed, "--metric", "shell", *options)
        assert (
            f"shell changed at {format_time(day(2))}: generation {new} (unary_encoding, local "
            "epsilon 3) began; the segment v2 was added; the segment v1 was dropped"
        ) in shown.stderr
        assert "not every generation could report fish" in shown.stderr
        assert "from generation" not in shown.stderr
        assert all(each in shown.stdout for each in ("(partial)", "share of reports"))
        assert "v9 was added" in shown.stderr
    rows = invoke("query", changed, "--metric", "shell", "--format", "csv")
    assert f"from generation {old}" in rows.stderr
    before = invoke("query", changed, "--metric", "shell", "--to", "2026-01-02")
    assert "partial" not in before.output
    assert "changed" not in before.output
    with pytest.warns(UserWarning, match="shell") as notes:
        read_results(changed, "shell")
    assert sum("changed at" in str(each.message) for each in notes) == 9


def test_a_removed_metric_and_budget_read_as_they_did(changed, tmp_path):
    queries = [
        ("query", changed, "--metric", "shell", *options)
        for options in ((), ("--rollup", "1w", "--format", "json"), ("--format", "csv"))
    ]
    before, files = [invoke(*each).output for each in queries], files_in(tmp_path / "releases")
    write_config(tmp_path)
    # The device total is that of the present configuration, of which the metric is no part.
    before = [re.sub(r'("summary"|"device_total"): .*,', r"\1: null,", each) for each in before]
    assert [invoke(*each).output for each in queries] == before
    assert "crashed, shell" in invoke("query", changed, "--metric", "shel", exit_code=2).stderr
    shutil.rmtree(tmp_path / "releases")
    (tmp_path / "in").mkdir()
    invoke("run", changed, tmp_path / "in", "--to", "2026-01-11", "--allow-empty")
    assert files.items() <= files_in(tmp_path / "releases").items()
    assert "in 10 releases" in invoke("audit", changed, "--metric", "shell").stdout
    invoke("report", changed, "--out", tmp_path / "page.html")
    assert 'id="metric-shell"' in (tmp_path / "page.html").read_text()


def test_a_metric_removed_from_a_ledger_of_format_1_keeps_its_stored_results(tmp_path):
    shutil.copytree(ROOT / "tests/formats/v1", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "hushtally.toml"
    name = next(iter(load_config(path).metrics))
    query = ("query", path, "--metric", name, "--format", "csv")
    before = invoke(*query).stdout
    path.write_text(path.read_text().replace("[metrics.", "[metrics.new_"))
    assert invoke(*query).stdout == before
    assert before.count("\n") > 1
    assert "put the metric back" in invoke(*query, "--rollup", "1w", exit_code=2).stderr
    invoke("report", path, "--out", tmp_path / "page.html")
    assert "put the metric back" in (tmp_path / "page.html").read_text()


def test_retention_deletes_a_removed_metrics_files_by_their_age(tmp_path):
    top = 'retention = "30d"'
    site = Site(tmp_path, days=2, more="end = 2026-01-03")
    site.run(2)
    path = write_config(tmp_path, top=top)
    path.write_text(path.read_text().replace("metrics.crashed", "metrics.other"))
    old = time.time() - 31 * DAY
    os.utime(site.incoming / "0.pb", (old, old))
    invoke("run", path, site.incoming, "--to", "2026-01-03")
    assert [each.name for each in site.incoming.glob("*.pb")] == ["1.pb"]
    assert read_results(path, "crashed").num_rows == 4


def test_the_audit_holds_each_part_to_its_own_generation(changed, tmp_path):
    audit = ("audit", changed, "--metric", "shell", "--trials", 1000)
    honest = invoke(*audit).stdout
    assert "shell (earlier" in honest
    assert honest.count("noise scale (part") == 2
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database, database:
        last = f"WHERE window_start = {day(9)}"
        parts = json.loads(database.execute(f"SELECT parts FROM releases {last}").fetchone()[0])
        parts[1][4] *= 0.9
        database.execute(f"UPDATE releases SET parts = ? {last}", [json.dumps(parts)])
    assert f"part of generation {parts[1][0]}, has scale" in invoke(*audit, exit_code=1).stdout


def test_candidates_apply_to_an_earlier_generation_unless_its_list_is_fixed(tmp_path):
    hashed = 'mechanism = "local_hashing"\ncandidates = ["bash", "zsh"]\nlocal_epsilon = 2\n'
    (tmp_path / "list.txt").write_text("bash\nksh\n")
    for tally, exit_code, expected in (("open", 0, "ksh"), ("least_noise", 2, "depend on its")):
        (folder := tmp_path / tally).mkdir()
        more = f'tally = "{tally}"\n[[metrics.shell.earlier]]\n{hashed}cohorts = 1024\n'
        path = release(folder, 0, shell(NEW, [], more))
        options = ("--metric", "shell", "--candidates", tmp_path / "list.txt")
        assert expected in invoke("query", path, *options, exit_code=exit_code).output


def test_plan_prints_a_better_mechanism_as_a_generation_that_the_ledger_accepts(tmp_path):
    wide = OLD.replace('"zsh"', '"zsh", ' + ", ".join(f'"{each}"' for each in range(60)))
    path = release(tmp_path, 0, shell(wide, ["v1"], "start = 2026-01-01\n"))
    planned = invoke("plan", path, "--metric", "shell", "--format", "json")
    block = json.loads(planned.stdout)["metrics"][0]["best"]["block"]
    before = load_config(path).metric("shell")
    write_config(tmp_path, more=f"[budgets.own]\nepsilon = 100\n{block}")
    after = load_config(path).metric("shell")
    assert after.mechanisms[1].fingerprint == before.mechanism.fingerprint
    assert demand_of(after).seconds > demand_of(before).seconds
    assert "shell (earlier)" in invoke("init", path).stdout
    words = invoke("plan", path, "--metric", "shell").stdout.split()
    assert "adds release noise of" in " ".join(words)


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
@pytest.mark.slow
def test_the_dashboard_marks_changes_and_draws_dropped_segments(changed, tmp_path):
    invoke("report", changed, "--out", tmp_path / "page.html")
    with chromium() as browser:
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto((tmp_path / "page.html").as_uri())
        metric = page.locator("#metric-shell.drawn")
        metric.wait_for()
        assert metric.locator(".trend .shapelayer path").count() == 9
        assert metric.locator(".generations .legend bdi").count() == 2
        assert "fish" in metric.locator(".listing tr", has_text="partial").first.inner_text()
        options = metric.locator("[name=segment] option").all_inner_texts()
        assert options[3:] == [f"v{number} (dropped)" for number in range(8, 2, -1)]
        metric.screenshot(path=tmp_path / "metric.png")
        metric.locator("[name=segment]").select_option("v3 (dropped)")
        assert not errors
