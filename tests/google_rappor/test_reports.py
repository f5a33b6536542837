import numpy as np
import pytest

from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.ingest.report_files import read_batches
from hushtally.ingest.screening import screen
from hushtally.privacy.tally import Tallier, add_up
from hushtally.wire import ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.support.deployment import SHARED, START, needs_shared, write_config
from tests.support.invoking import invoke

METRIC = """[metrics.home]
mechanism = "rappor"
bits = {bits}
hashes = 2
cohorts = 8
f = 0.25
p = 0.25
q = 0.75
candidates = ["a"]
budget = "app"
release_epsilon = 1
"""
HEADER = "client,cohort,bloom,prr,irr\n"
GOOD = "secret,1,secret,secret,00000011\n"


def run_import(folder, text, *options, bits=8, more="", exit_code=0):
    config = write_config(folder, more=METRIC.format(bits=bits) + more)
    (folder / "reports.csv").write_bytes(text.encode())
    fixed = ("--metric", "home", "--at", "2026-01-01T05:00", "--out", folder / "out/a.tfrecord")
    arguments = ("rappor", "import", config, folder / "reports.csv", *fixed, *options)
    return invoke(*arguments, exit_code=exit_code)


def written(folder):
    return list(read_batches(str(folder / "out/a.tfrecord")))


@needs_shared
def test_upstreams_reports_give_exactly_its_counts(tmp_path):
    folder = SHARED / "rappor/client-reports"
    run_import(tmp_path, (folder / "reports.csv").read_bytes().decode(), bits=32)
    config, batches = RecordedConfig.assumed(load_config(tmp_path / "hushtally.toml")), Batches()
    for payload in written(tmp_path):
        batches.add(payload, Origin(appended=START))
    tallier = Tallier(config)
    for reports in screen(config, batches).accepted:
        tallier.add(reports)
    [cells] = add_up(config.metric("home"), START, tallier.drain()).cells
    counts = np.hstack([cells[:, -1:], (cells[:, :-1] + cells[:, -1:]) / 2])
    assert counts.tolist() == np.loadtxt(folder / "counts.csv", delimiter=",").tolist()


def test_identical_rows_all_count_and_a_second_import_repeats_the_ids(tmp_path):
    run_import(tmp_path, HEADER + GOOD * 2500)
    first = written(tmp_path)
    batches = [ReportBatch.FromString(payload) for payload in first]
    assert sum(len(batch.reports) for batch in batches) == 2500
    assert len({batch.id for batch in batches}) == 3
    # The other columns leave no trace, not even in the ids.
    run_import(tmp_path, HEADER + GOOD.replace("secret", "other") * 2500)
    assert written(tmp_path) == first


@pytest.mark.parametrize(
    "text",
    [
        HEADER + GOOD,
        '\ufeffReports;;\r\n\r\n"IRR";"Cohort";;\r\n"00000011";1,0;;\r\n;;\r\nIRR;Cohort\r\n',
        "cohort\tirr\n 1 \t00000011",
    ],
)
def test_reports_as_saved(tmp_path, text):
    run_import(tmp_path, text, "--segment", "y", more='segments = ["x", "y"]')
    [report] = ReportBatch.FromString(*written(tmp_path)).reports
    assert (report.cohort, report.bits, report.time, report.segment) == (1, b"\3", START, "y")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("secret,-1,secret,secret,00000011", "it is negative"),
        ("secret,8,secret,secret,00000011", "it is too large"),
        ("1,secret,secret,secret,00000011", "whole number from 0 to 7"),
        ("secret,1,secret,secret,11", "dropped leading zeros"),
        ("secret,1,secret,secret,1E+31", "turned irr into a number"),
        ('secret,1,secret,secret,"1,01E+07"', "turned irr into a number"),
        ("secret,1,secret,secret,000000011", "irr has 9 bits"),
        ("secret,1,secret,secret,00000012", "each 0 or 1"),
        ("secret,1,secret,00000011,secret", "each 0 or 1"),
        ("secret,1,secret,00000011", "expected 5 cells"),
    ],
)
def test_a_bad_row_is_named_but_not_quoted_and_leaves_no_file(tmp_path, row, cause):
    message = run_import(tmp_path, HEADER + GOOD * 1001 + row, exit_code=2).stderr
    assert "line 1003" in message
    assert cause in message
    assert "secret" not in message
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (GOOD * 2, (), "no header"),
        (HEADER, (), "no report"),
        (HEADER + '"' + GOOD + '"' + GOOD, (), "line 2: bad cell"),
        ("cohort,irr,prr\n1,00000011\n", (), "expected 3 cells"),
        (HEADER + GOOD, ("--metric", "crashed"), "not rappor"),
        (HEADER + GOOD, ("--at", "2025-01-01"), "in no window"),
        (HEADER + GOOD, ("--segment", "x"), "takes no segment"),
    ],
)
def test_refusals(tmp_path, text, options, cause):
    assert cause in run_import(tmp_path, text, *options, exit_code=2).stderr
    assert not list(tmp_path.glob("out/*"))
