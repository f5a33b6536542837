"""Checks the real ledger and the published files. It only reads.

The sums are worked out afresh, sharing no arithmetic with the code that made the charges.
"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Row, select

from hushtally import storage
from hushtally.audit.findings import Finding, verdict_of
from hushtally.base.paths import is_url
from hushtally.base.times import format_time
from hushtally.config.epsilon import from_units
from hushtally.config.model import Config
from hushtally.privacy.ledger.ledger import Ledger
from hushtally.privacy.ledger.schema import budgets, charges, releases
from hushtally.privacy.ledger.terms import describe_per
from hushtally.results.documents import read_documents
from hushtally.results.publishing import output_files

Rows = Sequence[Row[Any]]
_MOST_NAMED = 10


class _Tables(NamedTuple):
    """The ledger's tables as they stood at one moment, without the tallies and results."""

    budgets: Rows
    charges: Rows
    releases: Rows


def _read_tables(ledger: Ledger) -> _Tables:
    paid = select(*(each for each in releases.c if each.name not in ("cells", "result")))
    queries = (select(budgets), select(charges), paid.where(~releases.c.withheld))
    with ledger.transaction() as connection:
        return _Tables(*(connection.execute(query).all() for query in queries))


def audit_records(config: Config, metric: str | None) -> Iterator[Finding]:
    # Listed first, so that a run going on meanwhile cannot make a file look unknown.
    present = _files_in(storage.join(config.output, metric) if metric else config.output)
    if not Ledger.exists(config):
        detail = f"there is no ledger at {config.ledger}, so no records were checked"
        if present:
            detail += f"; yet `output` holds {len(present):,} files"
        yield Finding(
            subject="ledger", check="exists", verdict="fail" if present else "note", detail=detail
        )
        return
    with Ledger(config) as ledger:
        tables = _read_tables(ledger)
        for budget in tables.budgets:
            if metric is None or budget.name == config.metrics[metric].budget:
                paid = [row for row in tables.releases if row.budget == budget.name]
                yield _check_totals(budget, paid, tables)
                yield _check_limit(budget, paid)
        rows = [row for row in tables.releases if metric in (None, row.metric)]
        yield _check_rows(config, rows, {budget.name for budget in tables.budgets})
        yield from _check_files(ledger, rows, present)


def _check_totals(budget: Row[Any], paid: Rows, tables: _Tables) -> Finding:
    summed: Counter[tuple[int, bool]] = Counter()
    for row in paid:
        summed[row.window_start, row.revision > 0] += row.epsilon
    stored: Counter[tuple[int, bool]] = Counter()
    for row in tables.charges:
        if row.budget == budget.name:
            stored.update({(row.window_start, False): row.firsts})
            stored.update({(row.window_start, True): row.revisions})
    faults = []
    totals = {"first releases": budget.spent_on_firsts, "revisions": budget.spent_on_revisions}
    for revised, (kind, total) in enumerate(totals.items()):
        spent = sum(amount for key, amount in summed.items() if key[1] == revised)
        if spent != int(total):
            faults.append(f"{kind} add up to {_decimal(spent)}, not {_decimal(int(total))}")
    dates = sorted({key[0] for key in (*summed, *stored) if summed[key] != stored[key]})
    faults += [f"the charge of {format_time(date)} differs from its releases" for date in dates]
    fine = f"{len(paid):,} releases add up to {_decimal(summed.total())} in all time"
    return _finding(f"budget {budget.name}", "stored totals", faults, fine)


class _Spans:
    """Sums over every half-open span that starts at a charge, which includes the fullest."""

    def __init__(self, paid: Rows, per: int | None) -> None:
        self._per = per
        self._starts = np.unique([row.window_start for row in paid] if per else [0])
        self.sums = np.zeros(len(self._starts), object)  # Python's integers cannot overflow

    def add(self, row: Row[Any]) -> int:
        """Gives back the fullest span that holds the release."""
        holding = slice(None)
        if self._per:
            edges = [row.window_start - self._per, row.window_start]
            holding = slice(*np.searchsorted(self._starts, edges, side="right"))
        self.sums[holding] += row.epsilon
        return int(self.sums[holding].max())


