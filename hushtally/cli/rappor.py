"""The commands for the files of Google's RAPPOR."""

import click

from hushtally.cli.options import (
    at_option,
    config_argument,
    format_option,
    load,
    report_file_option,
    say,
)
from hushtally.errors import UsageError


@click.group()
def rappor() -> None:
    """Decode and import the files of Google's RAPPOR."""


@rappor.command()
@click.option(
    "--params",
    required=True,
    metavar="CSV",
    help="The RAPPOR parameters: a CSV file with the columns k, h, m, p, q and f.",
)
@click.option(
    "--counts",
    required=True,
    metavar="CSV",
    help="The summed reports: a CSV file with one row for each cohort.",
)
@click.option("--candidates", metavar="FILE", help="The strings to estimate, one on each line.")
@click.option(
    "--map",
    "map_path",
    metavar="CSV",
    help="A map file that lists each string with its bits. Use it instead of --candidates. The "
    "bits are used as given, without hashing.",
)
@format_option("table", "csv", "json", "upstream")
@click.option(
    "--hash",
    "hash_name",
    type=click.Choice(("python", "cpp", "java"), case_sensitive=False),
    help="Which of Google's clients made the reports. This selects the hash that maps candidates "
    "to bits.  [default: python]",
)
@click.option(
    "--decoder",
    type=click.Choice(("empirical_bayes", "least_squares"), case_sensitive=False),
    default="empirical_bayes",
    show_default=True,
    help="The statistical method that estimates the counts.",
)
def decode(
    params: str,
    counts: str,
    candidates: str | None,
    map_path: str | None,
    form: str,
    hash_name: str | None,
    decoder: str,
) -> None:
    """Print estimates from RAPPOR's summed reports.

    This adds no release noise and uses no budget, so only the clients' own noise protects the
    estimates.
    """
    listed = candidates or map_path
    if not listed or (candidates and map_path):
        raise UsageError("give either --candidates or --map")
    if map_path and hash_name:
        raise UsageError("a map already holds each string's bits; remove --hash")

    from hushtally.base.json_text import to_json
    from hushtally.google_rappor.decoding import decode_files, upstream_csv
    from hushtally.results.csv_rows import published_csv
    from hushtally.text.printable import printable
    from hushtally.text.results import share_table

    result = decode_files(
        params, counts, listed, is_map=bool(map_path), hash=hash_name or "python", decoder=decoder
    )
    if form == "table":
        click.echo(share_table(result.estimates))
    elif form == "upstream":
        click.echo(upstream_csv(result), nl=False)
    else:
        click.echo(published_csv(result) if form == "csv" else to_json([result]), nl=False)
    unlisted = result.unlisted
    say(
        f"{result.noisy_total:,} reports; unlisted share {unlisted.share:.1%} "
        f"(95% interval {unlisted.low:.1%} to {unlisted.high:.1%})"
    )
    for warning in result.warnings:
        say(f"warning: {printable(warning)}")
    say("these estimates have no release noise: only the clients' own noise protects them")


@rappor.command("import")
@config_argument
@click.argument("reports_path", metavar="REPORTS.csv")
@click.option(
    "--metric", required=True, help="The name of the RAPPOR metric that the reports belong to."
)
@at_option
@report_file_option
@click.option(
    "--segment",
    default="",
    help="The segment of the reports. It is required if the metric has segments.",
)
def import_reports(
    config_path: str, reports_path: str, metric: str, at: int, out: str, segment: str
) -> None:
    """Convert RAPPOR reports to a hushtally report file.

    Only the `cohort` and `irr` columns of REPORTS.csv are read.
    """
    from hushtally.google_rappor.reports import ReportImport
    from hushtally.ingest.report_files import write_batches

    reports = ReportImport(load(config_path).metric(metric), at, segment)
    write_batches(out, reports.batches(reports_path))
    say(f"wrote {reports.count:,} reports of {metric} to {out}")
