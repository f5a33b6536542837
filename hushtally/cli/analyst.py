"""The commands that read the ledger."""

import sys
from dataclasses import astuple, fields
from decimal import Decimal

import click

from hushtally.base.times import format_time
from hushtally.cli.options import (
    SPAN,
    config_argument,
    format_option,
    from_option,
    load,
    say,
    to_option,
)
from hushtally.errors import UsageError


@click.command()
@config_argument
@click.option("--metric", required=True, help="The name of the metric to show.")
@from_option
@to_option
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
@format_option("table", "csv", "json", "parquet")
def query(
    config_path: str,
    metric: str,
    since: int,
    until: int,
    span: int | None,
    candidates: str | None,
    form: str,
) -> None:
    """Print the estimates of released windows.

    This reads the ledger and spends no budget.
    """
    from hushtally.base.json_text import to_json
    from hushtally.privacy.ledger import Ledger
    from hushtally.results.query import has_candidates, selected_results
    from hushtally.results.render import notes_on, results_csv, results_table, unlisted_table

    if form == "parquet" and sys.stdout.isatty():
        raise UsageError(
            "Parquet is a binary format; redirect the output to a file, as in `> results.parquet`"
        )
    with Ledger(load(config_path)) as ledger:
        settings = ledger.config.metric(metric)
        results = selected_results(ledger, metric, since, until, span, candidates)
        withheld = {each.window for each in ledger.withheld(metric, since, until)}
        withheld -= ledger.current_revisions(metric, since, until).keys()
    if span is not None:
        from hushtally.results.rollup import spans_of

        # A roll-up lists its own missing windows, so list only those in spans without a result.
        spans, shown = spans_of(settings.windows, span), {each.window_start for each in results}
        withheld = {each for each in withheld if format_time(spans.containing(each)) not in shown}
    for window in sorted(withheld):
        say(f"{metric} {format_time(window)} was withheld for lack of budget")
    for result in results:
        for note in notes_on(result):
            say(note)
    if not results:
        say(f"no window of {metric} has been released in this range")
    if form == "table":
        click.echo(results_table(results))
        if results and has_candidates(settings):
            click.echo(f"\n{unlisted_table(results)}")
    elif form == "parquet":
        from hushtally.results.tables import to_parquet

        click.echo(to_parquet(results), nl=False)
    else:
        click.echo(results_csv(results) if form == "csv" else to_json(results), nl=False)


@click.command()
@config_argument
@click.option(
    "--apply",
    is_flag=True,
    help="Accept changes to the configuration that allow more spending, such as a larger budget.",
)
@format_option("table", "json")
def budget(config_path: str, apply: bool, form: str) -> None:
    """Show how much of each privacy budget is spent and left.

    The output also says when each budget will run out at the configured rate.
    """
    from hushtally.base.json_text import to_json
    from hushtally.privacy.ledger import Ledger
    from hushtally.results.budget_status import BudgetStatus, budget_statuses
    from hushtally.results.render import table

    with Ledger(load(config_path)) as ledger:
        changes = ledger.loosenings
        if apply:
            ledger.enroll(apply=True)
        for change in changes:
            say(f"applied: {change}" if apply else f"waiting for --apply: {change}")
        statuses = budget_statuses(ledger)
    if form == "json":
        click.echo(to_json(statuses), nl=False)
        return
    rows = (
        [f"{cell:f}" if isinstance(cell, Decimal) else cell or "never" for cell in astuple(status)]
        for status in statuses
    )
    click.echo(table([field.name for field in fields(BudgetStatus)], rows))


COMMANDS = (query, budget)
