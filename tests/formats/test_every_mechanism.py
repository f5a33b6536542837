"""A whole project of format 1, with a metric for each mechanism and kind of tally.

Days 1 and 2 are published and day 2 is revised. Day 3 is charged, but its run died before it could
decode. `reports` and the collector's `incoming` hold day 4. `state` was written in /srv/app.
"""

import csv
import json

import pytest

from hushtally import load_config
from hushtally.errors import InputError
from hushtally.pipelines.batch import run
from hushtally.privacy.ledger import Ledger
from hushtally.runs.prepare import Request
from tests.support.batch_site import files_in
from tests.support.deployment import day, no_noise
from tests.support.invoking import invoke


@pytest.fixture
def project(old):
    return old / "every_mechanism"


@pytest.fixture
def config(project):
    return load_config(project / "hushtally.toml")


def test_every_result_is_published_again_byte_for_byte_and_free(project):
    invoke("run", project / "hushtally.toml", project / "reports", "--to", "2026-01-04")
    before, after = files_in(project / "published"), files_in(project / "releases")
    assert len(before) == 12 + 12 * 2 * 2
    assert {name: after[name] for name in before} == before
    assert len(after) == len(before) + 12 * 2
    (now,) = json.loads(invoke("budget", project / "hushtally.toml", "--format", "json").stdout)
    (then,) = json.loads((project / "budget.json").read_text())
    assert {key: now[key] for key in then} == then


def test_every_noisy_tally_decodes_to_the_same_unbiased_estimates(project, config):
    def estimates(text):
        rows = csv.DictReader(text.splitlines())
        return {
            (row["segment"], row.get("value")): float(row.get("raw_count") or row["raw_mean"])
            for row in rows
        }

    for name in config.metrics:
        flags = ("--metric", name, "--rollup", "3d", "--format", "csv")
        now = estimates(invoke("query", project / "hushtally.toml", *flags).stdout)
        then = estimates((project / f"rollups/{name}.csv").read_text())
        assert then
        assert now == pytest.approx(then, abs=1e-3)


def test_report_files_and_a_collectors_folder_release_one_more_window(project, config):
    kept = files_in(project / "rejected")
    inputs = [str(project / "reports"), str(project / "incoming")]
    run(config, Request(inputs=inputs, until=day(4)), sampler=no_noise)
    with Ledger(config) as ledger:
        assert ledger.release(("response", day(3), 0)).cells.sum() == 200 + 5
        assert ledger.release(("unary", day(3), 0)).cells[0, 0, -1] == 200
        assert all(day(3) in ledger.current_revisions(name) for name in config.metrics)
    assert kept.items() <= files_in(project / "rejected").items()


def test_state_from_another_place_calls_nothing_late_and_misses_a_file(project, config):
    for file in (project / "reports").iterdir():
        file.touch()
    (project / "reports/day4.tfrecord.gz").unlink()
    inputs = [str(project / "reports"), str(project / "incoming")]
    assert run(config, Request(inputs=inputs, until=day(3))).read_counts.rejected == {}
    with pytest.raises(InputError, match=f"{project}/reports/day4.tfrecord.gz was read"):
        run(config, Request(inputs=inputs, until=day(4)))


def test_only_tallies_that_do_not_depend_on_the_candidates_take_another_list(project):
    (project / "other.txt").write_text("ant\ndog\n")
    command = ("query", project / "hushtally.toml", "--candidates", project / "other.txt")
    assert "dog" in invoke(*command, "--metric", "sketch_cells").stdout
    refusal = invoke(*command, "--metric", "sketch_candidates", exit_code=2)
    assert "depend on its candidates" in refusal.stderr
