"""The command that chooses parameters before anything is collected."""

from decimal import Decimal, InvalidOperation

import click
from click.core import ParameterSource

from hushtally.cli.options import format_option, load, say

_SET_BY_CONFIG = ("local_epsilon", "release_epsilon", "values", "reports_per_day")


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise ValueError(f"{text!r} is not a number") from None


def _share(text: str) -> float:
    return float(_decimal(text.removesuffix("%"))) / (100 if text.endswith("%") else 1)


@click.command(context_settings={"show_default": True})
@click.argument("config_path", metavar="[CONFIG]", required=False)
@click.option("--clients", type=int, help="In a window.  [default: expected_reports, or 100000]")
@click.option("--local-epsilon", default=2.0, help="Of one report.")
@click.option("--release-epsilon", type=_decimal, default="1", metavar="NUMBER", help="Of a day.")
@click.option("--values", default=2, help="How many answers there are.")
@click.option("--reports-per-day", default=1, help="From each client.")
@click.option("--share", type=_share, default="1%", metavar="SHARE", help="To detect: 0.01 or 1%.")
@click.option("--group", default=4, help="Show the epsilons for this many people together.")
@click.option("--metric", help="Only this metric of CONFIG.")
@format_option("table", "json")
@click.pass_context
def plan(
    context: click.Context,
    config_path: str | None,
    clients: int | None,
    local_epsilon: float,
    release_epsilon: Decimal,
    values: int,
    reports_per_day: int,
    share: float,
    group: int,
    metric: str | None,
    form: str,
) -> None:
    """Predict errors and privacy, from numbers or from a configuration. Changes nothing."""
    from hushtally.base.json_text import to_json
    from hushtally.planning.advice import ASSUMED_REPORTS
    from hushtally.planning.plan import plan_from_config, plan_from_numbers
    from hushtally.planning.text import plan_text

    if config_path is None:
        if metric is not None:
            raise click.UsageError("--metric names a metric of CONFIG; give the file too")
        planned = plan_from_numbers(
            clients=ASSUMED_REPORTS if clients is None else clients,
            local_epsilon=local_epsilon,
            release_epsilon=release_epsilon,
            values=values,
            share=share,
            reports_per_day=reports_per_day,
            group=group,
        )
    else:
        for name in _SET_BY_CONFIG:
            if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
                flag = "--" + name.replace("_", "-")
                raise click.UsageError(f"CONFIG sets what {flag} would; leave out one of the two")
        planned = plan_from_config(
            load(config_path), metric=metric, clients=clients, share=share, group=group
        )
    for note in planned.notes:
        say(note)
    for each in planned.metrics:
        if each.warning:
            say(f"warning: {each.warning}")
    if form == "json":
        click.echo(to_json(planned), nl=False)
    else:
        click.echo(plan_text(planned, is_new=config_path is None))


COMMANDS = (plan,)
