"""A project of the second release, with Laplace and Gaussian budgets. It was written in /srv/app.

Days 1 to 3 are published and day 2 is revised. From day 2, `shell` has a second generation and
other segments. `crash_by_version` ran out of budget after two windows. Day 4 is in `reports` and in
`incoming`, whose collector sealed three batches, and was killed with two more in its inbox's log.
"""

import csv
import json
import shutil
from contextlib import closing

import pytest

from hushtally import load_config
from hushtally.collect.inbox import Arrival, Inbox
from hushtally.config.history import RecordedConfig
from hushtally.errors import InputError
from hushtally.ingest.duplicates import digest_of
from hushtally.pipelines.batch import run
from hushtally.privacy.ledger import Ledger
from hushtally.runs.prepare import Request
from hushtally.wire import ReportBatch
from tests.support.batch_site import files_in
from tests.support.deployment import day, no_noise
from tests.support.invoking import invoke
from tests.support.running import batches_in


@pytest.fixture
def config(v2):
    return load_config(v2 / "hushtally.toml")


def budgets(v2):
    return json.loads(invoke("budget", v2 / "hushtally.toml", "--format", "json").stdout)


def release_day_4(v2, config):
    (v2 / "incoming/COMPLETE").write_text("2026-01-05T06:00:00Z\n")
    request = Request(inputs=[str(v2 / each) for each in ("reports", "incoming")], until=day(4))
    run(config, request, sampler=no_noise)


def test_results_are_published_again_byte_for_byte_and_free(v2):
    invoke("run", v2 / "hushtally.toml", v2 / "reports", v2 / "incoming", "--to", "2026-01-04")
    assert len(files_in(v2 / "published")) == 7 + 2 * (6 * 3 + 2)
    assert files_in(v2 / "releases") == files_in(v2 / "published")
    for now, then in zip(budgets(v2), json.loads((v2 / "budget.json").read_text()), strict=True):
        assert {key: now[key] for key in then} == then


def test_revisions_and_withheld_windows_are_remembered(config):
    with Ledger(config) as ledger:
        assert ledger.current_revisions("shell") == {day(0): 0, day(1): 1, day(2): 0}
        withheld = [(each.window, each.revision) for each in ledger.withheld("crash_by_version")]
    assert withheld == [(day(1), 1), (day(2), 0)]


def test_every_noisy_tally_decodes_to_the_same_unbiased_estimates(v2):
    def estimates(text):
        return {
            (row["metric"], row["segment"], row["value"], row["partial"]): float(row["raw_count"])
            for row in csv.DictReader(text.splitlines())
        }

    now = invoke("query", v2 / "hushtally.toml", "--rollup", "3d", "--format", "csv").stdout
    then = estimates((v2 / "rollup.csv").read_text())
    assert {("shell", "1.3", "bash", "false"), ("shell", "", "nu", "true")} < then.keys()
    assert estimates(now) == pytest.approx(then, abs=1e-3)


def test_the_ledger_still_refuses_to_forget_a_generation(v2):
    path = v2 / "hushtally.toml"
    path.write_text(
        path.read_text().replace('"zsh"]\nlocal_epsilon = 2', '"zsh"]\nlocal_epsilon = 3')
    )
    assert 'mechanism = "randomized_response"' in invoke("init", path, exit_code=2).stderr


def test_a_killed_collectors_inbox_is_sealed_and_still_knows_its_batches(v2, config):
    retry = ReportBatch.FromString((v2 / "retry.pb").read_bytes())
    kept = files_in(v2 / "rejected")
    with closing(Inbox(v2 / "incoming")) as inbox:
        assert inbox.add([Arrival(digest_of(retry), day(4), retry.SerializeToString())]) == [False]
        inbox.seal(RecordedConfig.assumed(config))
    reports = [each for batch in batches_in(v2 / "incoming") for each in batch.reports]
    assert [(each.metric, each.time) for each in reports] == [("home_page", day(3))] * 5
    assert kept.items() < files_in(v2 / "rejected").items()


def test_one_more_window_is_charged_on_top_of_both_kinds_of_budget(v2, config):
    release_day_4(v2, config)
    with Ledger(config) as ledger:
        assert ledger.withheld("crash_by_version")[-1].window == day(3)
    flags = ("--from", "2026-01-04", "--format", "json")
    results = json.loads(invoke("query", v2 / "hushtally.toml", *flags).stdout)
    totals = {each["metric"]: each["noisy_total"] for each in results}
    assert (totals["shell"], totals["home_page"], totals["features"]) == (200, 100 + 3, 100)
    spent = {each["budget"]: each["lifetime_spend"] for each in budgets(v2)}
    # Fifteen Gaussian releases of epsilon 0.5, of which twelve were stored.
    assert spent == {"app": 7.5, "scarce": 1, "year": pytest.approx(2.1375, abs=1e-4)}


def test_the_state_misses_a_report_file(v2, config):
    (v2 / "reports/day4.tfrecord.gz").unlink()
    with pytest.raises(InputError, match=r"reports/day4\.tfrecord\.gz was read"):
        release_day_4(v2, config)


def test_the_state_misses_a_collector(v2, config):
    shutil.rmtree(v2 / "incoming/.collector")
    with pytest.raises(InputError, match="held a collector that is missing"):
        release_day_4(v2, config)


def test_the_collectors_record_misses_a_sealed_file(v2, config):
    shutil.rmtree(v2 / "state")
    (sealed,) = (v2 / "incoming").glob("*.tfrecord")
    sealed.unlink()
    with pytest.raises(InputError, match=sealed.name):
        release_day_4(v2, config)


def test_what_the_collector_set_aside_is_still_read(v2):
    (file,) = (v2 / "rejected").glob("*.rejected")
    rows = json.loads(invoke("inspect", v2 / "hushtally.toml", file, "--format", "json").stdout)
    assert [(row["metric"], row["rejected_as"]) for row in rows] == [
        ("unheard_of", "unknown_metric")
    ] * 3


def test_the_manifest_keeps_every_key_that_shipped_apps_read(v2):
    then = json.loads((v2 / "manifest.json").read_text())
    path = v2 / "hushtally.toml"
    assert "fixed = [" in invoke("manifest", path, exit_code=2).stderr
    path.write_text(path.read_text().replace("\nfields =", "\nfixed = []\nfields ="))
    now = json.loads(invoke("manifest", path).stdout)
    for name, entry in then["metrics"].items():
        assert {key: now["metrics"][name][key] for key in entry} == entry
