"""Every way of reading results shows which windows an outage may have thinned."""

import json

import apache_beam as beam
import pytest

from hushtally import transforms
from hushtally.base.times import DAY, format_time
from hushtally.changes.finding import find_changes
from hushtally.privacy.ledger import Ledger
from tests.collect.test_outages import collector
from tests.dashboard.ledgers import release
from tests.dashboard.test_page import report, text_of
from tests.support.deployment import answers, day, deploy
from tests.support.invoking import invoke


def thinned(folder, seconds):
    """On day 5 the reports are few, and of other devices."""
    cells = {number: [80_000, 20_000] for number in range(8)} | {5: [10_000, 10_000]}
    release(config := deploy(folder), "crashed", cells, outages={5: seconds, 7: 60})
    return config


@pytest.mark.parametrize(("seconds", "is_listed"), [(0, True), (120, True), (DAY // 2, False)])
def test_a_thinned_window_is_no_change(tmp_path, seconds, is_listed):
    with Ledger(thinned(tmp_path, seconds)) as ledger:
        assert bool(find_changes(ledger).found) == is_listed


def test_queries_and_the_page_show_the_mark(tmp_path):
    thinned(tmp_path, 3600)
    path = tmp_path / "hushtally.toml"

    def marks(*options):
        results = json.loads(invoke("query", path, "--format", "json", *options).stdout)
        return [each["outage_seconds"] for each in results]

    assert marks() == [0, 0, 0, 0, 0, 3600, 0, 60]
    assert sum(marks("--rollup", "7d")) == 3660
    note = "crashed 2026-01-06T00:00:00Z may lack reports, because devices could not deliver"
    assert f"{note} for up to 1h" in invoke("query", path).stderr
    compared = invoke("compare", path, "--metric", "crashed", "--before", "2026-01-04")
    assert "could not deliver for up to 61m" in compared.stderr
    page = text_of(report(tmp_path))
    assert "6 January 2026: devices could not deliver for up to 1 hour." in page
    assert "An outage of up to 1 minute in the latest window" in page


def test_a_pipeline_of_the_users_own_marks_its_windows(tmp_path):
    config = deploy(tmp_path)
    folder = collector(tmp_path / "in", (0, day(1) + 100), (day(1) + 700, day(3)))
    (tmp_path / "in/COMPLETE").write_text(format_time(day(3)))
    for number in range(2):
        (tmp_path / f"in/{number}.pb").write_bytes(answers(day(number), 1))
    with beam.Pipeline("FnApiRunner") as pipeline:
        (
            pipeline
            | transforms.ReadBatches([folder])
            | transforms.ParseReports(config)
            | transforms.TallyReports(config, until="2026-01-03")
            | transforms.LaplaceRelease(config)
        )
    with Ledger(config) as ledger:
        assert ledger.outages("crashed") == {day(1): 600}
