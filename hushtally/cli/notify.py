"""The command that tries out `notify`, or sends what a detached job has left to tell."""

import click

from hushtally.cli.options import config_argument, load, say
from hushtally.errors import HushtallyError, UsageError

_TEST = "This is a test. Fired watches and problems with releases will be told here."


@click.command()
@config_argument
@click.option(
    "--findings",
    is_flag=True,
    help="Send the findings that have not been sent, instead of a test. Schedule this beside a "
    "detached job.",
)
def notify(config_path: str, findings: bool) -> None:
    """Send a test message to each URL of the configuration's `notify`.

    You need not run this for findings, which `run`, `stream` and `up` send by themselves.
    """
    from hushtally.notify.recipients import DeliveryError, Recipient, in_parallel, recipients_of

    config = load(config_path)
    if not config.notify:
        raise UsageError(
            'the configuration sets no `notify`; add notify = "env:HUSHTALLY_NOTIFY" at its top, '
            "and put Apprise URLs in that variable"
        )
    recipients = recipients_of(config.notify)
    if findings:
        from hushtally.notify.notifier import Notifier

        with Notifier(config, has_attempted=True) as notifier:
            pass
        if not notifier.is_up_to_date:
            raise HushtallyError("not everything was sent; run the command again later")
        return
    problems = {each: f"{each} gave no answer" for each in recipients}

    def send_test(recipient: Recipient) -> None:
        try:
            recipient.send(_TEST)
            problems[recipient] = ""
            say(f"Sent a test message to {recipient}.")
        except DeliveryError as error:
            problems[recipient] = str(error)

    in_parallel(send_test, recipients)
    if failed := "; ".join(filter(None, problems.values())):
        raise DeliveryError(f"{failed}. To see why, try that URL with `apprise -vv -b test URL`")
