"""The command that prints stored results."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from hushtally.base.times import format_time
from hushtally.cli.options import (
    SPAN,
    check_binary_output,
    config_argument,
    format_option,
    from_option,
    last_option,
    load,
    say,
    segment_option,
    to_option,
)

if TYPE_CHECKING:
    from hushtally.privacy.ledger import Ledger
    from hushtally.queries.query import QueryResults
    from hushtally.results.model import Result


@click.command()
@config_argument
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    help="The name of a metric to show. Repeat the option to show several, or leave it out to "
    "show every metric that the other options apply to.",
)
@from_option
@to_option
@last_option
@segment_option
@click.option(
    "--rollup",
    "span",
    type=SPAN,
    help="Add up the windows in each period of this length, such as 1d or 1w.",
)
@click.option(
    "--candidates",
    metavar="FILE",
    help="Estimate the values in this file, one on each line, instead of the configured "
    "candidates.",
)
@click.option(
    "--quantiles",
    metavar="LIST",
    help="Show these quantiles of a number instead of its buckets, such as 0.5,0.95.",
)
@click.option("--by", metavar="FIELD", help="Show the shares of this one field of a table.")
@click.option(
    "--given", metavar="FIELD", help="With --by, show its shares within each value of this field."
)
@format_option("table", "csv", "json", "parquet")
def query(
    config_path: str,
    metrics: tuple[str, ...],
    since: int,
    until: int,
    last: int | None,
    segment: str | None,
    span: int | None,
    candidates: str | None,
    quantiles: str | None,
    by: str | None,
    given: str | None,
    form: str,
) -> None:
    """Print the estimates of released windows.

    This reads the ledger and spends no budget.
    """
    from hushtally.privacy.ledger import Ledger
    from hushtally.queries.query import Query, has_candidates, run_query
    from hushtally.queries.timeline import change_notes, generation_note, worded_changes
    from hushtally.results.removed import find_metric
    from hushtally.text.results import quantile_tables, result_tables

    check_binary_output(form)
    options = Query(
        metrics=metrics,
        since=since,
        until=until,
        last=last,
        rollup=span,
        segment=segment,
        candidates=candidates,
        quantiles=quantiles,
        by=by,
        given=given,
    )
    with Ledger(load(config_path)) as ledger:
        answer = run_query(ledger, options)
        since, with_unlisted = answer.since, set()
        for name, found in answer.by_metric.items():
            for note in _notes(ledger, name, found, since, until, span, segment):
                say(note)
            for note in change_notes(name, worded_changes(ledger, name, since, until), found):
                say(note)
            if found and (shares := generation_note(found[-1])):
                say(shares)
            metric = find_metric(ledger, name)
            # The unlisted share is of all segments together.
            if metric and has_candidates(metric) and not (metric.mechanism.takes_sets or segment):
                with_unlisted.add(name)
    if form != "table":
        click.echo(_encoded(answer, form), nl=False)
        return
    if answer.quantiles is not None:
        tables = quantile_tables(answer.quantiles)
    else:
        tables = (
            table
            for each in answer.results
            for table in result_tables(each, given, each.metric in with_unlisted)
        )
    if text := "\n\n".join(tables):
        click.echo(text)


def _encoded(answer: "QueryResults", form: str) -> bytes:
    from hushtally.base.json_text import to_json
    from hushtally.results.csv_rows import mixes_shares_and_means, rows_csv

    if form == "json":
        return to_json(answer.document)
    if answer.quantiles is None and mixes_shares_and_means(answer.results):
        say(
            "these metrics measure both shares and means, so the table has the columns of both, "
            "and each row leaves the other kind's columns empty"
        )
    if form == "csv":
        return rows_csv(answer.rows, answer.columns)
    from hushtally.results.arrow import parquet_of, typed_table

    return parquet_of(typed_table(answer.rows, answer.columns))


def _notes(
    ledger: "Ledger",
    metric: str,
    results: "list[Result]",
    since: int,
    until: int,
    span: int | None,
    segment: str | None,
) -> Iterator[str]:
    """What to say beside a metric's results: which windows are missing, and any warnings."""
    from hushtally.text.results import notes_on

    withheld = {each.window for each in ledger.withheld(metric, since, until)}
    withheld -= ledger.current_revisions(metric, since, until).keys()
    if span is not None:
        from hushtally.queries.rollup import spans_of
        from hushtally.results.removed import readable_metric

        # A roll-up lists its own missing windows, so list only those in spans without a result.
        spans = spans_of(readable_metric(ledger, metric).windows, span)
        shown = {each.window_start for each in results}
        withheld = {each for each in withheld if format_time(spans.containing(each)) not in shown}
    for window in sorted(withheld):
        yield f"{metric} {format_time(window)} was withheld for lack of budget"
    for result in results:
        yield from notes_on(result)
    if not results:
        cause = "; --from is later than --to" if since > until else ""
        which = f" with the segment {segment!r}" if segment else ""
        yield f"no window of {metric}{which} has been released in this range{cause}"
