"""The Python API for reading results, as Arrow tables for pandas and Polars."""

import time
import warnings
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Any

import pyarrow as pa

from hushtally.base.text_files import FilePath
from hushtally.base.times import LATEST, parse_span, parse_time
from hushtally.config.load import load_config
from hushtally.config.model import Config
from hushtally.privacy.ledger import Ledger
from hushtally.queries.quantiles import Quantiles
from hushtally.queries.query import Query, run_query
from hushtally.queries.timeline import change_notes
from hushtally.results.arrow import typed_table
from hushtally.text.results import notes_on


def read_results(
    config: Config | FilePath,
    metric: str | Iterable[str] | None = None,
    *,
    since: str | date | None = None,
    until: str | date | None = None,
    last: str | None = None,
    rollup: str | None = None,
    segment: str | None = None,
    candidates: FilePath | None = None,
    quantiles: Quantiles | None = None,
    by: str | None = None,
    given: str | None = None,
) -> pa.Table:
    """Returns the rows that `hushtally query` prints, as an Arrow table with typed columns.

    It reads the ledger and spends no budget. The keyword arguments match the command's options. A
    result's warnings, the windows missing from a roll-up, and changes of generations and segments
    are issued as Python warnings.
    """
    query = Query(
        metrics=_names(metric),
        **_range(since, until, last),
        rollup=None if rollup is None else parse_span(rollup),
        segment=segment,
        candidates=candidates,
        quantiles=quantiles,
        by=by,
        given=given,
    )
    with _ledger_of(config) as ledger:
        answer = run_query(ledger, query)
        notes = [note for result in answer.results for note in notes_on(result)]
        for name, found in answer.by_metric.items():
            notes.extend(change_notes(ledger, name, answer.since, query.until, found))
    for note in notes:
        warnings.warn(note, stacklevel=2)  # a table has no place for them
    return typed_table(answer.rows, answer.columns)


def compare(
    config: Config | FilePath,
    metric: str,
    *,
    segments: Sequence[str] | None = None,
    before: str | date | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    last: str | None = None,
    segment: str | None = None,
    quantiles: Quantiles | None = None,
    by: str | None = None,
    given: str | None = None,
) -> pa.Table:
    """Returns the rows that `hushtally compare` prints, as an Arrow table with typed columns.

    Give either two `segments`, for the second less the first, or `before`, for after less before.
    It spends no budget. Windows and values that were left out are issued as Python warnings.
    """
    from hushtally.queries.compare import Question, run_comparison  # reading does without SciPy

    question = Question(
        metric=metric,
        segments=segments,
        before=None if before is None else parse_time(before),
        **_range(since, until, last),
        segment=segment,
        quantiles=quantiles,
        by=by,
        given=given,
    )
    with _ledger_of(config) as ledger:
        comparison = run_comparison(ledger, question)
    for note in comparison.notes:
        warnings.warn(note, stacklevel=2)
    return typed_table(comparison.rows, comparison.columns)


def read_changes(
    config: Config | FilePath,
    metric: str | Iterable[str] | None = None,
    *,
    since: str | date | None = None,
    until: str | date | None = None,
    last: str | None = None,
) -> pa.Table:
    """Returns the rows that `hushtally changes` prints, as an Arrow table with typed columns.

    It reads the ledger and spends no budget. The table's metadata holds the promise on false
    alarms under `promise`. Each metric that could not be checked is issued as a Python warning.
    """
    from hushtally.changes.finding import Change, find_changes  # it loads SciPy

    names = _names(metric)
    with _ledger_of(config) as ledger:
        outcome = find_changes(ledger, names, **_range(since, until, last), now=int(time.time()))
    for note in outcome.notes:
        warnings.warn(note, stacklevel=2)
    types = {
        name: float if kind == float | None else str
        for name, kind in Change.__annotations__.items()
    }
    return typed_table(outcome.found, types).replace_schema_metadata({"promise": outcome.promise})


def _ledger_of(config: Config | FilePath) -> Ledger:
    return Ledger(config if isinstance(config, Config) else load_config(config))


def _names(metric: str | Iterable[str] | None) -> list[str] | None:
    """None stands for every metric, and an empty list for none."""
    if isinstance(metric, Iterable) and not isinstance(metric, str):
        return list(metric)
    return None if metric is None else [str(metric)]


def _range(since: str | date | None, until: str | date | None, last: str | None) -> dict[str, Any]:
    return {
        "since": 0 if since is None else parse_time(since),
        "until": LATEST if until is None else parse_time(until),
        "last": None if last is None else parse_span(last),
    }
