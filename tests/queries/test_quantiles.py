import csv
import io
import json

import numpy as np
import pyarrow.parquet
import pytest
from click.testing import CliRunner

from hushtally import read_results
from hushtally.cli import main
from hushtally.errors import UsageError
from tests.dashboard.ledgers import release
from tests.mechanisms.contract import tally_of
from tests.support.deployment import deploy

METRICS = """
[metrics.startup]
mechanism = "histogram"
minimum = 1
maximum = 65536
scale = "log"
buckets = 16
segments = ["fast", "slow"]
local_epsilon = 6
budget = "app"
release_epsilon = 1

[metrics.minutes]
mechanism = "d_bit_flip"
maximum = 100
buckets = 10
d = 10
local_epsilon = 8
budget = "app"
release_epsilon = 1
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("quantiles"), np.random.default_rng(0)
    config = deploy(folder, more=METRICS)

    def tallies(name, *populations):
        return [tally_of(config.metrics[name].mechanism, each, generator) for each in populations]

    first = tallies("startup", {"100": 3000}, {"3000": 1000})
    second = tallies("startup", {"10": 9000}, {"3000": 1000})
    release(config, "startup", {0: first, 1: second})
    release(config, "minutes", {0: tallies("minutes", {"25": 3000, "85": 1000})})
    return folder / "hushtally.toml"


def intervals(table):
    return [(row["segment"], row["low"], row["high"]) for row in table.to_pylist()]


def query(path, *options):
    return CliRunner().invoke(main, ["query", str(path), "--metric", "startup", *options])


def test_each_segment_has_its_own_quantiles(path):
    table = read_results(path, "startup", quantiles=[0.5, 0.9], until="2026-01-02")
    fast, slow = (64, 128), (2050, 4100)  # the edges are rounded
    assert intervals(table) == [
        *[("", *fast), ("", *slow)],
        *[("fast", *fast)] * 2,
        *[("slow", *slow)] * 2,
    ]
    assert table["estimate"][2].as_py() == pytest.approx(64 * 2**0.5, rel=0.03)


def test_d_bit_flip_has_quantiles(path):
    table = read_results(path, "minutes", quantiles="0.5, 0.9")
    assert intervals(table) == [("", 20, 30), ("", 80, 90)]


@pytest.mark.parametrize(("until", "median"), [(None, (8, 16)), ("2026-01-02", (64, 128))])
def test_a_roll_up_sums_the_windows_in_the_range(path, until, median):
    with pytest.warns(UserWarning, match="lacks"):
        table = read_results(path, "startup", quantiles=0.5, rollup="1w", until=until)
    assert intervals(table)[0] == ("", *median)


def test_every_format_holds_the_same_rows(path):
    table = read_results(path, "startup", quantiles=[0.5, 0.95])
    printed = {
        form: query(path, "--quantiles", "0.5,0.95", "--format", form).stdout_bytes
        for form in ("table", "csv", "json", "parquet")
    }
    assert pyarrow.parquet.read_table(io.BytesIO(printed["parquet"])) == table
    for rows in (json.loads(printed["json"]), [*csv.DictReader(printed["csv"].decode().split())]):
        assert list(rows[0]) == table.column_names
        assert [float(row["estimate"]) for row in rows] == table["estimate"].to_pylist()
    blocks = [each.splitlines() for each in printed["table"].decode().split("\n\n")]
    assert blocks[0][0] == "startup, 2026-01-01T00:00:00Z to 2026-01-02T00:00:00Z, all segments"
    assert blocks[0][1].split() == ["quantile", "estimate", "95%", "interval"]
    shown = [float(line.split()[1].replace(",", "")) for each in blocks for line in each[3:]]
    assert shown == pytest.approx(table["estimate"].to_pylist(), rel=1e-3)
    empty = read_results(path, "startup", quantiles=[0.5], until="2026-01-01")
    assert (empty.num_rows, empty.schema) == (0, table.schema)


@pytest.mark.parametrize("quantiles", ["", "95", "p95", "0", "0.5,1", "nan", "0,5", [], [None]])
def test_a_bad_quantile_is_refused(path, quantiles):
    with pytest.raises(UsageError, match="above 0 and below 1"):
        read_results(path, "startup", quantiles=quantiles)


def test_a_metric_that_is_no_number_is_refused(path):
    with pytest.raises(UsageError, match="does not apply to crashed"):
        read_results(path, "crashed", quantiles=[0.5])


def test_the_dashboard_shows_buckets_in_order(path, tmp_path):
    CliRunner().invoke(main, ["report", str(path), "--out", str(tmp_path / "page.html")])
    latest = (tmp_path / "page.html").read_text().split("<h4>Latest window")[1]
    buckets = read_results(path, "startup")["value"].to_pylist()[:16]
    places = [latest.index(bucket) for bucket in buckets]
    assert places == sorted(places)
