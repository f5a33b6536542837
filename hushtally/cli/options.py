"""Arguments that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hushtally.base.times import LATEST, parse_span, parse_time
from hushtally.errors import UsageError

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


def settings_option(flag: str, help: str) -> Callable[[Command], Command]:
    """A repeatable KEY=VALUE option, which the command receives as a dictionary."""

    def as_mapping(context: Any, parameter: Any, pairs: tuple[str, ...]) -> dict[str, str]:
        if not all("=" in pair for pair in pairs):
            raise click.BadParameter("write it as KEY=VALUE")
        return dict(pair.split("=", 1) for pair in pairs)

    return click.option(flag, multiple=True, metavar="KEY=VALUE", callback=as_mapping, help=help)


def load(path: str) -> "Config":
    """Loads the configuration. The import is deferred, so that `--help` does not load NumPy."""
    from hushtally.config.load import load_config

    return load_config(path)


def say(message: str) -> None:
    """Prints a message on standard error, so that standard output holds only results."""
    click.echo(message, err=True)
