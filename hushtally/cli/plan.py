"""The command that chooses parameters before anything is collected."""

from decimal import Decimal, InvalidOperation

import click
from click.core import ParameterSource

from hushtally.cli.options import format_option, load, say

_SET_BY_CONFIG = ("local_epsilon", "release_epsilon", "delta", "values", "reports_per_day")


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise ValueError(f"{text!r} is not a number") from None


def _share(text: str) -> float:
    return float(_decimal(text.removesuffix("%"))) / (100 if text.endswith("%") else 1)


@click.command(context_settings={"show_default": True})
@click.argument("config_path", metavar="[CONFIG]", required=False)
@click.option(
    "--clients",
    type=int,
    help="How many clients report in each window.  [default: expected_reports, or 100000]",
)
@click.option("--local-epsilon", default=2.0, help="The local epsilon of one report.")
@click.option(
    "--release-epsilon",
    type=_decimal,
    default="1",
    metavar="NUMBER",
    help="The release epsilon of one daily window.",
)
@click.option(
    "--delta",
    type=_decimal,
    metavar="NUMBER",
    help="The budget's delta, such as 1e-6. It makes the release noise Gaussian.",
)
@click.option("--values", default=2, help="How many different values a client can report.")
@click.option("--reports-per-day", default=1, help="How many reports each client sends in a day.")
@click.option(
    "--share",
    type=_share,
    default="1%",
    metavar="SHARE",
    help="The smallest share of clients that you want to detect, such as 0.01 or 1%.",
)
@click.option(
    "--group", default=4, help="Also show the epsilons that protect a group of this many people."
)
@click.option("--metric", help="Plan only this metric of CONFIG.")
@format_option("table", "json")
@click.pass_context
def plan(
    context: click.Context,
    config_path: str | None,
    clients: int | None,
    local_epsilon: float,
    release_epsilon: Decimal,
    delta: Decimal | None,
    values: int,
    reports_per_day: int,
    share: float,
    group: int,
    metric: str | None,
    form: str,
) -> None:
    """Predict accuracy and privacy before you collect anything.

    Give CONFIG to plan its metrics, or describe a new metric with the options. This changes no
    file and spends no budget.
    """
    from hushtally.base.json_text import to_json
    from hushtally.config.derived import ASSUMED_REPORTS
    from hushtally.planning.plan import plan_from_config, plan_from_numbers
    from hushtally.planning.text import plan_text

    if config_path is None:
        if metric is not None:
            raise click.UsageError(
                "--metric selects a metric from a configuration; give CONFIG too"
            )
        planned = plan_from_numbers(
            clients=ASSUMED_REPORTS if clients is None else clients,
            local_epsilon=local_epsilon,
            release_epsilon=release_epsilon,
            delta=delta,
            values=values,
            share=share,
            reports_per_day=reports_per_day,
            group=group,
        )
    else:
        for name in _SET_BY_CONFIG:
            if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
                flag = "--" + name.replace("_", "-")
                raise click.UsageError(
                    f"{flag} cannot be used with CONFIG, which already sets it; leave out one of "
                    "the two"
                )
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
