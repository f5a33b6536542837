"""Adds up a budget's releases afresh, sharing no arithmetic with the code that charged them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from hushtally.audit.findings import Finding, Row, finding_of_faults, release_name, verdict_of
from hushtally.audit.zcdp import TOLERANCE, epsilon_at, rho_within
from hushtally.base.times import format_time
from hushtally.config.epsilon import from_units
from hushtally.privacy.ledger.terms import describe_per

Rows = Sequence[Row]
PER_EPSILON, PER_RHO = 10**9, 10**18  # the ledger's units


def check_totals(budget: Row, paid: Rows, charges: Rows) -> Finding:
    """Whether the budget's running totals and dated charges are the sums of its releases."""
    faults = [
        f"{release_name(row)} has Gaussian noise, but the budget has no delta"
        for row in paid
        if row.rho and not budget.delta
    ]
    summed: Counter[tuple[int, bool]] = Counter()
    for row in paid:
        summed[row.window_start, row.revision > 0] += _rho(row) if budget.delta else row.epsilon
    stored: Counter[tuple[int, bool]] = Counter()
    for row in charges:
        if row.budget == budget.name:
            stored[row.window_start, False] += int(row.firsts)
            stored[row.window_start, True] += int(row.revisions)
    totals = {"first releases": budget.spent_on_firsts, "revisions": budget.spent_on_revisions}
    for revised, (kind, total) in enumerate(totals.items()):
        spent = sum(amount for key, amount in summed.items() if key[1] == revised)
        if spent != int(total):
            faults.append(
                f"{kind} add up to {_amount(budget, spent)}, not {_amount(budget, int(total))}"
            )
    dates = sorted({key[0] for key in (*summed, *stored) if summed[key] != stored[key]})
    faults += [f"the charge of {format_time(date)} differs from its releases" for date in dates]
    fine = f"{len(paid):,} releases add up to {_amount(budget, summed.total())} in all time"
    return finding_of_faults(f"budget {budget.name}", "stored totals", faults, fine)


class _Spans:
    """Sums over every half-open span that starts at a charge, which includes the fullest."""

    def __init__(self, paid: Rows, per: int | None) -> None:
        self._per = per
        self._starts = np.unique([row.window_start for row in paid] if per else [0])
        self._sums = np.zeros(len(self._starts), object)  # Python's integers cannot overflow

    def add(self, row: Row, amount: int) -> int:
        """Gives back the fullest span that holds the release."""
        holding = slice(None)
        if self._per:
            edges = [row.window_start - self._per, row.window_start]
            holding = slice(*np.searchsorted(self._starts, edges, side="right"))
        self._sums[holding] += amount
        return int(self._sums[holding].max())

    @property
    def fullest(self) -> int:
        return int(max(self._sums, default=0))


def check_limit(budget: Row, paid: Rows) -> Finding:
    """Whether each release fitted the budget as it is, or as it was on the day."""
    in_epsilon, in_rho = _Spans(paid, budget.per), _Spans(paid, budget.per)
    rho_limit = _most_rho(budget.epsilon, budget.delta) if budget.delta else 0
    epsilon_then, rho_then, overdrawn = 0, 0.0, []
    for row in sorted(paid, key=_order_of_charging):
        rho = in_rho.add(row, _rho(row))
        # The ledger keeps no former terms, but what a release left shows the limit of its day.
        if row.rho and row.delta:
            if row.budget_left:
                rho_then = rho + _most_rho(row.budget_left + 1, row.delta)
            fits = rho <= max(rho_limit, rho_then)
        else:
            epsilon = in_epsilon.add(row, row.epsilon)
            if row.budget_left:
                epsilon_then = epsilon + row.budget_left
            fits = epsilon <= max(budget.epsilon, epsilon_then) or rho <= rho_limit
        if not fits:
            overdrawn.append(row)
    spent, is_over = f"{from_units(in_epsilon.fullest):f}", in_epsilon.fullest > budget.epsilon
    if budget.delta:
        spent = f"{epsilon_at(in_rho.fullest / PER_RHO, float(budget.delta)):.6g}"
        is_over = in_rho.fullest > rho_limit
    span = f"the fullest {describe_per(budget.per)}" if budget.per else "its lifetime"
    detail = f"{spent} of {from_units(budget.epsilon):f} spent in {span}"
    detail += f", at delta {float(budget.delta):g}" if budget.delta else ""
    subject, check = f"budget {budget.name}", "within budget"
    if overdrawn:
        detail += (
            f"; overdrawn from {release_name(overdrawn[0])} on, unless the budget was tightened "
            "after being used up exactly, which leaves the same records"
        )
    elif is_over:
        change = "was tightened, or gained its delta," if budget.delta else "was tightened"
        detail += f"; the budget {change} after these releases, which is no fault"
        return Finding(subject=subject, check=check, verdict="note", detail=detail)
    return Finding(subject=subject, check=check, verdict=verdict_of(not overdrawn), detail=detail)


def _order_of_charging(row: Row) -> tuple[bool, float]:
    """Laplace releases come first, since a budget that paid for Gaussian noise keeps its delta."""
    spent = int(row.lifetime_spend)
    return (True, _most_rho(spent, row.delta)) if row.delta else (False, spent)


def _rho(row: Row) -> int:
    """A Laplace release counts as half the square of its epsilon."""
    return int(row.rho or (row.epsilon**2 + 1) // 2)


def _most_rho(epsilon: int, delta: str) -> float:
    return rho_within(epsilon / PER_EPSILON, float(delta)) * PER_RHO * TOLERANCE


def _amount(budget: Row, units: int) -> str:
    return f"rho {units / PER_RHO:.12g}" if budget.delta else f"{from_units(units):f}"
