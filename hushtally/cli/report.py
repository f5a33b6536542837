"""The `report` command, which writes the dashboard."""

import click

from hushtally.cli.options import config_argument, from_option, load, say, to_option
from hushtally.errors import UsageError


@click.command()
@config_argument
@click.option(
    "--out",
    metavar="FILE.html",
    required=True,
    help="The HTML file to write. An existing file is replaced.",
)
@click.option(
    "--metric",
    "metrics",
    multiple=True,
    help="Show only this metric. Repeat the option to show several. What a budget has spent "
    "still counts all metrics.",
)
@from_option
@to_option
def report(config_path: str, out: str, metrics: tuple[str, ...], since: int, until: int) -> None:
    """Write a dashboard as one HTML file.

    This reads the ledger and spends no budget.
    """
    from hushtally import storage
    from hushtally.dashboard.page import render_page
    from hushtally.privacy.ledger import Ledger

    # A mistake in --out must not replace the ledger or the configuration.
    if not out.lower().endswith((".html", ".htm")):
        raise UsageError(f"--out is {out!r}; give a name that ends in .html")
    if since >= until:
        raise UsageError("--from must come before --to")
    with Ledger(load(config_path)) as ledger:
        storage.write(out, render_page(ledger, since, until, metrics=metrics).encode())
    say(f"wrote {out}")
