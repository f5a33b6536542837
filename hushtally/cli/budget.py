"""The command that shows the budgets, and confirms a change that allows more spending."""

from dataclasses import fields
from decimal import Decimal

import click

from hushtally.cli.options import config_argument, format_option, load, say


@click.command()
@config_argument
@click.option(
    "--apply",
    is_flag=True,
    help="Accept changes to the configuration that allow more spending, such as a larger budget, "
    "corrections of a metric that has no release, and a smaller cover at a relay.",
)
@format_option("table", "json")
def budget(config_path: str, apply: bool, form: str) -> None:
    """Show how much of each privacy budget is spent and left.

    The output also says when each budget will run out at the configured rate. Under a
    delta, epsilons do not simply add, so what is spent and what is left come to more than the
    budget.
    """
    from hushtally.base.json_text import to_json
    from hushtally.database.relays import oversized_covers
    from hushtally.privacy.ledger import Ledger
    from hushtally.queries.budget_status import BudgetStatus, budget_statuses
    from hushtally.text.render import table

    with Ledger(load(config_path), corrects=apply) as ledger:
        with ledger.transaction() as connection:
            covers = list(oversized_covers(connection, ledger.config.metrics.values()))
        changes = ledger.loosenings
        if apply:
            from hushtally.results.capacity import check_decodable

            check_decodable(ledger.config, ledger.metric_names())
            ledger.enroll(apply=True)
        for change in changes:
            say(f"applied: {change}" if apply else f"waiting for --apply: {change}")
        for change in covers:
            say(f"applied: {change}" if apply else f"only with --apply: {change}")
        statuses = budget_statuses(ledger)
    if form == "json":
        click.echo(to_json(statuses), nl=False)
        return
    names = [field.name for field in fields(BudgetStatus)]
    if not any(status.delta for status in statuses):
        names.remove("delta")

    def cell(status: BudgetStatus, name: str) -> str:
        value = getattr(status, name)
        if value is None:
            return "none" if name == "delta" else "never"
        return f"{value:f}" if isinstance(value, Decimal) else str(value)

    click.echo(table(names, ([cell(status, name) for name in names] for status in statuses)))
