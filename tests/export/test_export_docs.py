"""Runs the examples of docs/export.md, and checks its lists of columns."""

import re

import pytest

from hushtally.export.columns import RESULT_TABLES, TABLES
from tests.support.deployment import ROOT
from tests.support.docs import blocks
from tests.support.drafts import charge
from tests.support.exports import Folder, SQLite, export, new_ledger

PAGE = "docs/export.md"


def test_the_example_queries(tmp_path, target, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with new_ledger(tmp_path, more='segments = ["1.1", "1.10"]') as ledger:
        charge(ledger, 0, fill=500)
        charge(ledger, 1, epsilon=20)
    export(tmp_path, target.to)
    in_sqlite, in_postgresql, in_duckdb = blocks(PAGE, "sql")
    half = pytest.approx(0.5)
    if isinstance(target, SQLite):
        found = [(row["segment"], row["day"], row["share"]) for row in target.run(in_sqlite)]
        assert found == [("1.1", "2026-01-01", half), ("1.10", "2026-01-01", half)]
    elif isinstance(target, Folder):
        assert target.run(in_duckdb) == [{"segment": e, "share": half} for e in ("1.1", "1.10")]
        exec(blocks(PAGE, "python")[0], names := {})
        assert names["trend"].to_dict("records") == [{"1.1": half, "1.10": half}]
    else:
        rows = target.run(in_postgresql)
        assert [(e["status"], e["share"]) for e in rows] == [("released", half), ("withheld", None)]
        assert rows[0]["window_start"].tzinfo


def columns_under(page, header):
    text = (ROOT / page).read_text(encoding="utf-8")
    tables = "\n".join(each.split("\n\n")[0] for each in text.split(f"| {header} |")[1:])
    return set(re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (.*?) \|", tables, re.M))))


def test_the_manual_lists_every_column():
    assert columns_under(PAGE, "Columns of `windows`") == set(list(TABLES["windows"])[4:])
    assert columns_under("docs/results.md", "Column") == set().union(*RESULT_TABLES.values())
