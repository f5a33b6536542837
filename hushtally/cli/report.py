"""`report`: the dashboard."""

import click

from hushtally.base.times import LATEST
from hushtally.cli.options import TIME, config_argument, load, say
from hushtally.errors import UsageError


@click.command()
@config_argument
@click.option("--out", metavar="FILE.html", required=True, help="The file to write or replace.")
@click.option("--from", "since", type=TIME, default=0, help="Windows from then on.")
@click.option("--to", "until", type=TIME, default=LATEST, help="Windows that end by then.")
def report(config_path: str, out: str, since: int, until: int) -> None:
    """Write a dashboard as one HTML file, at no cost in budget."""
    from hushtally import storage
    from hushtally.dashboard.page import render_page
    from hushtally.privacy.ledger import Ledger

    # A slip in --out must not replace the ledger or the configuration.
    if not out.lower().endswith((".html", ".htm")):
        raise UsageError(f"--out is {out!r}; give a name that ends in .html")
    if since >= until:
        raise UsageError("--from must come before --to")
    with Ledger(load(config_path)) as ledger:
        storage.write(out, render_page(ledger, since, until).encode())
    say(f"wrote {out}")


COMMANDS = (report,)
