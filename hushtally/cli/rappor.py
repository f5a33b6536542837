"""The commands for the files of Google's RAPPOR."""

import click

from hushtally.cli.options import TIME, config_argument, format_option, load, say
from hushtally.errors import UsageError


@click.group()
def rappor() -> None:
    """Decode and import the files of Google's RAPPOR."""


@rappor.command()
@click.option("--params", required=True, metavar="CSV", help="With columns k, h, m, p, q and f.")
@click.option("--counts", required=True, metavar="CSV", help="One row for each cohort.")
@click.option("--candidates", metavar="FILE", help="One string on each line.")
@click.option("--map", "map_path", metavar="CSV", help="Strings with their bits, used as it is.")
@format_option("table", "csv", "json", "upstream")
@click.option(
    "--hash",
    "hash_name",
    type=click.Choice(("python", "cpp", "java"), case_sensitive=False),
    help="The client whose hash places the candidates.  [default: python]",
)
@click.option(
    "--decoder",
    type=click.Choice(("empirical_bayes", "least_squares"), case_sensitive=False),
    default="empirical_bayes",
    show_default=True,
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
    """Print estimates from summed reports, with no release noise and no budget."""
    listed = candidates or map_path
    if not listed or (candidates and map_path):
        raise UsageError("give either --candidates or --map")
    if map_path and hash_name:
        raise UsageError("a map already holds each string's bits; remove --hash")

    from hushtally.base.json_text import to_json
    from hushtally.google_rappor.decoding import decode_files, upstream_csv
    from hushtally.results.render import printable, results_csv, results_table

    result = decode_files(
        params, counts, listed, is_map=bool(map_path), hash=hash_name or "python", decoder=decoder
    )
    if form == "table":
        click.echo(results_table([result]))
    elif form == "upstream":
        click.echo(upstream_csv(result), nl=False)
    else:
        click.echo(results_csv([result]) if form == "csv" else to_json([result]), nl=False)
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
@click.option("--metric", required=True)
@click.option("--at", required=True, type=TIME, help="Any time in the window.")
@click.option("--out", required=True, metavar="FILE", help="A .pb or .tfrecord, or either + .gz.")
@click.option("--segment", default="", help="Needed if the metric has segments.")
def import_reports(
    config_path: str, reports_path: str, metric: str, at: int, out: str, segment: str
) -> None:
    """Turn a reports file into batches, reading only its cohort and irr columns."""
    from hushtally.google_rappor.reports import ReportImport
    from hushtally.ingest.report_files import write_batches

    reports = ReportImport(load(config_path).metric(metric), at, segment)
    write_batches(out, reports.batches(reports_path))
    say(f"wrote {reports.count:,} reports of {metric} to {out}")


COMMANDS = (rappor,)
