"""What every target holds, and how a later export brings it up to date."""

import json
import shutil
import signal
import subprocess
import sys

import pandas
import pyarrow.parquet
import pytest

from hushtally import read_results
from hushtally.base.json_text import to_json
from hushtally.base.times import format_time
from hushtally.config.load import load_config
from hushtally.export import windows
from hushtally.export.destination import destination
from hushtally.privacy.ledger import Ledger
from hushtally.results.decode import decode
from hushtally.results.documents import keep_documents
from hushtally.results.publishing import stored_documents
from tests.support.deployment import ROOT, day, write_config
from tests.support.drafts import charge, metric_table
from tests.support.exports import NUMBERS, Folder, PostgreSQL, SQLite, export, new_ledger
from tests.support.released_formats import upgraded_copy

V1 = ROOT / "tests/formats/v1"
AWKWARD = ["1.1", "1.10", "007", "7", "NA", "null", "</script>", '"; DROP', "'; DROP --", "=1+1"]
AWKWARD += ["a\nb", "%s :x ?", "a\\0", "日本", "a", "a\0", "a␀", "a␛␀", "a␛\0"]
IN_POSTGRESQL = {"a\0": "a␀", "a␀": "a␛␀", "a␛␀": "a␛␛␛␀", "a␛\0": "a␛␛␀"}


