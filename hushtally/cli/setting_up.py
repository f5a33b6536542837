"""The `init` command, which writes a starter configuration or creates the ledger."""

import math
import shlex
import textwrap
import time
from collections.abc import Iterable
from urllib.parse import urlsplit

import click

from hushtally.base.times import DAY, format_time
from hushtally.cli.options import config_argument, load, say
from hushtally.cli.starter import (
    TOKEN_VARIABLE,
    VERSIONS_FILE,
    key_file,
    write_relayed_starter,
    write_starter,
)
from hushtally.errors import LedgerError, RelayError, UsageError

_RELAYED_STEPS = """Your new private key is {key}.
Back it up, keep it out of version control, and never give it to the relay's owner. Next:

1. Ask your partner, who runs the relay, for your project's token. They get it from
     hushtally relay add FOLDER {project}
   Choose someone outside your control: together you could undo the relay's protection.
2. Edit the questions. Then create the ledger, and send your terms to the relay:
     export {variable}=THE_TOKEN
     hushtally init {config}
3. Ship the manifest in your app. It holds the relay's URL, so the app gives no other:
     hushtally manifest {config} > manifest.json
4. Fetch and release each week once it has closed, for example daily from cron:
     hushtally run {config} --to now"""
_NEXT_STEPS = """
Next, write the manifest that your app ships with, and start the server:
  hushtally manifest {config} > manifest.json
  hushtally up {config}
Then run your app with HUSHTALLY_DEBUG=1, to see what it records and whether the server takes it."""


@click.command()
@config_argument
@click.option(
    "--reports",
    type=click.IntRange(min=1),
    help="How many reports you expect in each window. It is used to predict the errors and to "
    "warn of too much release noise.",
)
@click.option(
    "--relay",
    "url",
    metavar="URL",
    help="Write a relayed starter and its private key, for your project's URL at a relay.",
)
def init(config_path: str, reports: int | None, url: str | None) -> None:
    """Write a starter configuration, or create the ledger.

    If CONFIG does not exist, this writes a starter for you to edit. If it exists, this creates
    its ledger. An existing ledger is kept. Each relay is then sent its terms.
    """
    from hushtally import storage
    from hushtally.config.derived import ASSUMED_REPORTS
    from hushtally.config.device_total import epsilon_in_a_year, shown_total
    from hushtally.config.protection import protections
    from hushtally.deliveries.keys import private_key_of
    from hushtally.deliveries.terms import send_terms
    from hushtally.planning.forecast import expected_errors, noise_warning
    from hushtally.privacy.ledger import Ledger
    from hushtally.results.capacity import check_decodable
    from hushtally.text.render import table

    if not storage.exists(config_path):
        _start_with(config_path, None if url is None else _project_url(url))
        return
    config = load(config_path)
    if url is not None and _project_url(url) not in (e.url for e in config.relays.values()):
        raise UsageError(
            f"{config_path} exists, and --relay only writes a new starter. To convert it, run "
            f"`hushtally plan {shlex.quote(config_path)} --fit --relay`"
        )
    if not Ledger.exists(config):
        _refuse_to_replace_a_lost_ledger(config.ledger, config.output, config.metrics)
        check_decodable(config, held=())
    created = Ledger.create(config)
    with Ledger(config) as ledger:
        check_decodable(ledger.config, ledger.metric_names())
        ledger.enroll()
        live = {name: e.at(ledger.next_window(name)) for name, e in ledger.config.metrics.items()}
    say(
        f"created the ledger at {config.ledger}"
        if created
        else "the ledger already exists and was kept"
    )
    for title, text in protections(config).items():
        click.echo(textwrap.fill(f"{title}. {text}", 100) + "\n")
    rows, warnings = [], []
    for name, metric in live.items():
        expected = reports or metric.expected_reports or ASSUMED_REPORTS
        current, *earlier = metric.generations.values()
        warnings.append(noise_warning(metric, expected))
        release = expected_errors(metric, expected).release  # of all generations together
        for label, own in ((name, current), *((f"{name} (earlier)", each) for each in earlier)):
            mechanism = own.mechanism
            error = math.hypot(expected_errors(own, expected).local, release)
            identity = (label, format_time(own.windows.start), mechanism.fingerprint)
            yearly = shown_total(epsilon_in_a_year(own))
            epsilons = (f"{mechanism.epsilon:.4g}", yearly, f"{own.release_epsilon:f}")
            rows.append((*identity, *epsilons, f"{expected:,}", f"{error / expected:.2%}"))
    header = ("metric", "first_window", "fingerprint", "local_epsilon", "in_a_year")
    click.echo(table((*header, "release_epsilon", "at_reports", "std_error"), rows, left=2))
    for warning in filter(None, warnings):
        say(f"warning: {warning}")
    for partner in config.relays.values():
        private_key_of(partner)
        try:
            with Ledger(config) as ledger:
                send_terms(ledger, partner)
        except RelayError as error:
            raise RelayError(
                f"{error}. The ledger is ready, but devices are turned away until the relay has "
                "its terms; run `init` again"
            ) from None
        say(f"sent the terms to relay {partner.name}")
    if created:
        say(_NEXT_STEPS.format(config=shlex.quote(config_path)))


def _project_url(text: str) -> str:
    from hushtally.config.relay_section import relay_url

    url = relay_url(text)
    if not urlsplit(url).path:
        raise UsageError(
            f"--relay names no project; add the name that your partner admits, as in {url}/mytool"
        )
    return url


def _start_with(config_path: str, url: str | None) -> None:
    from hushtally.config.metric_section import default_lateness

    now, quoted = int(time.time()), shlex.quote(config_path)
    if url is None:
        # The last window that has closed, so that there is one to try at once.
        start = format_time((now - default_lateness(DAY)) // DAY * DAY - DAY)
        is_new = write_starter(config_path, start)
        steps = f"Edit them, then run `hushtally init {quoted}`"
    else:
        # A relay opens no window that has closed.
        is_new = write_relayed_starter(config_path, format_time(now // DAY * DAY), url)
        steps = _RELAYED_STEPS.format(
            key=key_file(config_path),
            project=url.rpartition("/")[2],
            variable=TOKEN_VARIABLE,
            config=quoted,
        )
    versions = "wrote" if is_new else "kept the existing"
    say(f"wrote {config_path}, and {versions} {VERSIONS_FILE} beside it. {steps}")


def _refuse_to_replace_a_lost_ledger(ledger: str, output: str, metrics: Iterable[str]) -> None:
    from hushtally import storage

    for name in metrics:
        if storage.names_in(storage.join(output, name)):
            raise LedgerError(
                f"{output} holds releases of {name}, but the ledger {ledger} is gone. A new ledger "
                "would spend their budget again. Restore the old ledger, or choose another "
                "`output` to start over"
            )
