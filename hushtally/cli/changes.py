"""The command that lists what moved by more than the noise."""

import time
from typing import TYPE_CHECKING, Any

import click

from hushtally.cli.options import (
    SPAN,
    config_argument,
    format_option,
    from_option,
    load,
    say,
    to_option,
)

if TYPE_CHECKING:
    from hushtally.changes.finding import Change

FOUND_A_CHANGE, TOO_OLD = 4, 5
_HEADER = ("window_start", "metric", "segment", "value", "change", "since", "before", "after")


@click.command()
@config_argument
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    help="Check only this metric. Repeat the option to check several.",
)
@from_option
@to_option
@click.option(
    "--last",
    type=SPAN,
    help="In place of --from, include only this span, such as 1d, counted back from the end of "
    "the newest window that has closed.",
)
@format_option("table", "json")
@click.option(
    "--fail",
    is_flag=True,
    help="Exit with code 4 if a watch is worse or, without watches, if any change is listed. "
    "Without --last or --from, a watch counts for 30 days. Exit with code 5 if the results are "
    "too old to check.",
)
def changes(
    config_path: str, metrics: tuple[str, ...], form: str, fail: bool, **options: Any
) -> None:
    """List the watches that fired, and whatever else moved by more than the noise.

    The options only select: a window has the same changes whatever you ask for, and however often.
    This reads the ledger and spends no budget.
    """
    from hushtally.base.json_text import to_json
    from hushtally.changes.finding import WATCH_PROMISE, find_changes
    from hushtally.privacy.ledger import Ledger
    from hushtally.text.printable import printable_line
    from hushtally.text.render import table

    with Ledger(load(config_path)) as ledger:
        outcome = find_changes(ledger, metrics or None, now=int(time.time()), **options)
    if form == "json":
        click.echo(to_json(outcome.found), nl=False)
    elif outcome.found:
        fired = [each for each in outcome.found if each.is_watched]
        for each in fired:
            click.echo(f"{each.window_start}  {printable_line(each.sentence)}")
        if rest := outcome.found[len(fired) :]:
            if outcome.promise == WATCH_PROMISE:
                click.echo("" if fired else "No watch fired.\n")
                click.echo("Other movement, such as a rollout:")
            click.echo(table(_HEADER, map(_cells, rest), left=6))
    elif outcome.windows_compared:
        say("Nothing changed by more than the noise.")
    for note in (*outcome.notes, outcome.promise):
        say(note)
    if fail and outcome.overdue:
        say(
            f"The results of {', '.join(outcome.overdue)} are too old to check. See that releases "
            "are running, and that `hushtally budget CONFIG` shows budget left."
        )
    if fail and (outcome.alarms or outcome.overdue):
        click.get_current_context().exit(FOUND_A_CHANGE if outcome.alarms else TOO_OLD)


def _cells(change: "Change") -> list[str]:
    from hushtally.text.results import readable

    levels = change.before, change.after
    before, after = (
        "unknown" if e is None else f"{e:.2%}" if change.value else readable(e) for e in levels
    )
    where = [change.window_start, change.metric, change.segment, change.description]
    return [*where, change.kind, change.after_start, before, after]
