"""The command that prints stored results."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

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
    from hushtally.queries.compare import Comparison
    from hushtally.queries.query import Query, QueryResults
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
def query(config_path: str, metrics: tuple[str, ...], form: str, **options: Any) -> None:
    """Print the estimates of released windows.

    This reads the ledger and spends no budget.
    """
    from hushtally.privacy.ledger import Ledger
    from hushtally.queries.query import Query, has_candidates, run_query
    from hushtally.queries.timeline import generation_note
    from hushtally.results.removed import find_metric
    from hushtally.text.results import quantile_tables, result_tables

    check_binary_output(form)
    asked = Query(metrics=metrics or None, **options)
    with Ledger(load(config_path)) as ledger:
        answer, with_unlisted = run_query(ledger, asked), set()
        for name, found in answer.by_metric.items():
            for note in _notes(ledger, name, found, answer.since, asked):
                say(note)
            has_generation_table = form == "table" and answer.quantiles is None
            if found and not has_generation_table and (shares := generation_note(found[-1])):
                say(shares)
            # The unlisted share is of all segments together.
            metric = None if asked.segment else find_metric(ledger, name)
            if metric and has_candidates(metric) and not metric.mechanism.takes_sets:
                with_unlisted.add(name)
    if form in ("csv", "parquet") and {"share", "mean"} <= answer.columns.keys():
        say(
            "these metrics measure both shares and means, so the table has the columns of both, "
            "and each row leaves the other kind's columns empty"
        )
    if form != "table":
        click.echo(encoded(answer, form), nl=False)
        return
    if answer.quantiles is not None:
        tables = quantile_tables(answer.quantiles)
    else:
        tables = (
            table
            for each in answer.results
            for table in result_tables(each, asked.given, each.metric in with_unlisted)
        )
    if text := "\n\n".join(tables):
        click.echo(text)


def encoded(answer: "QueryResults | Comparison", form: str) -> bytes:
    """The answer as JSON, CSV or Parquet."""
    from hushtally.base.json_text import to_json
    from hushtally.results.csv_rows import rows_csv

    if form == "json":
        return to_json(answer.document)
    if form == "csv":
        return rows_csv(answer.rows, answer.columns)
    from hushtally.results.arrow import parquet_of, typed_table

    return parquet_of(typed_table(answer.rows, answer.columns))


def _notes(
    ledger: "Ledger", metric: str, results: "list[Result]", since: int, asked: "Query"
) -> Iterator[str]:
    """What to say beside a metric's results: missing windows, warnings and changes."""
    from hushtally.queries.timeline import change_notes
    from hushtally.text.results import notes_on

    until, span, segment = asked.until, asked.rollup, asked.segment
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
    yield from change_notes(ledger, metric, since, until, results)