def cells(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def assert_same_as_query(rows, table):
    expected = table.drop_columns(["window_start", "window_end"])
    found = cells(rows, *expected.column_names)
    assert found
    assert sorted(found) == sorted(cells(expected.to_pylist(), *expected.column_names))


def test_the_tables_hold_what_query_gives(tmp_path, target):
    with new_ledger(tmp_path, more='segments = ["a", "b"]' + NUMBERS) as ledger:
        for metric in ledger.config.metrics:
            charge(ledger, 0, fill=500, metric=metric)
    assert "3 written, 0 up to date" in export(tmp_path, target.to)
    found, config = target.everything(), ledger.config
    assert_same_as_query(found["estimates"], read_results(config, ["crashed", "startup"]))
    assert_same_as_query(found["means"], read_results(config, "minutes"))
    quantiles = read_results(config, "startup", quantiles=windows.QUANTILES)
    assert_same_as_query(found["quantiles"], quantiles)
    names = "window_start", "window_end", "noisy_total", "local_epsilon", "release_epsilon"
    assert cells(found["windows"], *names, "budget_left", "noise")[0] == (
        *("2026-01-01T00:00:00Z", "2026-01-02T00:00:00Z"),
        *(2000, 2, 0.1, 9.9, "laplace"),
    )
    # A span of one day can overlap two windows.
    assert json.loads(found["windows"][0]["totals"])[0]["release"] == 0.2


def test_only_new_and_revised_windows_are_read(tmp_path, target, monkeypatch):
    read = []

    def watched(ledger, keys):
        read.extend(key[1:] for key in keys)
        return stored_documents(ledger, keys)

    with new_ledger(tmp_path) as ledger:
        charge(ledger, 1, fill=10)
        charge(ledger, 2, fill=20)
        export(tmp_path, target.to)
        monkeypatch.setattr(windows, "stored_documents", watched)
        assert "0 written, 2 up to date" in export(tmp_path, target.to)
        charge(ledger, 0, fill=5)
        charge(ledger, 1, fill=15, revision=1)
    assert "2 written, 1 up to date" in export(tmp_path, target.to)
    assert read == [(day(0), 0), (day(1), 1)]
    expected = [(0, 10), (0, 10), (1, 30), (1, 30), (0, 40), (0, 40)]
    assert cells(target.rows("estimates"), "revision", "noisy_total") == expected
    assert cells(target.rows("windows"), "times_released") == [(1,), (2,), (1,)]


def test_withheld_windows_are_shown_until_they_are_released(tmp_path, target):
    names = "status", "revision", "withheld_revision", "withheld_epsilon", "release_epsilon"
    with new_ledger(tmp_path, budget="epsilon = 1") as ledger:
        charge(ledger, 0, fill=10)
        export(tmp_path, target.to)
        charge(ledger, 0, revision=1, epsilon=2)
        charge(ledger, 1, epsilon=3)
        export(tmp_path, target.to)
        assert cells(target.rows("windows"), *names) == [
            ("released", 0, 1, 2, 0.1),
            ("withheld", 0, 0, 3, None),
        ]
        assert cells(target.rows("estimates"), "window_start") == [(format_time(day(0)),)] * 2
        charge(ledger, 1, retry=True)
    assert "1 written" in export(tmp_path, target.to)
    assert cells(target.rows("windows"), *names)[1] == ("released", 0, None, None, 0.1)


def test_what_was_deleted_comes_back(tmp_path, target):
    with new_ledger(tmp_path) as ledger:
        for number in range(3):
            charge(ledger, number, fill=10)
    export(tmp_path, target.to)
    whole = target.rows("estimates"), target.rows("windows")
    target.damage("estimates", 0)
    target.damage("windows", 2)
    assert "2 written, 1 up to date" in export(tmp_path, target.to)
    assert (target.rows("estimates"), target.rows("windows")) == whole
    target.drop("estimates")
    assert "3 written" in export(tmp_path, target.to)
    assert (target.rows("estimates"), target.rows("windows")) == whole


@pytest.mark.slow
def test_a_revision_without_rows_leaves_none(tmp_path, target):
    folder = upgraded_copy("v1/every_mechanism", tmp_path / "old")

    def found():
        return [row for row in target.rows("estimates") if row["metric"] == "hitters"]

    export(folder, target.to)
    assert found()
    assert {row["metric"] for row in target.rows("quantiles")} == {"buckets"}
    with Ledger(load_config(folder / "hushtally.toml")) as ledger:
        assert {row["metric"] for row in target.rows("windows")} == set(ledger.config.metrics)
        for start, revision in ledger.current_revisions("hitters").items():
            charge(ledger, (start - day(0)) // 86400, metric="hitters", revision=revision + 1)
    export(folder, target.to)
    assert not found()
    assert ": 0 written" in export(folder, target.to)


def test_the_first_release_and_its_removed_metrics_are_exported(tmp_path, target):
    folder = shutil.copytree(V1, tmp_path / "old")
    config = folder / "hushtally.toml"
    config.write_text(config.read_text().split("[metrics.home_page]")[0])
    export(folder, target.to)
    found = target.everything()
    assert_same_as_query(found["means"], read_results(config, "minutes"))
    shares = read_results(config, ["crashed", "home_page", "theme"])
    assert_same_as_query(found["estimates"], shares)
    assert {row["share_low"] for row in found["estimates"]} == {None}
    assert ("theme", "withheld") in cells(found["windows"], "metric", "status")


def test_a_release_that_cannot_be_decoded_stops_no_other_metric(tmp_path):
    folder = shutil.copytree(V1, tmp_path / "old")
    config, target = folder / "hushtally.toml", SQLite(tmp_path / "out.db")
    config.write_text(config.read_text().split("[metrics.home_page]")[0])
    SQLite(folder / "ledger.db").run("UPDATE releases SET result = NULL WHERE metric = 'home_page'")
    assert "could not export all of home_page" in export(folder, target.to, exit_code=1)
    assert {row["metric"] for row in target.rows("windows")} == {"crashed", "minutes", "theme"}


def test_a_removed_histogram_keeps_its_quantiles(tmp_path, target):
    with new_ledger(tmp_path, more=NUMBERS) as ledger:
        charge(ledger, 0, fill=500, metric="startup")
    write_config(tmp_path)
    export(tmp_path, target.to)
    assert cells(target.rows("quantiles"), "quantile") == [(e,) for e in windows.QUANTILES]


def test_text_stays_text(tmp_path, target):
    names, segments = ["007", "1.1", "1.10", "NA", "null"], ["007", "1.1", "1.10", "NA", "null"]
    more = "".join(metric_table(f'"{name}"', more=f"segments = {segments}") for name in names)
    listed = json.dumps([each.replace("\n", "BREAK") for each in AWKWARD])
    with new_ledger(tmp_path, more=more.replace('["no", "yes"]', listed)) as ledger:
        for name, metric in ledger.config.metrics.items():
            if name in names:
                # Only a discovered string can hold a line break, so it is put in the result.
                document = to_json(decode(metric, charge(ledger, 0, fill=10, metric=name)))
                keep_documents(ledger, {(name, day(0), 0): document.replace(b"BREAK", rb"\n")})
    export(tmp_path, target.to)
    stored = IN_POSTGRESQL if isinstance(target, PostgreSQL) else {}
    values = {stored.get(each, each) for each in AWKWARD}
    assert len(values) == len(AWKWARD)
    expected = sorted((n, s, v) for n in names for s in ["", *segments] for v in values)
    key = ["metric", "segment", "value"]
    assert cells(target.rows("estimates"), *key) == expected
    if isinstance(target, Folder):
        frame = pandas.read_parquet(target.path / "estimates")
        assert sorted(frame[key].itertuples(index=False, name=None)) == expected
        assert frame[key].nunique().tolist() == [5, 6, len(AWKWARD)]
        assert str(frame["window_start"].dtype) == "datetime64[ms, UTC]"
    table = "hushtally_estimates"
    if isinstance(target, Folder):
        table = f"read_parquet('{target.path}/estimates/**/*.parquet', hive_partitioning = true)"
    where = " AND ".join(f"{name} = '1.10'" for name in key)
    assert target.run(f"SELECT count(*) AS n FROM {table} WHERE {where}") == [{"n": 1}]


def test_an_older_ledger_deletes_nothing(tmp_path, target):
    with new_ledger(tmp_path) as ledger:
        shutil.copy(ledger.config.ledger, tmp_path / "copy")
        charge(ledger, 0)
    export(tmp_path, target.to)
    shutil.copy(tmp_path / "copy", ledger.config.ledger)
    assert "the ledger lacks 1 of the windows" in export(tmp_path, target.to)
    assert len(target.rows("windows")) == 1


# Dies when a window's estimates have been replaced, and its row in `windows` has not.
DYING = """
import os, pathlib, signal, sqlalchemy
from hushtally.cli import main

def die_if(condition):
    if condition:
        os.kill(os.getpid(), signal.SIGKILL)

rename = os.replace
os.replace = lambda old, new: die_if(pathlib.Path(new).parent.name == "windows") or rename(old, new)
sqlalchemy.event.listen(
    sqlalchemy.Engine,
    "before_cursor_execute",
    lambda *each: die_if(each[2].startswith("INSERT INTO hushtally_windows")),
)
main()
"""


@pytest.mark.slow
def test_a_killed_export_is_finished_by_the_next(tmp_path, target):
    with new_ledger(tmp_path) as ledger:
        charge(ledger, 0, fill=10)
        export(tmp_path, target.to)
        charge(ledger, 0, fill=20, revision=1)
    command = [sys.executable, "-c", DYING, "export", tmp_path / "hushtally.toml"]
    assert subprocess.run([*command, "--to", target.to]).returncode == -signal.SIGKILL
    is_folder = isinstance(target, Folder)
    assert cells(target.rows("estimates"), "revision") == [(int(is_folder),)] * 2
    assert cells(target.rows("windows"), "revision") == [(0,)]
    assert bool(list(tmp_path.rglob("*.tmp"))) == is_folder
    assert "1 written" in export(tmp_path, target.to)
    assert cells(target.rows("estimates") + target.rows("windows"), "revision") == [(1,)] * 3
    assert not list(tmp_path.rglob("*.tmp"))


@pytest.mark.slow
def test_a_second_export_waits_and_then_writes_the_newest_revision(tmp_path, target):

    command = [sys.executable, "-m", "hushtally", "export", tmp_path / "hushtally.toml"]
    with new_ledger(tmp_path) as ledger:
        charge(ledger, 0, fill=10)
        with destination(target.to, ledger.config, lambda path: False).open(ledger.id):
            rivals = [
                subprocess.Popen([*command, "--to", target.to], stderr=subprocess.PIPE, text=True)
                for _ in range(2)
            ]
            assert all("waiting" in each.stderr.readline() for each in rivals)
            charge(ledger, 0, fill=20, revision=1)
    said = sorted(each.communicate()[1].split(": ")[-1] for each in rivals)
    assert said == ["0 written, 1 up to date\n", "1 written, 0 up to date\n"]
    assert cells(target.rows("estimates"), "revision") == [(1,)] * 2


def as_format_1(target):
    if not isinstance(target, Folder):
        target.run("ALTER TABLE hushtally_windows DROP COLUMN outage_seconds")
        target.run("UPDATE hushtally_export SET format_version = 1")
        return
    versions = b'"format_version":2', b'"format_version":1'
    marker = target.path / "hushtally-export.json"
    marker.write_bytes(marker.read_bytes().replace(*versions))
    for path in target.path.glob("*/*.parquet"):
        table = pyarrow.parquet.read_table(path)
        footer = {"hushtally": table.schema.metadata[b"hushtally"].replace(*versions)}
        table = table.select([each for each in table.column_names if each != "outage_seconds"])
        pyarrow.parquet.write_table(table.replace_schema_metadata(footer), path)


def test_an_export_of_format_1_is_upgraded_in_place(tmp_path, target):
    with new_ledger(tmp_path) as ledger:
        charge(ledger, 0, fill=500)
        charge(ledger, 1, epsilon=20)
    export(tmp_path, target.to)
    fresh = target.everything()
    assert cells(fresh["windows"], "outage_seconds") == [(0,), (None,)]
    as_format_1(target)
    assert "outage_seconds" not in target.rows("windows")[0]
    for _ in range(2):
        assert "0 written, 2 up to date" in export(tmp_path, target.to)
        assert target.everything() == fresh
