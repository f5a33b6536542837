"""The `serve` command."""

import click

from hushtally.cli.options import address_options, config_argument, load, say

public_option = click.option(
    "--public",
    is_flag=True,
    help="Serve the results off loopback without `serve_password`, to anyone who can reach them.",
)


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
@public_option
def serve(
    config_path: str, host: str, port: int, allow_host: tuple[str, ...], public: bool
) -> None:
    """Serve the live dashboard, a JSON API and Prometheus gauges over HTTP.

    This opens the ledger read-only and spends no budget. Off loopback, it needs
    `serve_password` in the configuration, or --public.
    """
    from hushtally.intake.event_loop import run_server
    from hushtally.serve import server
    from hushtally.serve.access import Access
    from hushtally.serve.watching import Watcher

    access = Access(host, allow_host, public)
    load(config_path)  # prints its warnings, which reloads do not repeat
    watcher = Watcher(config_path, access)
    try:
        run_server(
            server.serve(watcher, host, port, access, lambda url: say(f"listening on {url}"))
        )
    finally:
        watcher.close()
