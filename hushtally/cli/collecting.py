"""The `collect` command."""

from pathlib import Path

import click

from hushtally.base.limits import IDLE_SECONDS, MAX_BATCH_BYTES
from hushtally.cli.options import (
    address_options,
    config_argument,
    load,
    operator_options,
    say,
    settings_option,
)
from hushtally.errors import UsageError


@click.command()
@config_argument
@click.option(
    "--to",
    "target",
    required=True,
    metavar="FOLDER|kafka://HOST:PORT/TOPIC",
    help="The folder or Kafka topic in which to store the batches. A folder holds a SQLite "
    "database, so it must not be on a network file system.",
)
@address_options(default_port=8080)
@click.option(
    "--max-body",
    default=1_000_000 - 1000,  # with its framing, it fits Kafka's default limit
    show_default=True,
    type=click.IntRange(1, MAX_BATCH_BYTES // 2),
    help="Refuse a batch that is larger than this many bytes.",
)
@click.option(
    "--timeout",
    default=10.0,
    show_default=True,
    type=click.FloatRange(0.1),
    help="How many seconds a device has to send its headers, and then again to send its body.",
)
@click.option(
    "--idle-timeout",
    default=IDLE_SECONDS,
    show_default=True,
    type=click.FloatRange(0.1),
    help="How many seconds a connection stays open between two requests. Keep it longer than "
    "your proxy's own idle time.",
)
@click.option(
    "--allow-origin",
    multiple=True,
    metavar="ORIGIN",
    help="Let only web pages on this origin post, such as https://app.example. Repeat the option "
    "for several. By default, pages on any origin may post.",
)
@operator_options
@settings_option(
    "--kafka-option",
    "A librdkafka setting for the connection to Kafka. Repeat the option for several.",
)
def collect(
    config_path: str,
    target: str,
    host: str,
    port: int,
    max_body: int,
    timeout: float,
    idle_timeout: float,
    allow_origin: tuple[str, ...],
    operator_port: int | None,
    operator_host: str | None,
    kafka_option: dict[str, str],
) -> None:
    """Receive batches of reports from devices over HTTP."""
    from hushtally.base.paths import is_inside, is_url
    from hushtally.collect.live_config import LiveConfig
    from hushtally.collect.routes import Rules
    from hushtally.collect.server import OperatorPort, serve
    from hushtally.collect.sink import Sink
    from hushtally.intake.cors import Origins
    from hushtally.intake.event_loop import run_server

    operator = None
    if operator_port is not None:
        if operator_port == port != 0:
            raise UsageError("--operator-port must differ from --port, which devices can reach")
        # An empty address, as from an unset variable, would mean every interface.
        operator = OperatorPort(
            operator_host or "127.0.0.1",
            operator_port,
            lambda url: say(f"exact counters for the operator are at {url}"),
        )
    elif operator_host is not None:
        raise UsageError("--operator-host has no effect by itself; add --operator-port")
    origins = Origins(allow_origin)
    load(config_path, candidates=False)  # prints its warnings, which reloads do not repeat
    config = LiveConfig(Path(config_path), validates=not is_url(target))
    if is_inside(target, config.current.output):
        raise UsageError(
            f"{target} is inside `output`, which is for publishing; choose a folder outside it, "
            "because reports must stay private"
        )
    sink: Sink
    if is_url(target):
        from hushtally.storage.kafka import Topic

        topic = Topic.parse(target, kafka_option)
        from hushtally.collect.kafka import KafkaSink

        sink = KafkaSink(topic)
    else:
        from hushtally.collect.folder import FolderSink
        from hushtally.storage import tighten

        tighten(config.current.rejected)
        sink = FolderSink(config.reload, Path(target).absolute())
    rules = Rules(
        config=config,
        origins=origins,
        max_body=max_body,
        timeout=timeout,
        idle_timeout=idle_timeout,
    )
    try:
        run_server(serve(sink, host, port, rules, lambda url: say(f"listening on {url}"), operator))
    finally:
        sink.close()
