"""The `serve` command."""

import click

from hushtally.cli.options import address_options, config_argument, load, say


@click.command()
@config_argument
@address_options(default_port=8081)
@click.option(
    "--allow-host",
    multiple=True,
    metavar="NAME",
    help="Also answer requests for this host name, such as a proxy's. Repeat the option for "
    "several.",
)
def serve(config_path: str, host: str, port: int, allow_host: tuple[str, ...]) -> None:
    """Serve the live dashboard, a JSON API and Prometheus gauges over HTTP.

    This opens the ledger read-only and spends no budget. It asks for no password, so anyone who
    can reach the port can read the released results.
    """
    from hushtally.intake.event_loop import run_server
    from hushtally.serve import server
    from hushtally.serve.guards import Hosts
    from hushtally.serve.watching import Watcher

    hosts = Hosts(host, allow_host)
    load(config_path)  # prints its warnings, which reloads do not repeat
    watcher = Watcher(config_path)
    try:
        run_server(server.serve(watcher, host, port, hosts, lambda url: say(f"listening on {url}")))
    finally:
        watcher.close()
