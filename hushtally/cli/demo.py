"""The `demo` command, which runs the whole pipeline on simulated clients."""

import shlex
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hushtally.base.progress import progress
from hushtally.base.times import DAY, format_time, parse_time
from hushtally.cli.options import PASS_TO_BEAM, load, say
from hushtally.errors import UsageError

if TYPE_CHECKING:
    from hushtally.config.model import Config

CONFIG = """\
start = {start}
window = "1d"
lateness = "1h"

[budgets.browser]
epsilon = 4.2                   # This pays for four days of both metrics and a fifth of `crashed`.

[metrics.crashed]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
segments = ["linux", "windows"]
watch = {{ value = "yes", bad = "higher", across = "time" }}
release_epsilon = 0.2

[metrics.homepage]
mechanism = "rappor"
bits = 32
hashes = 2
cohorts = 16
f = 0.25
p = 0.25
q = 0.75
candidates = ["search.example", "news.example", "mail.example", "video.example", "nobody.example"]
release_epsilon = 0.8
"""
_DAYS = 5
_CLIENTS = 100_000


def _populations(day: int) -> dict[str, dict[str, int]]:
    crashes = 11 if day == 2 else 4
    homepages = {"search.example": 450, "news.example": 250 - 20 * day, "mail.example": 150}
    homepages |= {"video.example": 60 + 20 * day} | {f"blog{n}.example": 1 for n in range(90)}
    return {"crashed": {"no": 100 - crashes, "yes": crashes}, "homepage": homepages}


@click.command(context_settings=PASS_TO_BEAM)
@click.argument("arguments", metavar="[DIR] [BEAM OPTIONS]", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--config",
    "own",
    metavar="CONFIG",
    help="Show the page of your own metrics, on made-up data from `expected_reports` devices. "
    "Your ledger is not touched.",
)
@click.option(
    "--live", is_flag=True, help="Play a fleet against `up`, and watch its page, until Ctrl-C."
)
@click.option(
    "--relay", is_flag=True, help="Send a small fleet through a relay, and directly, and compare."
)
@click.option(
    "--windows",
    type=click.IntRange(min=1),
    metavar="N",
    help="With --live, stop once this many windows have been released.",
)
def demo(
    arguments: tuple[str, ...], own: str | None, live: bool, relay: bool, windows: int | None
) -> None:
    """Try hushtally on simulated clients.

    The demo runs the real pipeline and prints each estimate beside the true count. It writes its
    files to DIR, which must be new or empty. Without DIR, it uses a temporary folder.
    """
    from hushtally import storage
    from hushtally.runners.arguments import split_arguments

    folders, options = split_arguments(arguments)
    if len(folders) > 1 or any(map(storage.names_in, folders)):
        raise UsageError("the demo needs a folder of its own; name one folder that is new or empty")
    chosen = {"--config": own is not None, "--live": live, "--relay": relay}
    flags = [flag for flag, is_given in chosen.items() if is_given]
    if len(flags) > 1:
        raise UsageError(f"{' and '.join(flags)} are different demos; choose one")
    if flags and len(folders) < len(arguments):
        raise UsageError(f"{flags[0]} runs on this machine, and takes no Beam options")
    if windows and not live:
        raise UsageError("--windows applies only with --live")
    written = None if own is None else load(own)
    folder = Path(folders[0] if folders else tempfile.mkdtemp(prefix="hushtally-demo-"))
    if written:
        from hushtally.cli import config_demo

        _show(folder, *config_demo.play(written, folder))
        return
    if live:
        from hushtally.cli.live_demo import play

        play(folder, windows)
        say(f"The demo's files are in {folder}")
        return
    if relay:
        from hushtally.cli import relay_demo

        _finish(relay_demo.play(folder), "plan", "budget")
        return
    _play(folder, options)


def _play(folder: Path, options: Any) -> None:
    from hushtally import storage
    from hushtally.ingest.report_files import write_batches
    from hushtally.pipelines import batch
    from hushtally.privacy.ledger import Ledger
    from hushtally.queries.stored import stored_results
    from hushtally.runs.prepare import Request
    from hushtally.simulation import Simulation
    from hushtally.text.render import table

    start = (int(time.time()) // DAY - _DAYS - 1) * DAY
    config_path = str(folder / "hushtally.toml")
    storage.write(config_path, CONFIG.format(start=format_time(start)).encode())
    config = load(config_path)
    Ledger.create(config)

    say(f"simulating {_CLIENTS:,} clients a day for {_DAYS} days, in {folder}")
    truth: dict[tuple[str, int], Counter[str]] = {}
    with progress("randomizing", _DAYS * _CLIENTS * len(config.metrics), "clients"):
        for day in range(_DAYS):
            for name, population in _populations(day).items():
                simulation = Simulation(config.metrics[name], population, seed=None, fleet=start)
                path = folder / "incoming" / f"{name}-{day}.tfrecord"
                write_batches(str(path), simulation.batches(_CLIENTS, start + day * DAY))
                truth[name, start + day * DAY] = simulation.truth
    request = Request(inputs=[str(folder / "incoming")], until=start + _DAYS * DAY)
    outcome = batch.run(config, request, options)

    header = ("day", "value", "truth", "estimate", "95% interval", "detected")
    with Ledger(config) as ledger:
        for name, metric in config.metrics.items():
            rows: list[tuple[str, ...]] = [
                (
                    row.window_start[:10],
                    row.value,
                    f"{truth[name, parse_time(row.window_start)][row.value]:,}",
                    f"{row.count:,.0f}",
                    f"{row.low:,.0f} to {row.high:,.0f}",
                    "yes" if row.detected else "no",
                )
                for result in stored_results(ledger, name)
                for row in result.estimates
                if not row.segment
            ]
            for each in outcome.withheld:
                if each.metric == name:
                    day_text = format_time(each.window)[:10]
                    rows.append((day_text, "withheld: budget spent", "", "", "", ""))
            click.echo(
                f"\n{name}: {metric.mechanism.name}, local epsilon {metric.mechanism.epsilon:.3g}, "
                f"release epsilon {metric.release_epsilon}\n{table(header, rows, left=2)}"
            )
    _finish(config_path, "changes", "budget")


def _finish(config_path: str, *commands: str) -> None:
    """Suggests these commands on the configuration, and writes the page beside it."""
    # After `make demo`, the command is not on PATH.
    program = "hushtally" if shutil.which("hushtally") else f"{sys.executable} -m hushtally"
    tries = [*(f"{each} {shlex.quote(config_path)}" for each in commands), "demo --live"]
    click.echo("\nTo try next:" + "".join(f"\n  {program} {each}" for each in tries))
    _show(Path(config_path).parent, load(config_path), "All the data here is made up.")


def _show(folder: Path, config: "Config", notice: str) -> None:
    from hushtally import storage
    from hushtally.dashboard.page import render_page
    from hushtally.privacy.ledger import Ledger

    dashboard = str(folder / "dashboard.html")
    with Ledger(config) as ledger:
        storage.write(dashboard, render_page(ledger, made_up=notice).encode())
    click.echo(f"\nOpen the dashboard in a browser: {dashboard}")
