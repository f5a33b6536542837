"""The step that turns drafts into releases. It runs inside one write transaction."""

import json
import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, insert, select

from hushtally.base.times import LATEST, format_time
from hushtally.config.accounting import UNITS_PER_RHO, rho_of
from hushtally.config.epsilon import from_units, to_units
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.config.model import Metric
from hushtally.database.connection import CLOCK_TOLERANCE_SECONDS, server_time
from hushtally.database.schema import (
    BY_KEY,
    WITHOUT_RESULT,
    generations,
    key_of,
    metrics,
    pack_cells,
    releases,
    unpack_cells,
)
from hushtally.errors import LedgerError, LedgerUnavailableError
from hushtally.mechanisms.parts.tally_kinds import TallyKind
from hushtally.privacy.ledger.account import Account
from hushtally.privacy.release import Draft, Part, Release, Withheld

_FIND, _REMOVE, _ADD = (
    WITHOUT_RESULT.where(BY_KEY),
    delete(releases).where(BY_KEY),
    insert(releases),
)


def charge(
    connection: Connection,
    config: RecordedConfig,
    drafts: Sequence[Draft],
    read_at: float,
    retry_withheld: bool,
) -> list[Release | Withheld]:
    """The outcome of each draft. The budget is checked here, and nowhere else."""
    dates = [draft.window for draft in drafts]
    accounts = {
        name: Account.load(connection, name, min(dates), max(dates))
        for name in {draft.budget for draft in drafts}
    }
    known = select(metrics.c.name, metrics.c.budget, metrics.c.pruned_before)
    terms = {row.name: row for row in connection.execute(known)}
    now = min(time.time(), (server_time(connection) or LATEST) + CLOCK_TOLERANCE_SECONDS)
    ends = connection.execute(select(generations.c.metric, generations.c.ends)).all()
    taken = _keys_between(connection, {draft.metric for draft in drafts}, min(dates), max(dates))
    added: dict[tuple[str, int, int], Mapping[Any, Any]] = {}
    outcomes = []
    for draft in drafts:
        key = draft.metric, draft.window, draft.revision
        stored = added.get(key)
        if not stored and key in taken:
            stored = connection.execute(_FIND, key_of(*key)).mappings().one()
        metric, recorded = config.metrics[draft.metric], terms[draft.metric]
        if stored and not (stored["withheld"] and retry_withheld):
            outcomes.append(_to_outcome(stored, metric))
            continue
        live = [
            end for name, end in ends if name == draft.metric and draft.window < (end or LATEST)
        ]
        _check_shape(metric.at(draft.window), draft, len(live))
        for part in draft.by_generation():
            _check_noise(metric.generations[part.fingerprint], part, accounts[draft.budget])
        _check_window(metric, draft, recorded.budget, recorded.pruned_before, now)
        if stored:
            connection.execute(_REMOVE, key_of(*key))
        added[key] = _charge_or_withhold(accounts[draft.budget], draft) | {"read_at": read_at}
        outcomes.append(_to_outcome(added[key], metric))
    if added:  # in order of key, so that a metric's rows share the database's pages
        connection.execute(_ADD, [added[key] for key in sorted(added)])
    for account in accounts.values():
        account.save(connection)
    return outcomes


def _keys_between(connection: Connection, names: set[str], first: int, last: int) -> set[Any]:
    """The metric, window and revision of each row that these metrics have in the range."""
    query = select(*releases.c["metric", "window_start", "revision"]).where(
        releases.c.metric.in_(names), releases.c.window_start.between(first, last)
    )
    return set(map(tuple, connection.execute(query)))


def _check_shape(metric: Metric, draft: Draft, recorded_generations: int) -> None:
    """A job that began before a change would have rejected reports that are now valid."""
    expected = [
        (key, own.mechanism.tally_kind, own.shape) for key, own in metric.generations.items()
    ]
    if (
        (draft.cells.shape, draft.segments) != (metric.shape, metric.segments)
        or [(e.fingerprint, e.tally, e.cells.shape) for e in draft.by_generation()] != expected
        or len(expected) < recorded_generations
        or draft.other_segment != metric.other_segment
        or draft.revision < 0
    ):
        raise LedgerError(
            f"{draft.metric} {format_time(draft.window)} does not have the shape of one of the "
            "metric's releases; if its segments or generations have changed, restart the job"
        )


