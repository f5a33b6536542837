"""The `inspect` and `replay` commands."""

import json
from collections import Counter
from typing import Any

import click

from hushtally.base.times import format_time
from hushtally.cli.options import config_argument, format_option, load, say

_LONGEST_TEXT = 40
_MOST_NOTES = 20


@click.command()
@config_argument
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option(
    "--limit",
    default=20,
    show_default=True,
    type=click.IntRange(0),
    help="Show at most this many reports of each file. With 0, show all.",
)
@click.option("--invalid", is_flag=True, help="Show only the reports that are not valid.")
@format_option("table", "json")
def inspect(config_path: str, paths: tuple[str, ...], limit: int, invalid: bool, form: str) -> None:
    """Show each report of a file, and why it is or is not valid.

    FILE is a report file or a .rejected file. The output holds raw reports, so keep it private.
    Late reports and repeated batches are not looked for.
    """
    from hushtally.config.history import RecordedConfig
    from hushtally.privacy.ledger import Ledger
    from hushtally.rejections.inspection import inspect_file
    from hushtally.text.printable import printable
    from hushtally.text.render import table

    config, rows = RecordedConfig.assumed(load(config_path, candidates=False)), []
    if Ledger.exists(config):
        with Ledger(config, for_collector=True) as ledger:
            config = ledger.config
    for path in paths:
        totals: Counter[str] = Counter()
        own = list(inspect_file(config, path, totals, limit=limit, only_invalid=invalid))
        if form == "json":
            rows += own
        elif own:
            header = ["position", "metric", "segment", "time", "verdict", "why"]
            header[4:4] = ["rejected_as", "replayed"] if path.endswith(".rejected") else []
            cells = [[_cell(name, row[name]) for name in header] for row in own]
            click.echo(f"{printable(path)}\n{table(header, cells, left=len(header))}\n")
        counts = ", ".join(f"{amount:,} {name}" for name, amount in (+totals).most_common())
        more = totals.total() - len(own) - (totals["valid"] if invalid else 0)
        hint = f"; {more:,} not shown (--limit 0 shows all)" if more else ""
        say(f"{printable(path)}: {counts or 'no reports'}{hint}")
    if form == "json":
        click.echo(json.dumps(rows, indent=1))


def _cell(name: str, value: Any) -> str:
    if value is None:
        return ""
    if name == "replayed":
        return "yes" if value else "no"
    text = format_time(value) if name == "time" else str(value)
    return text if name == "why" or len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."


@click.command()
@config_argument
@click.option(
    "--to",
    "target",
    required=True,
    metavar="FOLDER",
    help="A folder that your runs read. It may belong to a running collector.",
)
@click.option(
    "--excess",
    is_flag=True,
    help="Also take what the collector's limits set aside. It may be forged.",
)
@click.option("--dry-run", is_flag=True, help="Show what would be replayed, and move no report.")
def replay(config_path: str, target: str, excess: bool, dry_run: bool) -> None:
    """Bring back the reports that `collect` set aside and that have become valid.

    Each report is taken once, so it is safe to repeat the command.
    """
    from hushtally.collect.inbox import unsealed_names
    from hushtally.privacy.ledger import Ledger
    from hushtally.rejections import replay as replaying
    from hushtally.rejections.early_reports import opening_early_windows
    from hushtally.runs.summary import how_to_revise
    from hushtally.text.printable import printable
    from hushtally.text.render import table

    with Ledger(load(config_path, candidates=False), for_collector=True) as ledger:
        mode = {"excess": excess, "dry_run": dry_run}
        with opening_early_windows(ledger, target, lambda: load(config_path), **mode):
            outcome = replaying.replay(ledger, target, unsealed_names, **mode)
        states = {
            (name, each.window): "withheld" if each.withheld else "released"
            for name in {name for name, _ in outcome.replayed}
            for each in sorted(ledger.history(name), key=lambda each: not each.withheld)
        }
        rows = [
            (name, format_time(at), states.get((name, at), "not yet released"), f"{amount:,}")
            for (name, at), amount in sorted(outcome.replayed.items())
        ]
        if rows:
            click.echo(table(("metric", "window_start", "window", "reports"), rows, left=3))
        verb = "Would replay" if dry_run else "Replayed"
        click.echo(f"{verb} {outcome.replayed.total():,} report(s) to {printable(target)}.")
        late = [key for key in sorted(outcome.replayed) if states.get(key) == "released"]
        for name, window in late[:_MOST_NOTES]:
            cure = how_to_revise(ledger, name, window)
            say(f"{name} {format_time(window)} is released, so its reports are late. {cure}")
    for why, amount in outcome.left.most_common():
        say(f"left {amount:,} report(s): {why}")
    for note in dict.fromkeys(outcome.notes):
        say(printable(note))
