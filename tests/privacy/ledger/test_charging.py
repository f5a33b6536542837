import itertools
import math
import multiprocessing
import time
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hushtally.base.times import DAY
from hushtally.database.schema import pack_cells, unpack_cells
from hushtally.errors import LedgerError
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import Release, draft
from hushtally.privacy.tally import Tally
from hushtally.queries.budget_status import budget_statuses
from hushtally.results.documents import keep_documents, mark_published
from tests.support.deployment import START, day, no_noise
from tests.support.drafts import charge, fits, metric_table


def spent(ledger):
    return budget_statuses(ledger)[0].lifetime_spend


def test_three_tenths_fit_exactly_and_a_fourth_does_not(open_ledger):
    ledger = open_ledger(budget="epsilon = 0.3")
    assert budget_statuses(ledger)[0].runs_out == "2026-01-04T00:00:00Z"
    assert [fits(ledger, number) for number in range(4)] == [True, True, True, False]
    assert spent(ledger) == Decimal("0.3")
    (withheld,) = ledger.withheld("crashed")
    assert "crashed 2026-01-04T00:00:00Z" in str(withheld)
    assert "has 0 left" in str(withheld)


def test_a_second_offer_gets_the_first_row_for_free(open_ledger):
    ledger = open_ledger()
    charge(ledger, 0, fill=-70_000)
    assert (charge(open_ledger(), 0, fill=5, retry=True).cells == -70_000).all()
    assert spent(ledger) == Decimal("0.1")


@pytest.mark.parametrize("retry", [False, True])
def test_offers_that_repeat_in_one_transaction_are_charged_once(open_ledger, retry):
    ledger = open_ledger(budget="epsilon = 0.2")
    charge(ledger, 0, fill=7)
    metric = ledger.config.metrics["crashed"]
    offers = [
        draft(metric, Tally("crashed", day(number), np.full(metric.shape, fill)), 0, no_noise)
        for fill, number in enumerate([0, 1, 1, 2, 2])
    ]
    outcomes = ledger.charge(offers, 1.0, retry_withheld=retry)
    assert [each.cells[0, 0] for each in outcomes[:3]] == [7, 1, 1]
    assert not any(isinstance(each, Release) for each in outcomes[3:])
    assert [each.withheld for each in ledger.history("crashed")] == [False, False, True]
    assert spent(ledger) == Decimal("0.2")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["i1", "<i4", ">i8"])
def test_cells_come_back_as_they_were_stored(order, dtype):
    cells = np.arange(-12, 12).reshape(2, 3, 4).astype(dtype, order=order)
    np.testing.assert_array_equal(unpack_cells(pack_cells(cells)), cells, strict=True)


def test_each_revision_is_charged_once_and_only_revisions_use_the_reserve(open_ledger):
    ledger = open_ledger(budget="epsilon = 0.3\nreserve = 0.2")
    assert [fits(ledger, 0), fits(ledger, 1)] == [True, False]
    assert [fits(ledger, 0, revision=each) for each in (1, 1, 2, 3)] == [True, True, True, False]
    assert ledger.current_revisions("crashed") == {day(0): 2}
    assert spent(ledger) == Decimal("0.3")


def test_a_withheld_window_stays_withheld_until_asked_for(open_ledger):
    assert not fits(open_ledger(budget="epsilon = 0.05"), 0)
    ledger = open_ledger(budget="epsilon = 1")
    assert not fits(ledger, 0, retry=True), "the larger budget has not been applied"
    ledger.enroll(apply=True)
    assert not fits(ledger, 0)
    assert fits(ledger, 0, retry=True)
    assert ledger.withheld("crashed") == []