def _check_limit(budget: Row[Any], paid: Rows) -> Finding:
    spans, limit_then, overdrawn = _Spans(paid, budget.per), 0, []
    for row in sorted(paid, key=lambda row: int(row.lifetime_spend)):  # the order of charging
        spent = spans.add(row)
        # The ledger keeps no former terms, but what a release left shows the limit of its day.
        if row.budget_left:
            limit_then = spent + row.budget_left
        if spent > max(budget.epsilon, limit_then):
            overdrawn.append(row)
    worst = max(spans.sums, default=0)
    span = f"the fullest {describe_per(budget.per)}" if budget.per else "its lifetime"
    detail = f"{_decimal(worst)} of {_decimal(budget.epsilon)} spent in {span}"
    subject, check = f"budget {budget.name}", "within budget"
    if overdrawn:
        detail += (
            f"; overdrawn from {_name(overdrawn[0])} on, unless the budget was tightened after "
            "being used up exactly, which leaves the same records"
        )
    elif worst > budget.epsilon:
        detail += "; the budget was tightened after these releases, which is no fault"
        return Finding(subject=subject, check=check, verdict="note", detail=detail)
    return Finding(subject=subject, check=check, verdict=verdict_of(not overdrawn), detail=detail)


def _check_rows(config: Config, rows: Rows, known: set[str]) -> Finding:
    faults = []
    for row in rows:
        metric = config.metrics.get(row.metric)
        if row.budget not in known or row.epsilon <= 0:
            faults.append(f"{_name(row)} was charged to no budget")
        elif metric and row.sensitivity != metric.sensitivity:
            faults.append(
                f"{_name(row)} has sensitivity {row.sensitivity}, not {metric.sensitivity}"
            )
        elif row.noise_scale < (needed := row.sensitivity / Fraction(from_units(row.epsilon))):
            faults.append(f"{_name(row)} has scale {row.noise_scale:g}, below {float(needed):g}")
    fine = f"at least sensitivity / epsilon in {len(rows):,} releases"
    return _finding("ledger", "recorded noise scales", faults, fine)


def _check_files(ledger: Ledger, rows: Rows, present: set[str]) -> Iterator[Finding]:
    in_order = sorted(rows, key=lambda row: (row.metric, row.window_start, row.revision))
    revisions: dict[tuple[str, int], list[Row[Any]]] = {}
    for row in in_order:
        revisions.setdefault((row.metric, row.window_start), []).append(row)
    # Until the highest revision is published, the files may still be an earlier one's.
    possible = [
        row for each in revisions.values() for row in (each[-1:] if each[-1].published else each)
    ]
    keys = [(row.metric, row.window_start, row.revision) for row in possible]
    faults, known, matching = [], set(), set()
    for row, key, document in zip(possible, keys, read_documents(ledger, keys), strict=True):
        if document is None:
            faults += [f"the ledger has lost the result of {_name(row)}"] * row.published
            continue
        for path, content in output_files(ledger.config.output, key, document).items():
            known.add(_one_name(path))
            if _one_name(path) in present or storage.exists(path):
                if storage.read(path) == content:
                    matching.add(_one_name(path))
            elif row.published:
                faults.append(f"missing: {path}")
    faults += [f"edited: {path}" for path in sorted((present & known) - matching)]
    faults += [f"unknown: {path}" for path in sorted(present - known)]
    fine = f"{len(matching):,} files equal the ledger's copy byte for byte"
    yield _finding("output", "published files", faults, fine)
    if waiting := sum(not each[-1].published for each in revisions.values()):
        detail = f"{waiting:,} releases are charged but not yet published; `run` publishes them"
        yield Finding(subject="output", check="unpublished", verdict="note", detail=detail)


def _files_in(folder: str) -> set[str]:
    if not is_url(folder) and not storage.exists(folder):
        return set()
    return {_one_name(file.path) for file in storage.walk(folder)}


def _one_name(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)


def _finding(subject: str, check: str, faults: list[str], fine: str) -> Finding:
    more = [f"and {len(faults) - _MOST_NAMED:,} more"] * (len(faults) > _MOST_NAMED)
    detail = "; ".join(faults[:_MOST_NAMED] + more) or fine
    return Finding(subject=subject, check=check, verdict=verdict_of(not faults), detail=detail)


def _name(row: Row[Any]) -> str:
    revision = f" revision {row.revision}" if row.revision else ""
    return f"{row.metric} {format_time(row.window_start)}{revision}"


def _decimal(units: int) -> str:
    return f"{from_units(units):f}"
