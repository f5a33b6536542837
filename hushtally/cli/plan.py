"""The command that chooses parameters before anything is collected."""

import time
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any

import click
from click.core import ParameterSource

from hushtally.cli.options import as_tallied, format_option, load_as_tallied, say

_SET_BY_CONFIG = ("question", "local_epsilon", "release_epsilon", "delta", "reports_per_day")
_QUESTIONS = "yes-no, choice, string, unknown-string, items, open-items, number or table"


def _decimal(text: str) -> Decimal:
    try:
        return Decimal(text)
    except InvalidOperation:
        raise ValueError(f"{text!r} is not a number") from None


def _share(text: str) -> float:
    return float(_decimal(text.removesuffix("%"))) / (100 if text.endswith("%") else 1)


def _segment_share(text: str) -> tuple[str, float]:
    name, _, share = text.rpartition("=")
    if not name:
        raise ValueError(f"{text!r} is not a segment and its share; write it as linux=5%")
    return name, _share(share)


def _sizes(text: str) -> tuple[int, ...]:
    parts = text.lower().split("x")
    if not all(part.strip().isdecimal() for part in parts):
        raise ValueError(f"{text!r} is not the number of values of each field; write it as 3x2")
    return tuple(map(int, parts))


@click.command(context_settings={"show_default": True})
@click.argument("config_path", metavar="[CONFIG]", required=False)
@click.option("--question", metavar="KIND", help=f"What you ask each device: {_QUESTIONS}.")
@click.option(
    "--clients",
    type=int,
    help="How many clients are active in each window.  [default: expected_reports, or 100000]",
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
@click.option(
    "--values", type=int, help="How many values are listed.  [default: 2, or the question's own]"
)
@click.option(
    "--fields", type=_sizes, metavar="SIZES", help="A table's values in each field.  [default: 3x2]"
)
@click.option("--max-items", type=int, help="The most open-items that a client has.  [default: 8]")
@click.option("--max-length", type=int, help="The bytes of an unknown-string.  [default: 16]")
@click.option("--minimum", type=float, help="The lowest number.  [default: 10]")
@click.option("--maximum", type=float, help="The highest number.  [default: 60000]")
@click.option("--reports-per-day", default=1, help="How many reports each client sends in a day.")
@click.option(
    "--share",
    type=_share,
    default="1%",
    metavar="SHARE",
    help="The smallest share of clients that you want to detect, such as 0.01 or 1%.",
)
@click.option(
    "--difference",
    type=_share,
    metavar="SHARE",
    help="A rise from --share that you want to see, such as 1% for one percentage point.",
)
@click.option("--days", default=30, help="How many days you can wait for an answer.")
@click.option(
    "--segment-share",
    "segment_shares",
    type=_segment_share,
    multiple=True,
    metavar="NAME=SHARE",
    help="A segment's share of the clients, such as linux=5%. Repeat it for others.  "
    "[default: an even split]",
)
@click.option(
    "--row-share",
    type=_share,
    metavar="SHARE",
    help="For --difference in a table, the share of the clients that each compared value of its "
    "first field has.  [default: an even split]",
)
@click.option(
    "--group", default=4, help="Also show the epsilons that protect a group of this many people."
)
@click.option("--metric", help="Plan only this metric of CONFIG.")
@click.option(
    "--fit",
    "fits",
    is_flag=True,
    help="Print CONFIG again, with the one_in and release_epsilon that give the least error "
    "within device_epsilon and the budgets.",
)
@click.option(
    "--relay", is_flag=True, help="With --fit, convert CONFIG's metrics to relayed ones first."
)
@format_option("table", "json")
@click.pass_context
def plan(
    context: click.Context,
    /,
    config_path: str | None,
    clients: int | None,
    local_epsilon: float,
    release_epsilon: Decimal,
    delta: Decimal | None,
    question: str | None,
    reports_per_day: int,
    share: float,
    difference: float | None,
    days: int,
    segment_shares: tuple[tuple[str, float], ...],
    row_share: float | None,
    group: int,
    metric: str | None,
    fits: bool,
    relay: bool,
    form: str,
    **sizes: Any,
) -> None:
    """Predict accuracy and privacy before you collect anything.

    Give CONFIG to plan its metrics, or describe a new metric with the options. This changes no
    file and spends no budget.
    """
    from hushtally.base.json_text import to_json
    from hushtally.base.times import DAY
    from hushtally.config.derived import ASSUMED_REPORTS
    from hushtally.config.load import load_config
    from hushtally.planning.fit import fit
    from hushtally.planning.overview import overview, swamped_warning
    from hushtally.planning.plan import plan_from_config, plan_from_question
    from hushtally.planning.questions import question_of
    from hushtally.planning.reach import Goal
    from hushtally.planning.text import plan_text
    from hushtally.planning.ways_text import ways_text

    if len(dict(segment_shares)) < len(segment_shares):
        raise click.UsageError("--segment-share names a segment twice; give each one share")
    goal = Goal(
        share=share,
        difference=difference,
        days=days,
        segment_shares=dict(segment_shares),
        row_share=row_share,
    )
    if relay and not fits:
        raise click.UsageError(
            "--relay converts a configuration; give CONFIG and --fit too. Every plan compares "
            "both ways without it"
        )
    if fits and (config_path is None or metric is not None or form != "table"):
        raise click.UsageError(
            "--fit prints the whole of a configuration as TOML; give CONFIG, and neither --metric "
            "nor --format"
        )
    if config_path is None:
        if metric is not None:
            raise click.UsageError(
                "--metric selects a metric from a configuration; give CONFIG too"
            )
        planned = plan_from_question(
            question_of(question, local_epsilon, share, **sizes),
            goal,
            start=None if question is None else int(time.time()) // DAY * DAY,
            clients=ASSUMED_REPORTS if clients is None else clients,
            release_epsilon=release_epsilon,
            delta=delta,
            reports_per_day=reports_per_day,
            group=group,
        )
    else:
        for name in (*_SET_BY_CONFIG, *sizes):
            if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
                flag = "--" + name.replace("_", "-")
                raise click.UsageError(
                    f"{flag} cannot be used with CONFIG, which already sets it; leave out one of "
                    "the two"
                )
        whole = partial(plan_from_config, goal=goal, metric=metric, clients=clients, group=group)
        if fits:
            written = as_tallied(load_config(config_path, bounded=False))
            fitted = fit(config_path, written, clients, share, relay=relay)
            planned = whole(as_tallied(fitted.config))
            click.echo(fitted.text.encode(), nl=False)
            ways = ways_text(planned, is_new=False) if relay else ()
            say("\n\n".join((overview(planned), *ways, *fitted.notes, *planned.notes)))
            return
        planned = whole(load_as_tallied(config_path))
    for note in planned.notes:
        say(note)
    if warning := swamped_warning(planned):
        say(f"warning: {warning}")
    if form == "json":
        click.echo(to_json(planned), nl=False)
    else:
        click.echo(plan_text(planned, is_new=config_path is None))
