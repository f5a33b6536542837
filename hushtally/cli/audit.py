"""The command that tests the privacy claims."""

import click

from hushtally.cli.options import as_tallied, config_argument, format_option, load

_TRIALS, _CLIENT_TRIALS = 100_000, 5000


@click.command()
@config_argument
@click.option("--metric", help="Audit only this metric, its budget and its published files.")
@click.option(
    "--trials",
    type=click.IntRange(1000, 10_000_000),
    show_default=f"{_TRIALS}, or {_CLIENT_TRIALS} with --client",
    help="How many reports to simulate for each value. More trials also mean more test releases.",
)
@click.option(
    "--client",
    metavar="COMMAND",
    help="Audit only the client whose driver this command starts, as a black box.",
)
@click.option(
    "--timeout",
    type=click.IntRange(1, 86_400),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="How long the client may take over one answer.",
)
@format_option("table", "json")
def audit(
    config_path: str,
    metric: str | None,
    trials: int | None,
    client: str | None,
    timeout: int,
    form: str,
) -> None:
    """Test the stated epsilons, the ledger and the published files, or test a client.

    This spends no budget. The exit code is 1 if a check fails.
    """
    import msgspec

    from hushtally.audit.black_box import audit_client
    from hushtally.audit.summary import as_text, run_audit
    from hushtally.config.load import load_config

    if client is None:
        config = load_config(config_path, bounded=False)  # the audit judges the bound for itself
        outcome = run_audit(as_tallied(config), metric, trials or _TRIALS)
    else:
        outcome = audit_client(load(config_path), metric, client, trials or _CLIENT_TRIALS, timeout)
    click.echo(msgspec.json.encode(outcome) if form == "json" else as_text(outcome))
    if not outcome.passed:
        click.get_current_context().exit(1)
