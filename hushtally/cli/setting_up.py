"""`init` and `simulate`."""

import shlex
import time
from typing import TYPE_CHECKING

import click

from hushtally.base.times import DAY, format_time
from hushtally.cli.options import TIME, config_argument, load, say
from hushtally.errors import LedgerError

if TYPE_CHECKING:
    from hushtally.config.model import Config

STARTER = """\
# A hushtally configuration. Paths are relative to this file, and times are UTC.
# Once the ledger exists, a metric's windows and mechanism cannot change.

start = {start}    # windows are laid end to end from here
window = "1d"
lateness = "6h"                 # a window closes this long after its end
ledger = "ledger.db"            # what has been spent; never delete it
output = "releases"             # safe to publish
rejected = "rejected"           # raw reports that were not counted; for the operator only

[budgets.app]
epsilon = 33                    # the most that any 30 days of releases may spend
per = "30d"                     # or "lifetime"
reserve = 3                     # kept back for revisions

[metrics.crashed]
mechanism = "randomized_response"
values = ["no", "yes"]          # or the name of a file with one value on each line
local_epsilon = 2               # protects a device from whoever holds its reports
budget = "app"
release_epsilon = 0.2           # for each window; protects it from whoever reads the results
# segments = ["linux", "windows"]   # sent in the clear

# RAPPOR counts strings from a list that you may choose after collecting.
# [metrics.homepage]
# mechanism = "rappor"
# bits = 32
# hashes = 2
# cohorts = 16
# f = 0.5
# p = 0.25
# q = 0.75
# candidates = "homepages.txt"
# budget = "app"
# release_epsilon = "even"      # shares out what is left of the budget
"""


@click.command()
@config_argument
@click.option(
    "--reports",
    type=click.IntRange(min=1),
    help="Reports expected in a window, to judge the release noise by.",
)
def init(config_path: str, reports: int | None) -> None:
    """Create the ledger, or write a starter if CONFIG does not exist."""
    from hushtally import storage
    from hushtally.planning.advice import ASSUMED_REPORTS, expected_errors, noise_warning
    from hushtally.privacy.ledger import Ledger
    from hushtally.results.render import table

    if not storage.exists(config_path):
        # The last window that has closed, so that there is one to try at once.
        start = format_time((int(time.time()) - 6 * 3600) // DAY * DAY - DAY)
        storage.write(config_path, STARTER.format(start=start).encode())
        say(f"wrote {config_path}. Edit it, then run `hushtally init {shlex.quote(config_path)}`")
        return
    config = load(config_path)
    _refuse_to_replace_a_lost_ledger(config)
    created = Ledger.create(config)
    with Ledger(config) as ledger:
        ledger.enroll()
    say(f"created the ledger at {config.ledger}" if created else "the ledger exists, and was kept")
    rows, warnings = [], []
    for name, metric in ledger.config.metrics.items():
        expected = reports or metric.expected_reports or ASSUMED_REPORTS
        warnings.append(noise_warning(metric, expected))
        mechanism, error = metric.mechanism, expected_errors(metric, expected).total
        identity = (name, format_time(metric.windows.start), mechanism.fingerprint)
        epsilons = (f"{mechanism.epsilon:.4g}", f"{metric.release_epsilon:f}")
        rows.append((*identity, *epsilons, f"{expected:,}", f"{error / expected:.2%}"))
    header = ("metric", "first_window", "fingerprint", "local_epsilon", "release_epsilon")
    click.echo(table((*header, "at_reports", "std_error"), rows, left=2))
    for warning in filter(None, warnings):
        say(f"warning: {warning}")


def _refuse_to_replace_a_lost_ledger(config: "Config") -> None:
    from hushtally import storage
    from hushtally.privacy.ledger import Ledger

    if Ledger.exists(config):
        return
    for name in config.metrics:
        if storage.names_in(storage.join(config.output, name)):
            raise LedgerError(
                f"{config.output} holds releases of {name}, but {config.ledger} is gone. A new "
                "ledger would spend their budget again: find the old one, or choose another "
                "`output` to start over"
            )


@click.command()
@config_argument
@click.option("--metric", required=True)
@click.option("--population", required=True, metavar="CSV", help="With columns value and count.")
@click.option("--clients", required=True, type=click.IntRange(min=0))
@click.option("--at", required=True, type=TIME, help="Any time in the window.")
@click.option("--out", required=True, metavar="FILE", help="A .pb or .tfrecord, or either + .gz.")
@click.option("--seed", type=click.IntRange(min=0), help="The same seed gives the same file.")
@click.option("--segment", help="By default, clients are spread evenly over the segments.")
@click.option("--truth", metavar="CSV", help="Also write the values that the clients held.")
def simulate(
    config_path: str,
    metric: str,
    population: str,
    clients: int,
    at: int,
    out: str,
    seed: int | None,
    segment: str | None,
    truth: str | None,
) -> None:
    """Write the reports of clients drawn from a population."""
    from hushtally import storage
    from hushtally.base.csv_files import read_population
    from hushtally.ingest.report_files import write_batches
    from hushtally.results.render import to_csv
    from hushtally.simulation import Simulation

    simulation = Simulation(load(config_path).metric(metric), read_population(population), seed)
    write_batches(out, simulation.batches(clients, at, segment))
    if truth:
        storage.write(truth, to_csv(("value", "count"), simulation.truth.most_common()))
    say(f"wrote {clients:,} reports of {metric} to {out}")


COMMANDS = (init, simulate)
