"""The `relay` commands."""

from contextlib import closing
from pathlib import Path

import click

from hushtally.cli.options import address_options, say

_PATH = click.Path(path_type=Path)


@click.group()
def relay() -> None:
    """Run a relay for other projects, or make the key with which to use one."""


@relay.command()
@click.argument("file", type=_PATH)
def keygen(file: Path) -> None:
    """Write a new private key to FILE, and print its public key.

    The operator runs this. The relay's owner must never have the private key.
    """
    from hushtally.deliveries.keys import write_new_key

    click.echo(write_new_key(file))


@relay.command()
@click.argument("folder", type=_PATH)
@click.argument("project")
def add(folder: Path, project: str) -> None:
    """Admit PROJECT to the relay in FOLDER, and print its token.

    The token is shown only once. A relay that is running needs no restart.
    """
    from hushtally.relay.folder import add_project

    click.echo(add_project(folder, project))


@relay.command()
@click.argument("folder", type=_PATH)
@address_options(default_port=8090)
@click.option(
    "--disk",
    default=10,
    show_default=True,
    metavar="GB",
    type=click.IntRange(1),
    help="The gigabytes that each project may take. Its limits on posts and cover follow from it.",
)
def serve(folder: Path, host: str, port: int, disk: int) -> None:
    """Take envelopes from devices, add cover, and deliver them to each project's operator.

    FOLDER holds SQLite databases, so it must not be on a network file system.
    """
    from hushtally.base.stopping import stop_event
    from hushtally.intake.event_loop import run_server
    from hushtally.relay import routes
    from hushtally.relay.service import Relay
    from hushtally.relay.terms import Limits

    async def main(running: Relay) -> None:
        await routes.serve(
            running, host, port, lambda url: say(f"listening on {url}"), stop_event()
        )

    with closing(Relay(folder.absolute(), Limits(disk * 10**9))) as running:
        run_server(main(running))
