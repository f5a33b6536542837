"""Arguments that several commands share."""

import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hushtally.base.paths import with_home
from hushtally.base.times import LATEST, parse_span, parse_time
from hushtally.errors import ConfigError, LedgerError, UsageError

if TYPE_CHECKING:
    from hushtally.config.model import Config

Command = TypeVar("Command", bound=Callable[..., None])
PASS_TO_BEAM = {"ignore_unknown_options": True}


class _SecondsType(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Any) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        try:
            return value if isinstance(value, int) else int(self._parse(value))
        except UsageError as error:
            self.fail(str(error), param, ctx)


TIME = _SecondsType("time", parse_time)
SPAN = _SecondsType("span", parse_span)

config_argument = click.argument("config_path", metavar="CONFIG")
from_option = click.option(
    "--from",
    "since",
    type=TIME,
    default=0,
    help="Include only windows that start at or after this time.",
)
to_option = click.option(
    "--to",
    "until",
    type=TIME,
    default=LATEST,
    help="Include only windows that end at or before this time.",
)
last_option = click.option(
    "--last",
    type=SPAN,
    help="In place of --from, include only the most recent span of this length, such as 7d.",
)
segment_option = click.option(
    "--segment", metavar="NAME", help="Include only this segment. An empty name is the total."
)
at_option = click.option(
    "--at", required=True, type=TIME, help="Any time inside the window that the reports belong to."
)
report_file_option = click.option(
    "--out",
    required=True,
    metavar="FILE",
    help="The report file to write. Its name must end in .pb or .tfrecord, which .gz may follow.",
)


def format_option(*choices: str) -> Callable[[Command], Command]:
    """A --format option whose default is the first choice."""
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(
        "--format",
        "form",
        type=kind,
        default=choices[0],
        show_default=True,
        help="The format of the output.",
    )


def check_binary_output(form: str) -> None:
    """Raises UsageError if this --format would write Parquet to a terminal."""
    if form == "parquet" and sys.stdout and sys.stdout.isatty():
        raise UsageError(
            "Parquet is a binary format; redirect the output to a file, as in `> results.parquet`"
        )


def address_options(default_port: int) -> Callable[[Command], Command]:
    """Adds a server's --host and --port."""
    host = click.option(
        "--host",
        default="127.0.0.1",
        show_default=True,
        help="The address to listen on. 0.0.0.0 is all of IPv4, and :: is all of IPv4 and IPv6.",
    )
    port = click.option(
        "--port",
        default=default_port,
        show_default=True,
        type=click.IntRange(0, 65535),
        help="The port to listen on. With 0, a free port is chosen.",
    )
    return lambda command: host(port(command))


def operator_options(command: Command) -> Command:
    """Adds the collector's --operator-port and --operator-host."""
    port = click.option(
        "--operator-port",
        type=click.IntRange(0, 65535),
        help="Serve exact counters for Prometheus on this port, at /metrics. They have no noise, "
        "so keep the port private. With 0, a free port is chosen.",
    )
    host = click.option(
        "--operator-host",
        help="The address of the operator port. It is 127.0.0.1 by default, whatever --host says.",
    )
    return port(host(command))


def settings_option(flag: str, help: str) -> Callable[[Command], Command]:
    """A repeatable KEY=VALUE option, which the command receives as a dictionary."""

    def as_mapping(context: Any, parameter: Any, pairs: tuple[str, ...]) -> dict[str, str]:
        if not all("=" in pair for pair in pairs):
            raise click.BadParameter("write it as KEY=VALUE")
        return dict(pair.split("=", 1) for pair in pairs)

    return click.option(flag, multiple=True, metavar="KEY=VALUE", callback=as_mapping, help=help)


def load(path: str, *, candidates: bool = True) -> "Config":
    from hushtally.config.load import load_config  # so that `--help` does not load NumPy

    return load_config(path, candidates=candidates)


def load_as_tallied(path: str) -> "Config":
    return as_tallied(load(path))


def as_tallied(config: "Config") -> "Config":
    """The configuration with the tallies that its ledger would release, if it has one."""
    from hushtally.config.derived import with_mechanisms
    from hushtally.privacy.ledger import Ledger

    with suppress(ConfigError, LedgerError), Ledger(config) as ledger:  # the command reports those
        metrics = {}
        for name, metric in config.metrics.items():
            recorded = ledger.config.metrics[name].generations
            mechanisms = (recorded[each].mechanism for each in metric.generations)
            metrics[name] = with_mechanisms(metric, *mechanisms)
        return replace(config, metrics=metrics)
    return config


def with_home_folders(arguments: list[str]) -> list[str]:
    """Expands each ~/ that the shell left alone, as it does in quotes and in --out=~/file."""
    paths = (re.fullmatch(r"(--[\w-]+=|)(~/.*)", each) for each in arguments)
    try:
        return [
            path[1] + with_home(path[2]) if path else each
            for each, path in zip(arguments, paths, strict=True)
        ]
    except UsageError as error:
        raise click.UsageError(str(error)) from None


def say(message: str) -> None:
    """Prints a message on standard error, so that standard output holds only results."""
    click.echo(message, err=True)
