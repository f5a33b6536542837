"""The `up` command, which runs a whole deployment on one machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hushtally.base.paths import is_url
from hushtally.cli.options import config_argument, load, operator_options, say
from hushtally.cli.serving import public_option
from hushtally.errors import UsageError

if TYPE_CHECKING:
    from hushtally.cli.services import Services

_PORT = click.IntRange(0, 65535)


@click.command()
@config_argument
@click.option(
    "--to",
    "folder",
    metavar="FOLDER",
    help="Where to keep the reports. By default it is the folder of `complete_through`, or else "
    "`incoming` beside CONFIG.",
)
@click.option("--host", default="127.0.0.1", show_default=True, help="The collector's address.")
@click.option("--port", default=8080, show_default=True, type=_PORT, help="The collector's port.")
@click.option("--serve-host", default="127.0.0.1", show_default=True, help="The page's address.")
@click.option(
    "--serve-port",
    type=_PORT,
    help="The page's port. By default it follows the collector's. With 0, a free port is chosen.",
)
@operator_options
@click.option(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    help="Let only web pages on this origin post. Repeat the option for several.",
)
@click.option(
    "--allow-host", multiple=True, metavar="NAME", help="Also show the page under this host name."
)
@public_option
@click.option(
    "--allow-empty",
    is_flag=True,
    help="Release empty windows that ended before `init`, instead of passing over them.",
)
def up(
    config_path: str,
    folder: str | None,
    host: str,
    port: int,
    serve_host: str,
    serve_port: int | None,
    operator_port: int | None,
    operator_host: str | None,
    allow_origin: tuple[str, ...],
    allow_host: tuple[str, ...],
    public: bool,
    allow_empty: bool,
) -> None:
    """Collect reports, release each window and serve a live page.

    This runs `collect`, `stream` and `serve` together, until you press Ctrl-C or send SIGTERM. If
    `stream` or `serve` ends, it is started again. Create the ledger with `init` first. If every
    metric is relayed, there is no collector.
    """
    from hushtally.cli.services import Services
    from hushtally.config.load import load_config
    from hushtally.serve.access import exposure

    if serve_port is None:
        serve_port = port and (port + 1) % 65536
    collecting = [f"--host={host}", f"--port={port}"]
    collecting += [f"--allow-origin={each}" for each in allow_origin]
    if operator_port is not None:
        if operator_port == serve_port != 0:
            raise UsageError("--operator-port must differ from the page's port")
        collecting.append(f"--operator-port={operator_port}")
    if operator_host is not None:
        collecting.append(f"--operator-host={operator_host}")
    serving = [f"--host={serve_host}", f"--port={serve_port}"]
    serving += [f"--allow-host={each}" for each in allow_host] + ["--public"] * public
    problem = exposure(load_config(config_path), serve_host, public)
    with Services.supervised() as services:
        shown = None if problem else serving
        if urls := start(services, config_path, folder, collecting, shown, allow_empty):
            page = f"There is no page: {problem}" if problem else f"The live page is at {urls[1]}"
            say(f"Devices post to {urls[0]}\n{page}\nPress Ctrl-C to stop.")
        while services.keep_running(0.5, restarting=("stream", "serve")):
            pass


def start(
    services: "Services",
    config_path: str,
    folder: str | None,
    collecting: Sequence[str],
    serving: Sequence[str] | None,
    allow_empty: bool = False,
) -> tuple[str, str] | None:
    """Returns the URL to which devices post and the page's, or None if stopped first.

    Without the options of `serving` there is no page, and its URL is empty.
    """
    from hushtally.privacy.ledger import Ledger
    from hushtally.queries.awaited import first_results
    from hushtally.runs.relayed import direct_metrics
    from hushtally.runs.usable_config import without_refused_metrics

    config, path = load(config_path), Path(config_path).absolute()
    if folder is None:
        marker = config.complete_through
        folder = str(Path(marker).parent if marker else path.with_name("incoming"))
    if is_url(folder) or is_url(config.complete_through or ""):
        raise UsageError("`up` needs local folders; run `collect` and `stream` apart for a broker")
    folder = str(Path(folder).absolute())
    with Ledger(without_refused_metrics(config)) as ledger:
        ledger.enroll()  # `serve` cannot write, so it needs the ledger to be up to date
        is_whole = ledger.config.metrics.keys() == config.metrics.keys()
        is_relayed = bool(config.relays) and is_whole and not direct_metrics(ledger)
        for name, when in first_results(ledger).items():
            say(f"{name}: {when}")
    when_empty = "--allow-empty" if allow_empty else "--skip-empty"
    collector = None
    if is_relayed:
        services.start("stream", str(path), when_empty)
    else:
        collector = services.start("collect", str(path), f"--to={folder}", *collecting)
    page = None if serving is None else services.start("serve", str(path), *serving)
    relays = " and ".join(each.url for each in config.relays.values())
    reports_url = services.url_of(collector) if collector else relays
    page_url = services.url_of(page) if page else ""
    if reports_url is None or page_url is None:
        return None
    if collector:  # only now does the folder say how far it is complete
        services.start("stream", str(path), folder, when_empty)
    return reports_url, page_url
