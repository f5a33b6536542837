"""Arguments that several commands share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hushtally.base.times import parse_span, parse_time
from hushtally.errors import UsageError

if TYPE_CHECKING:
    from hushtally.config.model import Config

Command = TypeVar("Command", bound=Callable[..., None])
PASS_TO_BEAM = {"ignore_unknown_options": True}


class _Parsed(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, name: str, parse: Any) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        try:
            return value if isinstance(value, int) else int(self._parse(value))
        except UsageError as error:
            self.fail(str(error), param, ctx)


TIME = _Parsed("time", parse_time)
SPAN = _Parsed("span", parse_span)

config_argument = click.argument("config_path", metavar="CONFIG")


def format_option(*choices: str) -> Callable[[Command], Command]:
    kind = click.Choice(choices, case_sensitive=False)
    return click.option("--format", "form", type=kind, default=choices[0], show_default=True)


def settings_option(flag: str, help: str) -> Callable[[Command], Command]:
    def as_mapping(context: Any, parameter: Any, pairs: tuple[str, ...]) -> dict[str, str]:
        if not all("=" in pair for pair in pairs):
            raise click.BadParameter("write it as KEY=VALUE")
        return dict(pair.split("=", 1) for pair in pairs)

    return click.option(flag, multiple=True, metavar="KEY=VALUE", callback=as_mapping, help=help)


def load(path: str) -> "Config":
    from hushtally.config.load import load_config

    return load_config(path)


def say(message: str) -> None:
    click.echo(message, err=True)
