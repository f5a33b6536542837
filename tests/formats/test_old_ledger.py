"""Three days are released and the second is revised. `theme` ran out of budget after two."""

import csv
import json
from dataclasses import replace

import pyarrow.parquet
import pytest

from hushtally.changes.history import read_history
from hushtally.pipelines.batch import run
from hushtally.privacy.ledger import Ledger
from hushtally.queries.query import decoded_again
from hushtally.queries.stored import stored_results
from hushtally.results.csv_rows import published_csv
from hushtally.runs.prepare import Request
from tests.support.batch_site import files_in
from tests.support.deployment import day, no_noise
from tests.support.drafts import charge
from tests.support.invoking import invoke


def query(old, metric, *flags):
    result = invoke("query", old / "hushtally.toml", "--metric", metric, "--format", "csv", *flags)
    return list(csv.DictReader(result.stdout.splitlines()))


def spent(old):
    budgets = json.loads(invoke("budget", old / "hushtally.toml", "--format", "json").stdout)
    return {each["budget"]: each["lifetime_spend"] for each in budgets}


@pytest.mark.parametrize(
    ("metric", "segment", "value", "figures"),
    [
        ("crashed", "linux", "yes", [("0", 100.87926), ("1", 113.652936), ("0", 124.611106)]),
        ("home_page", "", "b.example", [("0", 524.324503), ("1", 609.18804), ("0", 466.462642)]),
        ("minutes", "", None, [("0", 111.056444), ("1", 118.857539), ("0", 110.416588)]),
        ("theme", "", "dark", [("0", 999.73995), ("0", 985.858884)]),
    ],
)
def test_query_gives_what_was_published(old, metric, segment, value, figures):
    rows = [r for r in query(old, metric) if (r["segment"], r.get("value")) == (segment, value)]
    assert [(row["revision"], float(row["count" if value else "mean"])) for row in rows] == figures


def test_rows_without_a_fingerprint_are_read_as_the_first_generation(config):
    first = config.metrics["crashed"].mechanism.fingerprint
    with Ledger(config) as ledger:
        ledger.enroll()
        assert charge(ledger, 0).fingerprint == first  # a known window gives its stored row
    for reader in (config, replace(config, metrics={"theme": config.metrics["theme"]})):
        with Ledger(reader) as ledger:
            assert ledger.release(("crashed", day(0), 0)).fingerprint == first
            assert [list(each.kinds) for each in ledger.layouts("crashed")] == [[first]] * 3


def test_the_noisy_tallies_still_decode(old):
    (mean,) = query(old, "minutes", "--rollup", "3d")
    assert (mean["reports"], float(mean["raw_mean"])) == ("6514", pytest.approx(113.865544))
    last = query(old, "crashed", "--rollup", "3d")[-1]
    assert (last["segment"], float(last["raw_count"])) == ("windows", pytest.approx(242.31295))


def test_spending_and_withheld_windows_are_remembered(old, config):
    assert spent(old) == {"app": 7, "scarce": 1}
    with Ledger(config) as ledger:
        withheld = [(each.window, each.revision) for each in ledger.withheld("theme")]
    assert withheld == [(day(1), 1), (day(2), 0)]


def test_results_are_published_again_byte_for_byte_and_free(old):
    invoke("run", old / "hushtally.toml", old / "batch.pb", "--to", "2026-01-04")
    assert len(files_in(old / "published")) == 4 + 22
    assert files_in(old / "releases") == files_in(old / "published")
    assert spent(old) == {"app": 7, "scarce": 1}


def test_old_report_files_release_one_more_window(old, config):
    inputs = [str(old / "batch.pb"), str(old / "batches.tfrecord.gz")]
    run(config, Request(inputs=inputs, until=day(4)), sampler=no_noise)
    with Ledger(config) as ledger:
        assert ledger.release(("crashed", day(3), 0)).cells.tolist() == [[36, 11], [40, 13]]
        assert ledger.release(("minutes", day(3), 0)).cells.tolist() == [[37, 23]]
        assert ledger.release(("home_page", day(3), 0)).cells[0].tolist() == [
            [-13, -13, -11, -3, -13, -3, -11, 9, -15, -19, -13, -11, -5, -9, -13, -7, 25],
            [-5, 19, -17, -11, 1, -7, -9, -13, -23, -19, -11, -23, -13, -15, -25, -13, 35],
        ]
        assert ledger.withheld("theme")[-1].window == day(3)
    assert spent(old) == {"app": 8.75, "scarce": 1}


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_a_query_has_the_same_columns_whatever_was_stored(old, form):
    def rows(*flags):
        options = ("--metric", "crashed", "--format", form, *flags)
        output = invoke("query", old / "hushtally.toml", *options).stdout_bytes
        if form == "parquet":
            return pyarrow.parquet.read_table(pyarrow.BufferReader(output)).to_pylist()
        if form == "json":
            return json.loads(output)[0]["estimates"]
        return list(csv.DictReader(output.decode().splitlines()))

    stored, fresh = rows()[0], rows("--rollup", "1d")[0]
    assert list(stored) == list(fresh)
    for name in ("share_low", "share_high", "noisy_total", "partial"):
        assert stored[name] in ("", None)
        assert fresh[name] not in ("", None)


def test_a_published_file_without_rows_keeps_its_columns(config):
    with Ledger(config) as ledger:
        stored = next(stored_results(ledger, "crashed"))
        fresh = next(decoded_again(ledger, ledger.config.metrics["crashed"]))
    assert published_csv(replace(stored, estimates=())).endswith(b",detected\r\n")
    assert published_csv(replace(fresh, estimates=())).endswith(b",partial\r\n")


def test_the_table_gives_the_interval_of_the_count_where_no_other_was_stored(old):
    row = query(old, "theme")[0]
    lines = invoke("query", old / "hushtally.toml", "--metric", "theme").stdout.splitlines()
    assert f"{float(row['low']):,.0f} to {float(row['high']):,.0f} reports" in lines[3]


def test_the_dashboard_gives_old_shares_an_interval_no_narrower_than_a_new_one(config):
    with Ledger(config) as ledger:
        metric = ledger.config.metrics["crashed"]
        history = read_history(ledger, metric, 0, day(1))
        fresh = next(decoded_again(ledger, metric))
    for row, low, high in zip(fresh.estimates, history.low[0], history.high[0], strict=True):
        assert row.share_low - 0.02 < low < row.share_low + 0.002
        assert row.share_high - 0.002 < high < row.share_high + 0.02
