"""The `export` command, which copies results into a database or a Parquet data set."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hushtally.base.paths import is_inside
from hushtally.cli.options import config_argument, load, say
from hushtally.errors import OutputError

if TYPE_CHECKING:
    from hushtally.config.model import Config


@click.command()
@config_argument
@click.option(
    "--to",
    metavar="URL|FOLDER",
    required=True,
    help="sqlite:///PATH, postgresql://USER@HOST:PORT/DATABASE, or a folder for Parquet files. "
    "A path that ends in .db or .sqlite is a SQLite file, which must be on a local disk.",
)
def export(config_path: str, to: str) -> None:
    """Copy results into SQL tables or a Parquet data set.

    This writes only the windows that are new, revised or missing there, and spends no budget.
    Give a PostgreSQL password in PGPASSWORD or ~/.pgpass.
    """
    from hushtally.export.destination import destination
    from hushtally.export.update import update
    from hushtally.privacy.ledger import Ledger

    config = load(config_path)
    target = destination(to, config, partial(_is_input, config, config_path))
    with Ledger(config) as ledger:
        outcome = update(ledger, target)
    say(f"windows in {target.name}: {outcome.written:,} written, {outcome.unchanged:,} up to date")
    if outcome.unknown:
        say(
            f"warning: the ledger lacks {outcome.unknown:,} of the windows there, which were kept. "
            "If the ledger is an older copy, read docs/operations.md before you release again"
        )
    if outcome.failures:
        causes = (f"could not export all of {name}: {e}" for name, e in outcome.failures.items())
        raise OutputError(f"{'; '.join(causes)}. Everything else was exported")


def _is_input(config: "Config", config_path: str, path: Path) -> bool:
    """Whether the path is in a collector's folder, or next to report files or their COMPLETE file.

    The configuration names no input, so it can only be recognized by what it holds.
    """
    from hushtally import storage
    from hushtally.ingest.report_files import is_report_file
    from hushtally.inputs.completeness import collectors_among

    def holds_reports(folder: Path) -> bool:
        marks_input = config.complete_through and Path(config.complete_through).parent.resolve()
        return folder == marks_input or any(map(is_report_file, storage.names_in(str(folder))))

    return bool(collectors_among(map(str, (path, *path.parents)))) or any(
        # A stray report file does not make the project's own folder an input.
        holds_reports(folder) and not is_inside(config_path, str(folder))
        for folder in (path, path.parent)
    )
