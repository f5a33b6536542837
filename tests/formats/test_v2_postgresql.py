"""A PostgreSQL ledger of format 2, restored from its dump. It has Laplace and Gaussian budgets.

Days 1 and 2 are published, day 2 is revised, and day 3 is in `reports`. From day 2, `shell` has a
second generation, and `crashed` is out of budget. The other metrics set no `lateness`. Their names
end in their `tally` or `noise_on`, if they set one.
"""

import csv
import json

import psycopg
import pytest

from hushtally import load_config
from hushtally.pipelines.batch import run
from hushtally.privacy.ledger import Ledger
from hushtally.runs.prepare import Request
from tests.support.batch_site import files_in
from tests.support.deployment import day, no_noise
from tests.support.invoking import invoke

pytestmark = pytest.mark.engines


@pytest.fixture
def project(v2):
    return v2 / "postgresql"


@pytest.fixture
def path(project, ledger_lines, postgres):
    """The configuration's path, once it names the restored ledger."""
    path = project / "hushtally.toml"
    path.write_text(ledger_lines + path.read_text())
    with psycopg.connect(load_config(path).ledger, password=postgres.password) as connection:
        connection.execute((project / "ledger.sql").read_bytes())
    return path


def printed(*arguments):
    return json.loads(invoke(*arguments, "--format", "json").stdout)


def test_results_are_published_again_byte_for_byte_and_free(project, path):
    invoke("run", path, project / "reports", "--to", "2026-01-03")
    published = files_in(project / "published")
    assert len(published) == 9 + 2 * (8 * 2 + 1)
    assert files_in(project / "releases") == published
    budgets = json.loads((project / "budget.json").read_text())
    for now, then in zip(printed("budget", path), budgets, strict=True):
        assert now.items() >= then.items()


def test_revisions_and_withheld_windows_are_remembered(path):
    with Ledger(load_config(path)) as ledger:
        assert ledger.current_revisions("shell") == {day(0): 0, day(1): 1}
        withheld = {(each.window, each.revision) for each in ledger.withheld("crashed")}
    assert withheld == {(day(1), 0), (day(1), 1)}


def test_every_kind_of_tally_decodes_to_the_same_unbiased_estimates(project, path):
    def raw_counts(text):
        rows = csv.DictReader(text.splitlines())
        return {(row["metric"], row["value"]): float(row["raw_count"]) for row in rows}

    results = [json.loads(each.read_text()) for each in project.glob("published/*/*.json")]
    kinds = {each["guarantee"]["tally"].partition(":")[0] for each in results}
    assert kinds == {"plain", "clipped", "counted", "list"}
    then = raw_counts((project / "rollup.csv").read_text())
    assert {metric for metric, _ in then} == {each["metric"] for each in results}
    now = raw_counts(invoke("query", path, "--rollup", "2d", "--format", "csv").stdout)
    assert now == pytest.approx(then, abs=1e-3)


@pytest.mark.parametrize("metric", ["hashing_least_noise", "sketch", "sketch_candidates"])
def test_tallied_candidates_stay_fixed(path, metric):
    before, heading, after = path.read_text().partition(f"[metrics.{metric}]")
    path.write_text(before + heading + after.replace('"cat"', '"cow"', 1))
    refusal = invoke("init", path, exit_code=2).stderr
    assert metric in refusal
    assert "candidates" in refusal


def test_one_more_window_is_charged_on_top_of_both_kinds_of_budget(project, path):
    request = Request(inputs=[str(project / "reports")], until=day(3))
    run(load_config(path), request, sampler=no_noise)
    results = printed("query", path, "--from", "2026-01-03")
    assert [each["noisy_total"] for each in results] == [100] * 8
    (shell,) = (each for each in results if each["metric"] == "shell")
    assert [each["reports"] for each in shell["generations"]] == [60, 40]
    spent = {each["budget"]: each["lifetime_spend"] for each in printed("budget", path)}
    # Eight Gaussian releases of epsilon 0.5, of which six were stored.
    assert spent == {"app": 12, "scarce": 0.5, "year": pytest.approx(1.52, abs=1e-2)}
    assert files_in(project / "published").items() < files_in(project / "releases").items()
