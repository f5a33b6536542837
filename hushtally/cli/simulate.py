"""The command that writes the reports of simulated clients."""

import click

from hushtally.cli.options import at_option, config_argument, load, report_file_option, say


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
@report_file_option
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    help="A seed for the random numbers. The same seed gives the same file. Under `lasting` or "
    "`one_in`, it brings the same clients back in another window.",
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
    """Write a file of reports from simulated clients."""
    from hushtally import storage
    from hushtally.base.value_lists import read_population
    from hushtally.ingest.report_files import write_batches
    from hushtally.mechanisms.parts.domains import Range
    from hushtally.results.csv_rows import to_csv
    from hushtally.simulation import Simulation

    settings = load(config_path).metric(metric)
    mechanism = settings.mechanism
    counts = read_population(
        population,
        allow_empty=mechanism.takes_sets,
        of_numbers=isinstance(mechanism.domain, Range),
        listed=set(getattr(mechanism, "values", ())),
    )
    simulation = Simulation(settings, counts, seed)
    write_batches(out, simulation.batches(clients, at, segment))
    if truth:
        storage.write(
            truth, to_csv(("value", "count"), simulation.truth.most_common()), private=True
        )
    asked = f", from one in {mechanism.one_in} of {clients:,} clients" * (mechanism.one_in > 1)
    say(f"wrote {simulation.sent:,} reports of {metric} to {out}{asked}")
