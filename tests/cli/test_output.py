"""Several metrics in one query, and output that cannot be shown or written."""

import csv
import io
import json
import os
import subprocess
import sys

import pyarrow.parquet
import pytest

from hushtally import read_results
from tests.support.invoking import invoke

CONFIG = """
start = 2026-01-01
window = "1d"
budgets.b.epsilon = 10
[metrics]
city = {mechanism = "randomized_response", values = ["1", "東京"], SHARED}
age = {mechanism = "one_bit_mean", maximum = 9, SHARED}
word = {mechanism = "heavy_hitters", max_length = 2, threshold = 0.5, SHARED}
""".replace("SHARED", 'local_epsilon = 2, budget = "b", release_epsilon = 1')
BOTH = ("--metric", "city", "--metric", "age", "--metric", "city")


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    (path := folder / "c.toml").write_text(CONFIG, encoding="utf-8")
    (folder / "p.csv").write_text("value,count\n1,1\n")
    invoke("init", path)
    for name in ("city", "age", "word"):
        options = ("--population", folder / "p.csv", "--clients", 500, "--at", "2026-01-01")
        invoke("simulate", path, "--metric", name, *options, "--out", folder / f"in/{name}.pb")
    invoke("run", path, folder / "in", "--to", "2026-01-02")
    return path


def test_every_format_holds_every_metric_once(config):
    def query(form):
        return invoke("query", config, *BOTH, "--format", form)

    assert [each["metric"] for each in json.loads(query("json").stdout)] == ["city", "age"]
    assert query("table").stdout.count(", 2026-01-01T00:00:00Z to ") == 2
    rows = csv.DictReader(io.StringIO(query("csv").stdout))
    filled = [(row["metric"], bool(row["share"]), bool(row["mean"])) for row in rows]
    assert filled == [("city", True, False)] * 2 + [("age", False, True)]
    assert "both shares and means" in query("csv").stderr
    table = pyarrow.parquet.read_table(io.BytesIO(query("parquet").stdout_bytes))
    assert (table["share"].null_count, table["mean"].null_count) == (1, 2)
    assert table == read_results(config, ["city", "age"])


def test_heavy_hitters_take_no_candidates(config):
    done = invoke("query", config, "--metric", "word", "--candidates", "x", exit_code=2)
    assert "discovers its values" in done.stderr


def query_into(stdout, config, form="table"):
    command = [sys.executable, "-m", "hushtally", "query", config, *BOTH, "--format", form]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    return subprocess.run(
        command, stdout=stdout, stderr=subprocess.PIPE, env=environment, check=False
    )


def test_only_a_table_follows_the_terminals_encoding(config):
    assert rb"\u6771\u4eac" in query_into(subprocess.PIPE, config).stdout
    assert "東京".encode() in query_into(subprocess.PIPE, config, "csv").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_an_error_with_a_cure(config):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        done = query_into(full, config)
    assert done.returncode == 1
    assert done.stderr.endswith(b"free some space and try again\n")
