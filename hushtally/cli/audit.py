"""The command that tests the privacy claims."""

import click

from hushtally.cli.options import config_argument, format_option, load


@click.command()
@config_argument
@click.option("--metric", help="Audit only this metric, its budget and its published files.")
@click.option(
    "--trials",
    type=click.IntRange(1000, 10_000_000),
    default=100_000,
    show_default=True,
    help="How many reports to simulate for each value. More trials also mean more test releases.",
)
@format_option("table", "json")
def audit(config_path: str, metric: str | None, trials: int, form: str) -> None:
    """Test the stated epsilons, the ledger and the published files.

    This spends no budget. The exit code is 1 if a check fails.
    """
    import msgspec

    from hushtally.audit.summary import as_text, run_audit

    outcome = run_audit(load(config_path), metric, trials)
    click.echo(msgspec.json.encode(outcome) if form == "json" else as_text(outcome))
    if not outcome.passed:
        click.get_current_context().exit(1)


COMMANDS = (audit,)
