"""The command that compares two segments or two periods."""

from typing import TYPE_CHECKING, Any

import click

from hushtally.cli.options import (
    TIME,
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
from hushtally.cli.query import encoded

if TYPE_CHECKING:
    from hushtally.queries.compare import Comparison


@click.command()
@config_argument
@click.option("--metric", required=True, help="The name of the metric to compare.")
@click.option(
    "--segments",
    nargs=2,
    metavar="A B",
    help="Show segment B less segment A. With --given, they may be two values of that field.",
)
@click.option(
    "--before", type=TIME, help="Show the windows after this time less the windows before it."
)
@from_option
@to_option
@last_option
@segment_option
@click.option(
    "--quantiles",
    metavar="LIST",
    help="Compare these quantiles of a number instead of its buckets, such as 0.5,0.95.",
)
@click.option("--by", metavar="FIELD", help="Compare the shares of this one field of a table.")
@click.option(
    "--given", metavar="FIELD", help="With --by, compare its shares within values of this field."
)
@format_option("table", "csv", "json", "parquet")
def compare(config_path: str, form: str, **options: Any) -> None:
    """Print the differences between two segments, or between two periods.

    Each difference is over all windows in the range, and has a 95% interval. It is significant if
    that interval does not hold zero. This reads the ledger and spends no budget.
    """
    from hushtally.privacy.ledger import Ledger
    from hushtally.queries.compare import Question, run_comparison

    check_binary_output(form)
    with Ledger(load(config_path)) as ledger:
        comparison = run_comparison(ledger, Question(**options))
    for note in (comparison.summary, *comparison.notes):
        say(note)
    click.echo(_table(comparison) if form == "table" else encoded(comparison, form), nl=False)


def _table(comparison: "Comparison") -> str:
    from hushtally.text.render import table
    from hushtally.text.results import readable

    def cell(value: object) -> object:
        if isinstance(value, float):
            return f"{value:+.2%}" if comparison.kind == "shares" else readable(value, "+")
        return str(value).lower() if isinstance(value, bool) else value

    header = list(comparison.columns)
    cells = (list(map(cell, row.values())) for row in comparison.document)
    return table(header, cells, left=len(header) - 4) + "\n"
