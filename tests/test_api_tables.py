import io
from datetime import UTC, datetime

import polars
import pyarrow.parquet
import pytest
from click.testing import CliRunner

from hushtally import read_results
from hushtally.cli import main
from hushtally.pipelines import batch
from hushtally.runs.prepare import Request
from tests.support.deployment import answers, day, deploy, no_noise


@pytest.fixture(scope="module")
def config_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for number in range(2):
        (folder / f"{number}.pb").write_bytes(answers(day(number), *[1] * 100))
    batch.run(deploy(folder), Request(inputs=[str(folder)], until=day(2)), sampler=no_noise)
    return folder / "hushtally.toml"


def test_results_go_to_polars_with_their_types(config_path):
    table = read_results(config_path, "crashed", since="2026-01-02")
    frame = polars.from_arrow(table)
    assert frame.filter("detected")["value"].to_list() == ["yes"]
    assert frame["count"].to_list() == [0, 100]
    assert frame["window_start"][0] == datetime(2026, 1, 2, tzinfo=UTC)


def test_an_empty_range_keeps_the_columns(config_path):
    empty = read_results(config_path, "crashed", until="2026-01-01")
    assert (empty.num_rows, empty.schema) == (0, read_results(config_path, "crashed").schema)


def test_a_roll_up_warns_of_the_windows_that_it_lacks(config_path):
    with pytest.warns(UserWarning, match="lacks"):
        week = read_results(config_path, "crashed", rollup="1w")
    assert week["count"].to_pylist() == [0, 200]


def test_parquet_holds_the_same_table(config_path):
    arguments = ["query", str(config_path), "--metric", "crashed", "--format", "parquet"]
    written = CliRunner().invoke(main, arguments).stdout_bytes
    assert pyarrow.parquet.read_table(io.BytesIO(written)) == read_results(config_path, "crashed")
