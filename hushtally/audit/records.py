"""Checks the real ledger and the published files. It only reads."""

import os
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Row, select

from hushtally import storage
from hushtally.audit.findings import Finding, finding_of_faults, release_name
from hushtally.audit.spending import PER_EPSILON, PER_RHO, Rows, check_limit, check_totals
from hushtally.audit.zcdp import TOLERANCE, rho_within
from hushtally.base.paths import is_url
from hushtally.config.model import Config, Metric
from hushtally.errors import HushtallyError
from hushtally.mechanisms.parts.tally_kinds import TallyKind
from hushtally.privacy.ledger.ledger import Ledger
from hushtally.privacy.ledger.schema import budgets, charges, releases
from hushtally.results.documents import read_documents
from hushtally.results.publishing import output_files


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
                yield check_totals(budget, paid, tables.charges)
                yield check_limit(budget, paid)
        rows = [row for row in tables.releases if metric in (None, row.metric)]
        yield _check_rows(config, rows, {budget.name for budget in tables.budgets})
        yield from _check_files(ledger, rows, present)


def _check_rows(config: Config, rows: Rows, known: set[str]) -> Finding:
    @cache
    def as_released(name: str, tally: str) -> Metric | None:
        if not (metric := config.metrics.get(name)):
            return None
        return replace(metric, mechanism=metric.mechanism.with_tally(TallyKind.parse(tally)))

    faults = []
    for row in rows:
        try:
            fault = _sensitivity_fault(row, as_released(row.metric, row.tally))
        except (ValueError, HushtallyError):
            fault = f"has the tally {row.tally!r}, which its mechanism cannot make"
        if row.budget not in known or row.epsilon <= 0:
            fault = "was charged to no budget"
        if fault := fault or _noise_fault(row):
            faults.append(f"{release_name(row)} {fault}")
    fine = f"large enough for the sensitivity and the charge in {len(rows):,} releases"
    return finding_of_faults("ledger", "recorded noise scales", faults, fine)


def _sensitivity_fault(row: Row[Any], metric: Metric | None) -> str | None:
    if metric and row.sensitivity != metric.sensitivity:
        return f"has sensitivity {row.sensitivity}, not {metric.sensitivity}"
    if metric and row.rho and row.squared_sensitivity != metric.squared_sensitivity:
        return (
            f"has squared L2 sensitivity {row.squared_sensitivity}, "
            f"not {metric.squared_sensitivity}"
        )
    return None


def _noise_fault(row: Row[Any]) -> str | None:
    scale, epsilon = Fraction(row.noise_scale), Fraction(row.epsilon, PER_EPSILON)
    if row.rho is None:
        needed = row.sensitivity / epsilon
        return f"has scale {row.noise_scale:g}, below {float(needed):g}" if scale < needed else None
    rho = Fraction(int(row.rho), PER_RHO)
    if rho <= 0 or not (row.delta and row.squared_sensitivity):
        return "has Gaussian noise, but lacks a rho, a delta or an L2 sensitivity"
    if scale <= 0 or scale**2 < row.squared_sensitivity / (2 * rho):
        return f"has scale {row.noise_scale:g}, too little for rho {float(rho):g}"
    if rho > rho_within(float(epsilon), float(row.delta)) * TOLERANCE:
        return f"has rho {float(rho):g}, which is more than epsilon {float(epsilon):g} allows"
    return None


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
            faults += [f"the ledger has lost the result of {release_name(row)}"] * row.published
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
    yield finding_of_faults("output", "published files", faults, fine)
    if waiting := sum(not each[-1].published for each in revisions.values()):
        detail = f"{waiting:,} releases are charged but not yet published; `run` publishes them"
        yield Finding(subject="output", check="unpublished", verdict="note", detail=detail)


def _files_in(folder: str) -> set[str]:
    if not is_url(folder) and not storage.exists(folder):
        return set()
    return {_one_name(file.path) for file in storage.walk(folder)}


def _one_name(path: str) -> str:
    return path if is_url(path) else os.path.realpath(path)