def _check_noise(metric: Metric, draft: Draft, account: Account) -> None:
    """The caller is not trusted to have worked out the sensitivity, the scale or the charge."""
    subject = f"{draft.metric} {format_time(draft.window)}"
    if draft.rho is not None and account.terms.delta is None:
        raise LedgerError(f"{subject}: budget {account.name} has no delta now; restart the job")
    if draft.sensitivity < metric.sensitivity:
        raise LedgerError(
            f"{subject} states sensitivity {draft.sensitivity}, but the metric's is "
            f"{metric.sensitivity}, so it was not released"
        )
    epsilon = from_units(to_units(max(draft.epsilon, Decimal(0))))
    if draft.rho is None:
        charged, is_stated_truly = Fraction(epsilon), draft.delta is None
    else:
        charged = Fraction(draft.rho, UNITS_PER_RHO)
        is_stated_truly = (
            draft.delta is not None
            and draft.rho <= rho_of(epsilon, draft.delta)
            and draft.squared_sensitivity == metric.squared_sensitivity
        )
    if (
        not is_stated_truly
        or draft.noise.cost(draft.sensitivity, metric.squared_sensitivity) > charged
    ):
        raise LedgerError(
            f"{subject} has noise of scale {draft.noise_scale:g}, which is too little for "
            f"sensitivity {draft.sensitivity} at epsilon {epsilon:f}, so it was not released"
        )


def _check_window(
    metric: Metric, draft: Draft, budget: str, pruned_before: int, now: float
) -> None:
    windows = metric.windows
    subject = f"{draft.metric} {format_time(draft.window)}"
    if draft.window not in windows:
        raise LedgerError(f"{subject} is not the start of one of the metric's windows")
    if draft.budget != budget:
        raise LedgerError(f"{subject}: the metric has moved to budget {budget}; restart the job")
    if draft.window < pruned_before:
        raise LedgerError(f"{subject} has lost reports to retention, so it cannot be released")
    if (early := windows.closes(draft.window) - now) > 0:
        # A broker's clock may be a little ahead of a worker's, so it is worth waiting.
        error = LedgerUnavailableError if early < 60 else LedgerError
        raise error(f"{subject} is open until {format_time(windows.closes(draft.window))}")


def _charge_or_withhold(account: Account, draft: Draft) -> dict[str, object]:
    accounting = account.terms.accounting
    paid = account.try_charge(
        draft.window, draft.revision, accounting.cost(draft.epsilon, draft.rho)
    )
    left = account.left(draft.window) if paid else account.available(draft.window, draft.revision)
    return {
        "metric": draft.metric,
        "window_start": draft.window,
        "revision": draft.revision,
        "withheld": not paid,
        "published": False,
        "budget": draft.budget,
        "epsilon": to_units(draft.epsilon),
        "delta": draft.delta and str(draft.delta),
        "rho": draft.rho and str(draft.rho),
        "budget_left": to_units(accounting.left(left)),
        "lifetime_spend": str(to_units(accounting.spent(account.everything.lifetime))),
        "sensitivity": draft.sensitivity,
        "squared_sensitivity": draft.squared_sensitivity,
        "tally": str(draft.tally),
        "fingerprint": draft.fingerprint,
        "parts": json.dumps(draft.parts, default=str),
        "noise_scale": draft.noise_scale,
        "cover_variance": json.dumps(draft.cover_variance),
        "outage_seconds": draft.outage_seconds,
        "segments": json.dumps(draft.segments),
        "cells": pack_cells(draft.cells) if paid else None,
    }


def _to_outcome(row: Mapping[Any, Any], metric: RecordedMetric) -> Release | Withheld:
    return to_withheld(row) if row["withheld"] else to_release(row, metric.first_fingerprint)


def to_withheld(row: Mapping[Any, Any]) -> Withheld:
    return Withheld(**_common(row))


def to_release(row: Mapping[Any, Any], first_fingerprint: int) -> Release:
    """A row that was read without its cells gives a tally of no cells, with all its noise."""
    segments = tuple(json.loads(row["segments"]))
    parts = tuple(_to_part(Part(*each)) for each in json.loads(row["parts"]))
    if "cells" in row:
        cells = unpack_cells(row["cells"])
    else:
        cells = np.zeros((len(segments) or 1, 0), np.int64)
        parts = tuple(each._replace(shape=(0,)) for each in parts)
    return Release(
        **_common(row),
        sensitivity=row["sensitivity"],
        squared_sensitivity=row["squared_sensitivity"],
        tally=TallyKind.parse(row["tally"]),
        fingerprint=row["fingerprint"] or first_fingerprint,  # 0 before format 4
        parts=parts,
        noise_scale=row["noise_scale"],
        cover_variance=tuple(json.loads(row["cover_variance"])),
        segments=segments,
        cells=cells,
        outage_seconds=row["outage_seconds"],
        lifetime_spend=from_units(int(row["lifetime_spend"])),
    )


def _to_part(stored: Part) -> Part:
    tally, cover = TallyKind.parse(str(stored.tally)), tuple(stored.cover_variance)
    return stored._replace(tally=tally, shape=tuple(stored.shape), cover_variance=cover)


def _common(row: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        "metric": row["metric"],
        "window": row["window_start"],
        "revision": row["revision"],
        "budget": row["budget"],
        "epsilon": from_units(row["epsilon"]),
        "delta": row["delta"] and Decimal(row["delta"]),
        "rho": row["rho"] and int(row["rho"]),
        "budget_left": from_units(row["budget_left"]),
    }