@pytest.mark.parametrize(
    ("number", "message"),
    [(0.5, "not the start"), (-1, "not the start"), ((time.time() - START) // DAY, "is open")],
    ids=["between windows", "before the start", "open"],
)
def test_only_closed_windows_are_charged(open_ledger, number, message):
    ledger = open_ledger()
    with pytest.raises(LedgerError, match=message):
        charge(ledger, number)
    assert ledger.history("crashed") == []


def test_the_first_document_stands_and_an_unpaid_one_is_refused(open_ledger):
    ledger, key = open_ledger(), ("crashed", day(0), 0)
    with pytest.raises(LedgerError, match="did not release"):
        keep_documents(ledger, {key: b"unpaid"})
    charge(ledger, 0)
    keep_documents(ledger, {key: b"first"})
    assert keep_documents(ledger, {key: b"second"}) == {key: b"first"}


def test_publishing_an_old_revision_asks_for_the_newest_again(open_ledger):
    ledger, old, new = open_ledger(), ("crashed", day(0), 0), ("crashed", day(0), 1)
    charge(ledger, 0)
    charge(ledger, 0, revision=1)
    assert mark_published(ledger, [new]) == []
    assert mark_published(ledger, [old]) == [new]
    assert not ledger.history("crashed")[-1].published


_examples = itertools.count()


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    per_hours=st.sampled_from([24, 36, 48, 72, 120]),
    reserve=st.integers(0, 3),
    offers=st.lists(
        st.tuples(st.integers(0, 7), st.integers(0, 1), st.integers(1, 4)),
        min_size=6,
        max_size=14,
        unique_by=lambda offer: offer[:2],
    ),
)
def test_a_renewing_budget_matches_brute_force(open_ledger, per_hours, reserve, offers):
    """Amounts are in tenths, and days come in any order."""
    name = f"example{next(_examples)}"
    ledger = open_ledger(
        more=metric_table(name, budget=name, more="start = 2026-01-01T00:00:00Z")
        + f'[budgets.{name}]\nepsilon = 0.7\nper = "{per_hours}h"\nreserve = {reserve / 10}'
    )
    ledger.enroll(apply=True)

    def heaviest_span(charges):
        return max(
            sum(amount for number, _, amount in charges if hour <= 24 * number < hour + per_hours)
            for hour in range(-per_hours, 8 * 24)
        )

    paid = []
    for offer in offers:
        trial = [*paid, offer]
        firsts = [each for each in trial if each[1] == 0]
        allowed = heaviest_span(trial) <= 7 and heaviest_span(firsts) <= 7 - reserve
        number, revision, amount = offer
        epsilon = f"0.{amount}"
        assert fits(ledger, number, revision=revision, epsilon=epsilon, metric=name) == allowed
        paid = trial if allowed else paid


def _rival(config, fill, barrier, answers):
    with Ledger(config) as ledger:
        barrier.wait(120)
        # Rivals meet on the same windows, and from opposite ends on the last of the budget.
        numbers = [*range(10), *range(10, 30)[:: 1 if fill % 2 else -1]]
        outcomes = [charge(ledger, number, fill=fill) for number in numbers]
    answers.put({each.window: each.cells.tolist() for each in outcomes if type(each) is Release})


def test_rival_writers_agree_and_never_overdraw(open_ledger):
    ledger = open_ledger(budget="epsilon = 2")
    context = multiprocessing.get_context("spawn")
    barrier, answers = context.Barrier(2), context.Queue()
    rivals = [
        context.Process(target=_rival, args=(ledger.config, fill, barrier, answers))
        for fill in (1, 2)
    ]
    for rival in rivals:
        rival.start()
    first, second = (answers.get(timeout=120) for _ in rivals)
    for rival in rivals:
        rival.join()
    assert first == second
    assert len(first) == 20
    assert spent(ledger) == 2


@pytest.mark.parametrize(
    ("lie", "message"),
    [
        ({"noise_scale": math.nextafter(30, 0)}, "too little"),
        ({"noise_scale": 0.0}, "too little"),
        ({"noise_scale": math.nan}, "too little"),
        ({"epsilon": Decimal("0.099999999")}, "too little"),
        ({"epsilon": Decimal(0)}, "too little"),
        ({"epsilon": Decimal(-1)}, "too little"),
        ({"epsilon": Decimal("0.0000000019"), "noise_scale": 1.6e9}, "too little"),
        ({"sensitivity": 1, "noise_scale": 10.0}, "states sensitivity 1, but the metric's is 3"),
        ({"cells": np.zeros((1, 3), np.int8)}, "shape"),
        ({"revision": -1}, "shape"),
    ],
    ids=str,
)
def test_the_ledger_refuses_noise_that_is_too_little_for_the_charge(open_ledger, lie, message):
    ledger = open_ledger(more="max_reports_per_client = 3")
    metric = ledger.config.metrics["crashed"]
    first, second = (draft(metric, Tally("crashed", day(n), np.ones((1, 2), int))) for n in (0, 1))
    with pytest.raises(LedgerError, match=message):
        ledger.charge([first, replace(second, **lie)], 0)
    assert (ledger.history("crashed"), spent(ledger)) == ([], 0)
    assert [each.noise_scale for each in ledger.charge([first, second], 0)] == [30, 30]
