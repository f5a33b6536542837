"""The command that writes the reports of simulated clients."""

import io

import click

from hushtally.base.progress import progress
from hushtally.cli.options import at_option, config_argument, load, say
from hushtally.errors import UsageError


@click.command()
@config_argument
@click.option("--metric", required=True, help="The name of the metric to simulate.")
@click.option(
    "--population",
    required=True,
    metavar="CSV",
    help="A CSV file with the columns `value` and `count`. Clients draw their values in these "
    "proportions.",
)
@click.option(
    "--clients",
    required=True,
    type=click.IntRange(min=0),
    help="How many clients to simulate. Each sends one report, if `one_in` lets it.",
)
@at_option
@click.option(
    "--out",
    required=True,
    metavar="FILE",
    help="The file to write. Its name must end in .pb or .tfrecord, which .gz may follow, or in "
    ".delivery for a relayed metric.",
)
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    help="A seed for the random numbers. The same seed gives the same reports and batch ids, so "
    "use another for each file of one window. Under `lasting` or `one_in`, the same seed brings "
    "the same clients back in another window.",
)
@click.option(
    "--segment",
    help="Put every client in this segment. By default, clients are spread evenly over the "
    "segments.",
)
@click.option(
    "--truth", metavar="CSV", help="Also write the true count of each value to this CSV file."
)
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
    """Write a file of reports from simulated clients, or a relay's delivery of them."""
    from hushtally import storage
    from hushtally.base.value_lists import read_population
    from hushtally.ingest.report_files import write_batches
    from hushtally.mechanisms.parts.domains import Range
    from hushtally.results.csv_rows import to_csv
    from hushtally.simulation import Simulation
    from hushtally.wire.delivery_files import SUFFIX

    config = load(config_path)
    settings = config.metric(metric)
    mechanism = settings.mechanism
    if out.endswith(SUFFIX) != bool(mechanism.relay):
        raise UsageError(
            f"{metric} is relayed, so its reports come as a delivery; end --out in {SUFFIX}"
            if mechanism.relay
            else f"{metric} is not relayed, so it has no delivery; end --out in .pb or .tfrecord"
        )
    counts = read_population(
        population,
        allow_empty=mechanism.takes_sets,
        of_numbers=isinstance(mechanism.domain, Range),
        listed=set(getattr(mechanism, "values", ())),
    )
    simulation = Simulation(settings, counts, seed)
    with progress("randomizing", clients, "clients"):
        if mechanism.relay:
            key, delivery = config.relay(mechanism.relay).public_key, io.BytesIO()
            simulation.write_delivery(delivery, key, clients, at, segment)
            storage.write(out, delivery.getvalue(), private=True)
        else:
            write_batches(out, simulation.batches(clients, at, segment))
    if truth:
        storage.write(
            truth, to_csv(("value", "count"), simulation.truth.most_common()), private=True
        )
    asked = f", from one in {mechanism.one_in} of {clients:,} clients" * (mechanism.one_in > 1)
    say(f"wrote {simulation.sent:,} reports of {metric} to {out}{asked}")
