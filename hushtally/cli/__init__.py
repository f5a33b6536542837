"""The `hushtally` command. Each command imports what it needs, so that `--help` is quick."""

import atexit
import gc
import io
import logging
import sys
from typing import Any

import click

from hushtally.base.progress import allow_progress, bar_hidden
from hushtally.cli import (
    audit,
    budget,
    changes,
    collecting,
    compare,
    demo,
    export,
    manifest,
    notify,
    plan,
    query,
    rappor,
    rejections,
    relay,
    releasing,
    report,
    serving,
    setting_up,
    simulate,
    up,
)
from hushtally.cli.options import with_home_folders
from hushtally.errors import HushtallyError


class _LogAboveBar(logging.StreamHandler):  # type: ignore[type-arg]
    def emit(self, record: logging.LogRecord) -> None:
        with bar_hidden():
            super().emit(record)


class _ErrorReportingGroup(click.Group):
    def parse_args(self, context: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(context, with_home_folders(args))

    def main(self, *arguments: Any, **options: Any) -> Any:
        # Text is for people, so a character that the terminal lacks is escaped. CSV, JSON and
        # Parquet are written as bytes, which this leaves alone.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        return super().main(*arguments, **options)

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except HushtallyError as error:
            click.echo(f"error: {error}", err=True)
            context.exit(error.exit_code)
        except BrokenPipeError:
            raise  # the reader has seen enough, and click ends quietly
        except OSError as error:
            from hushtally.storage import explain

            where = f"cannot use {error.filename}: " if error.filename else ""
            click.echo(f"error: {where}{explain(error)}", err=True)
            _drop_unwritable_output()
            context.exit(1)
        except UnicodeEncodeError as error:
            click.echo(
                f"error: {error.object[:200]!a} is not valid {error.encoding} text; retype the "
                "argument, or rename the file or folder",
                err=True,
            )
            context.exit(2)
        except KeyboardInterrupt:
            click.echo(
                "The command was interrupted. You can run it again: no window is charged twice.",
                err=True,
            )
            context.exit(1)


def _drop_unwritable_output() -> None:
    """Otherwise Python tries to write it again at exit, and prints that failure too."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        sys.stdout = io.StringIO()


@click.group(cls=_ErrorReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hushtally")
@click.option("--verbose", "-v", is_flag=True, help="Also show Apache Beam's log messages.")
def main(verbose: bool) -> None:
    """Collect telemetry that devices have randomized, and publish private estimates from it.

    CONFIG is the path of a TOML configuration file; `hushtally init CONFIG` writes a starter. A
    TIME is a date (2026-01-31), an RFC 3339 time (2026-01-31T06:00:00Z) or `now`, in UTC unless
    it has an offset.

    The exit code is 0 on success, 1 on failure, 2 for invalid arguments or configuration, 3
    if the command finished but withheld a window for lack of budget, 4 if `changes --fail`
    found a watch that is worse or, without watches, any change, and 5 if its results are too old
    to check.
    """
    # Garbage collection during imports and at exit would take much of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # Not for a service, which shares its terminal with others.
    command = click.get_current_context().invoked_subcommand
    allow_progress(command in ("run", "simulate", "audit", "export", "demo"))
    handler = _LogAboveBar(sys.stderr)
    if not verbose:
        handler.addFilter(_is_for_the_operator)
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    logging.captureWarnings(True)


def _is_for_the_operator(record: logging.LogRecord) -> bool:
    # The launcher reports withheld windows itself, wherever the workers ran.
    return record.name.startswith("hushtally") and record.name != "hushtally.transforms.release"


for _command in (
    setting_up.init,
    simulate.simulate,
    up.up,
    collecting.collect,
    relay.relay,
    releasing.run,
    releasing.stream,
    releasing.prune,
    releasing.resume,
    rejections.inspect,
    rejections.replay,
    query.query,
    budget.budget,
    compare.compare,
    manifest.manifest,
    plan.plan,
    report.report,
    serving.serve,
    export.export,
    audit.audit,
    changes.changes,
    notify.notify,
    rappor.rappor,
    demo.demo,
):
    main.add_command(_command)
