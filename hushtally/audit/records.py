"""Checks the real ledger and the published files. It only reads."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cache
from types import SimpleNamespace

from sqlalchemy import select

from hushtally import storage
from hushtally.audit.findings import Finding, Row, finding_of_faults, release_name
from hushtally.audit.spending import PER_EPSILON, PER_RHO, Rows, check_limit, check_totals
from hushtally.audit.zcdp import TOLERANCE, rho_within
from hushtally.base.paths import is_url
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Config, Metric
from hushtally.database.schema import budgets, charges, releases
from hushtally.errors import HushtallyError
from hushtally.mechanisms.parts.tally_kinds import TallyKind
from hushtally.privacy.ledger.ledger import Ledger
from hushtally.privacy.release import Part
from hushtally.results.documents import read_documents
from hushtally.results.publishing import output_files
from hushtally.results.removed import find_metric, lacks_settings


def _read_tables(ledger: Ledger) -> list[Rows]:
    """The budgets, charges and paid releases at one moment, without the tallies and results."""
    paid = select(*(each for each in releases.c if each.name not in ("cells", "result")))
    queries = (select(budgets), select(charges), paid.where(~releases.c.withheld))
    with ledger.transaction() as connection:
        return [connection.execute(query).all() for query in queries]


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
        budget_rows, charge_rows, release_rows = _read_tables(ledger)
        rows = [row for row in release_rows if metric in (None, row.metric)]
        names = ledger.metric_names() if metric is None else [metric]
        metrics = {name: find_metric(ledger, name) for name in names}
        used = {each.budget for each in (*rows, *filter(None, metrics.values()))}
        for budget in budget_rows:
            if metric is None or budget.name in used:
                paid = [row for row in release_rows if row.budget == budget.name]
                yield check_totals(budget, paid, charge_rows)
                yield check_limit(budget, paid)
        yield _check_rows(metrics, rows, {budget.name for budget in budget_rows})
        yield from _check_covers(metrics, rows)
        for name in (name for name, each in metrics.items() if each is None):
            detail = f"taken as the ledger states it. {lacks_settings(name)}"
            yield Finding(subject=name, check="sensitivity", verdict="note", detail=detail)
        yield from _check_files(ledger, rows, present)


def _check_rows(
    metrics: Mapping[str, RecordedMetric | None], rows: Rows, known: set[str]
) -> Finding:
    @cache
    def as_released(name: str, fingerprint: int, tally: str) -> Metric | None:
        if not (metric := metrics.get(name)):
            return None
        # The audit reads the rows as they are stored, and those from before format 4 have 0.
        own = metric.generations[fingerprint or metric.first_fingerprint]
        mechanism = own.mechanism.with_tally(TallyKind.parse(tally))
        return replace(own, mechanism=mechanism, segments=(), other_segment=None)

    def fault_of(part: Row) -> str | None:
        if part.budget not in known or part.epsilon <= 0:
            return "was charged to no budget"
        try:
            metric = as_released(part.metric, part.fingerprint, part.tally)
        except KeyError:
            return f"has the fingerprint {part.fingerprint}, which no generation has"
        except (ValueError, HushtallyError):
            return f"has the tally {part.tally!r}, which its mechanism cannot make"
        return _sensitivity_fault(part, metric) or _noise_fault(part)

    faults = []
    for row in rows:
        try:
            found = [(place, fault_of(part)) for place, part in _parts(row)]
        except (ValueError, TypeError, OverflowError):
            found = [("", "has a record of its noise that cannot be read")]
        faults += [f"{release_name(row)}{place} {fault}" for place, fault in found if fault]
    fine = f"large enough for the sensitivity and the charge in {len(rows):,} releases"
    return finding_of_faults("ledger", "recorded noise scales", faults, fine)


def _check_covers(metrics: Mapping[str, RecordedMetric | None], rows: Rows) -> Iterator[Finding]:
    """A variance of 0 is a segment that had no delivery, and so showed the operator nothing."""
    relayed = {
        (name, each.fingerprint)
        for name, metric in metrics.items()
        for each in (metric.mechanisms if metric else ())
        if each.relay
    }
    names, faults, smaller, parts = {name for name, _ in relayed}, [], [], []
    for row in (each for each in rows if each.metric in names):
        try:
            whole = {"cover_variance": json.loads(row.cover_variance)}
            stored = [Part(*each)._asdict() for each in json.loads(row.parts)] or [whole]
        except (ValueError, TypeError):
            faults.append(f"{release_name(row)} has a record of its cover that cannot be read")
            continue
        own = (SimpleNamespace(**row._asdict() | each) for each in stored)
        parts += [each for each in own if (each.metric, each.fingerprint) in relayed]
    least: dict[tuple[str, int], float] = {}
    for part in parts:
        key = part.metric, part.fingerprint
        least[key] = min(least.get(key, math.inf), part.noise_scale)
    for part in parts:
        sigma = math.sqrt(min((each for each in part.cover_variance if each > 0), default=math.inf))
        short = f"{release_name(part)} has a cover of sigma {sigma:g}, below {part.noise_scale:g}"
        if not part.cover_variance and not part.outage_seconds:
            faults.append(f"{release_name(part)} is relayed, and has no cover")
        elif sigma * TOLERANCE < least[part.metric, part.fingerprint]:
            faults.append(short)
        elif sigma * TOLERANCE < part.noise_scale:
            smaller.append(short)
    if parts or faults:
        fine = f"at least as large as the release noise in {len(parts):,} relayed tallies"
        finding = finding_of_faults("ledger", "recorded covers", faults or smaller, fine)
        if smaller and not faults:
            detail = f"{finding.detail}. The release noise was raised after the window closed"
            finding = replace(finding, verdict="note", detail=detail)
        yield finding


def _parts(row: Row) -> Iterator[tuple[str, Row]]:
    """The row, then each generation's part as a row of its own, with the words that name it."""
    yield "", row
    for stored in json.loads(row.parts):
        part = Part(*stored)
        yield (
            f", in the part of generation {part.fingerprint},",
            SimpleNamespace(**row._asdict() | part._asdict()),
        )


def _sensitivity_fault(row: Row, metric: Metric | None) -> str | None:
    if metric and row.sensitivity != metric.sensitivity:
        return f"has sensitivity {row.sensitivity}, not {metric.sensitivity}"
    if metric and row.rho and row.squared_sensitivity != metric.squared_sensitivity:
        return (
            f"has squared L2 sensitivity {row.squared_sensitivity}, "
            f"not {metric.squared_sensitivity}"
        )
    return None


def _noise_fault(row: Row) -> str | None:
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
    revisions: dict[tuple[str, int], list[Row]] = {}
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
