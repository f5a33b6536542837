"""The addresses of the JSON API and the page, and the functions that compute their answers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NotRequired, TypedDict

from hushtally.base.times import DAY, format_span, format_time
from hushtally.changes.finding import Change, find_changes
from hushtally.changes.memory import Memory
from hushtally.dashboard.page import render_page
from hushtally.privacy.ledger import Ledger
from hushtally.queries.budget_status import BudgetStatus, budget_statuses
from hushtally.queries.compare import Question, run_comparison
from hushtally.queries.query import Query, range_start, run_query
from hushtally.results.model import QuantileRow, Result, RolledUp
from hushtally.results.removed import find_metric, removed_names, window_length
from hushtally.serve import parameters as p
from hushtally.serve.answers import MAX_PAGE_BYTES, Answer, RefusalError, answer_of, json_answer
from hushtally.serve.bounds import check_decoding, check_reading
from hushtally.serve.workers import CHANGES, DECODING, READING, Lane

_MEMORY = Memory()  # of the process that builds the page


@dataclass(frozen=True)
class Endpoint:
    path: str
    summary: str
    compute: Callable[..., Answer]
    rows: Sequence[type]  # the answer is an array of one of these
    parameters: Sequence[p.Parameter] = ()
    lane: Lane = READING  # unless a parameter that decodes is given
    seconds: int = 0  # for how long an answer holds at most, if it depends on the clock


@dataclass(frozen=True)
class Health:
    status: str


@dataclass(frozen=True, kw_only=True)
class MetricSummary:
    """A metric and the range of its results. A removed metric's settings may be unknown."""

    metric: str
    mechanism: str | None
    window: str
    segments: tuple[str, ...]
    fields: tuple[str, ...]
    budget: str | None
    local_epsilon: float | None
    release_epsilon: Decimal | None
    removed: bool
    released_windows: int
    first_window_start: str | None
    latest_window_start: str | None


class Difference(TypedDict):
    """The second side less the first, with its 95% interval."""

    given: NotRequired[str]
    value: str
    difference: float
    low: float
    high: float
    significant: bool


def page(ledger: Ledger) -> Answer:
    with _MEMORY.in_use():
        body = render_page(ledger, live=True).encode()
    if len(body) > MAX_PAGE_BYTES:
        raise RefusalError(
            422, f"the page is over {MAX_PAGE_BYTES >> 20} MiB; use `hushtally report` with a range"
        )
    return answer_of("text/html; charset=utf-8", body)


def metrics(ledger: Ledger) -> Answer:
    names = [*ledger.config.metrics, *removed_names(ledger)]
    return json_answer([_summary(ledger, name) for name in names])


def _summary(ledger: Ledger, name: str) -> MetricSummary:
    metric, windows = find_metric(ledger, name), ledger.current_revisions(name)
    return MetricSummary(
        metric=name,
        mechanism=metric.mechanism.name if metric else None,
        window=format_span(window_length(ledger, name)),
        segments=metric.segments if metric else (),
        fields=tuple(metric.mechanism.field_names) if metric else (),
        budget=metric.budget if metric else None,
        local_epsilon=metric.mechanism.epsilon if metric else None,
        release_epsilon=metric.release_epsilon if metric else None,
        removed=name not in ledger.config.metrics,
        released_windows=len(windows),
        first_window_start=format_time(min(windows)) if windows else None,
        latest_window_start=format_time(max(windows)) if windows else None,
    )


def results(ledger: Ledger, metric: str, **options: Any) -> Answer:
    query = Query(metrics=[metric], **options)
    since = range_start(ledger, [metric], query.since, query.until, query.last)
    check_reading(ledger, metric, since, query.until, query.rollup)
    if (query.rollup, query.quantiles, query.by, query.given) != (None,) * 4:
        check_decoding(ledger, metric, since, query.until)
    return json_answer(run_query(ledger, query).document)


def changes(ledger: Ledger, **options: Any) -> Answer:
    return json_answer(find_changes(ledger, now=int(time.time()), **options).found)


def compare(ledger: Ledger, **options: Any) -> Answer:
    question = Question(**options)
    since = range_start(ledger, [question.metric], question.since, question.until, question.last)
    check_decoding(ledger, question.metric, since, question.until)
    return json_answer(run_comparison(ledger, question).document)


def budget(ledger: Ledger) -> Answer:
    return json_answer(budget_statuses(ledger))


_RANGE = p.FROM, p.TO, p.LAST
API = (
    Endpoint(
        "/v1/metrics", "The metrics, and how many windows each has.", metrics, [MetricSummary]
    ),
    Endpoint(
        "/v1/results/{metric}",
        "A metric's estimates, as `hushtally query` prints them.",
        results,
        [Result, RolledUp, QuantileRow],
        [*_RANGE, p.SEGMENT, p.ROLLUP, p.QUANTILES, p.BY, p.GIVEN],
    ),
    Endpoint(
        "/v1/changes",
        "What moved by more than the noise, as `hushtally changes` prints it.",
        changes,
        [Change],
        [p.METRICS, *_RANGE],
        lane=CHANGES,
        seconds=DAY,
    ),
    Endpoint(
        "/v1/compare",
        "The differences between two segments or periods, as `hushtally compare` prints them.",
        compare,
        [Difference],
        [p.METRIC, p.SEGMENTS, p.BEFORE, *_RANGE, p.SEGMENT, p.QUANTILES, p.BY, p.GIVEN],
        lane=DECODING,
    ),
    Endpoint(
        "/v1/budget",
        "What each budget has spent and has left, as `hushtally budget` prints it.",
        budget,
        [BudgetStatus],
        seconds=60,
    ),
)
