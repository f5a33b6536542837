"""The commands that spend budget."""

import signal
import threading
import time
from contextlib import nullcontext
from functools import partial
from typing import Any

import click

from hushtally.base.times import LATEST, format_time
from hushtally.cli.options import PASS_TO_BEAM, TIME, config_argument, load, say, settings_option
from hushtally.errors import UsageError

EXIT_WITHHELD = 3
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_allow_empty = click.option(
    "--allow-empty",
    is_flag=True,
    help="Release windows that have no reports, instead of stopping. Use it only if you know that "
    "no input is missing.",
)
_skip_corrupt = click.option(
    "--skip-corrupt",
    is_flag=True,
    help="Skip the whole of each damaged input file, instead of stopping.",
)
_skip_missing = click.option(
    "--skip-missing",
    is_flag=True,
    help="Release without files, collectors or deliveries that are missing, instead of stopping. "
    "A window whose delivery is lost is marked as an outage.",
)
_detach = click.option(
    "--detach",
    is_flag=True,
    help="Submit the job to its Beam runner, and exit without waiting for it. The command then "
    "reports no withheld window, sends no notification and does not apply `retention`.",
)


@click.command(context_settings=PASS_TO_BEAM)
@config_argument
@click.argument("arguments", metavar="[INPUT]... [BEAM OPTIONS]", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--to",
    "until",
    required=True,
    type=TIME,
    help="Release only windows that end at or before this time, which may be `now`.",
)
@click.option(
    "--from",
    "since",
    type=TIME,
    help="Release only windows that start at or after this time, and retry those that were "
    "withheld.",
)
@click.option(
    "--dry-run",
    is_flag=True,
    help="Show the windows, their report counts and the cost, without releasing anything.",
)
@_allow_empty
@_skip_corrupt
@_skip_missing
@_detach
@click.option(
    "--relayed-only",
    is_flag=True,
    help="Release only windows with a relayed generation, and leave the others to a stream.",
)
@click.option(
    "--revision",
    type=click.IntRange(1, 2**31 - 1),
    metavar="N",
    help="Release the windows again as revision N, with their late reports. It needs --from. "
    "Each window is charged in full, once for each N.",
)
def run(config_path: str, arguments: tuple[str, ...], revision: int | None, **wanted: Any) -> None:
    """Release the closed windows that are not yet released.

    Each INPUT is a .pb or .tfrecord file, which may be gzipped, a .delivery file, or a folder or
    quoted glob pattern of such files. Relayed metrics need none, since their deliveries are
    fetched. With --revision and no INPUT, the configured archive is read. Other options are passed
    to Apache Beam.
    """
    config = load(config_path)

    from hushtally.notify.notifier import Notifier
    from hushtally.pipelines import batch
    from hushtally.runners.arguments import split_arguments
    from hushtally.runners.engines import only_builds
    from hushtally.runs.prepare import Request

    inputs, options = split_arguments(arguments)
    if not inputs and revision and config.archive:
        inputs = [config.archive]
    request = Request(inputs=inputs, revision=revision or 0, **wanted)
    is_detached = request.detach or only_builds(options)
    notifier = Notifier(config, wanted=(request.since or 0, request.until), detached=is_detached)
    with nullcontext() if request.dry_run else notifier:
        outcome = batch.run(config, request, options)
    if outcome.preview:
        click.echo(outcome.preview)
    if outcome.withheld:
        click.get_current_context().exit(EXIT_WITHHELD)


@click.command(context_settings=PASS_TO_BEAM)
@config_argument
@click.argument("arguments", metavar="[SOURCE] [BEAM OPTIONS]", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "--from",
    "since",
    type=TIME,
    default=0,
    help="Skip windows that start before this time. This is only for Kafka and Pub/Sub.",
)
@_allow_empty
@click.option(
    "--skip-empty",
    is_flag=True,
    help="Pass over empty windows that ended before `init`, instead of stopping. They are not "
    "charged. This is only for folders.",
)
@_detach
@_skip_corrupt
@_skip_missing
@click.option(
    "--expansion-service",
    metavar="HOST:PORT",
    help="The address of Beam's Java expansion service, which Kafka requires.",
)
@settings_option(
    "--kafka-option",
    "A librdkafka setting for the checks of the topic. Repeat the option for several.",
)
@settings_option(
    "--kafka-java-option",
    "A setting for the job's Java Kafka consumer. Secrets are refused, because they would be "
    "stored with the job. Repeat the option for several.",
)
def stream(
    config_path: str,
    arguments: tuple[str, ...],
    since: int,
    allow_empty: bool,
    skip_empty: bool,
    detach: bool,
    skip_corrupt: bool,
    skip_missing: bool,
    expansion_service: str | None,
    kafka_option: dict[str, str],
    kafka_java_option: dict[str, str],
) -> None:
    """Keep running, and release each window when it closes.

    SOURCE is one or more folders, kafka://HOST:PORT/TOPIC or pubsub://PROJECT/SUBSCRIPTION. If
    every metric is relayed, leave it out. Other options are passed to Apache Beam.
    """
    config = load(config_path)

    stopping = threading.Event()
    handlers = {
        number: signal.signal(number, lambda *_: stopping.set()) for number in _STOP_SIGNALS
    }

    from hushtally.config.following import config_version
    from hushtally.notify.notifier import Notifier
    from hushtally.pipelines import sources
    from hushtally.pipelines.follow import follow
    from hushtally.pipelines.stream import stream
    from hushtally.runners.arguments import split_arguments
    from hushtally.runs.prepare import Request
    from hushtally.storage.kafka import Topic

    names, options = split_arguments(arguments)
    is_broker = any(name.startswith(("kafka:", "pubsub:")) for name in names)
    if not (names or config.relays) or (is_broker and len(names) > 1):
        raise UsageError(
            "SOURCE must be one Kafka topic, one Pub/Sub subscription, or one or more folders"
        )
    if not is_broker:
        if since or detach:
            raise UsageError(
                "--from and --detach work only with Kafka and Pub/Sub; for a folder, use `run`"
            )
        request = Request(
            inputs=names,
            until=LATEST,
            allow_empty=allow_empty,
            skip_corrupt=skip_corrupt,
            skip_missing=skip_missing,
            live=True,
        )
        version, reload = partial(config_version, config_path), partial(load, config_path)
        with Notifier(config) as notifier:
            follow(
                *(reload, request, options, stopping),
                skip_empty=skip_empty,
                config_version=version,
                after_attempt=notifier.after_attempt,
            )
        return
    if skip_empty:
        raise UsageError("--skip-empty works only with folders; for a broker, use --from")
    for number, handler in handlers.items():
        signal.signal(number, handler)  # a job on an engine outlives its launcher
    if stopping.is_set():
        return
    source: sources.Source
    if names[0].startswith("pubsub:"):
        source = sources.PubSubSource.parse(names[0])
    else:
        topic = Topic.parse(names[0], kafka_option)
        if expansion_service is None:
            raise UsageError("Kafka needs --expansion-service; see docs/deployment.md")
        source = sources.KafkaSource(topic, kafka_java_option, expansion_service)
    with Notifier(config, polls=True):
        stream(
            *(config, source, options),
            since=since,
            allow_empty=allow_empty,
            detach=detach,
            config_path=config_path,
        )
    if detach and config.notify:
        say("A detached job sends no notifications. Schedule `hushtally notify CONFIG --findings`.")


@click.command()
@config_argument
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
def prune(config_path: str, inputs: tuple[str, ...]) -> None:
    """Delete the reports that are older than `retention`.

    This releases nothing. Without INPUT, it prunes the configured archive. You need it for the
    archive of a Kafka or Pub/Sub stream; `run` and `stream` prune their own input folders.
    """
    from hushtally.pipelines import batch
    from hushtally.runs.prepare import Request

    config = load(config_path)
    if config.retention is None:
        raise UsageError(
            'the configuration sets no `retention`; add a line such as retention = "30d"'
        )
    batch.run(
        config, Request(inputs=inputs or ([config.archive] if config.archive else []), until=0)
    )


@click.command()
@config_argument
@click.option("--today", required=True, type=TIME, help="Today's date, such as 2026-01-31.")
def resume(config_path: str, today: int) -> None:
    """Confirm that the clock is right, after a jump or a long pause.

    After a jump of the clock under `collect` or `stream`, or a pause longer than `max_pause`,
    nothing is released or deleted until you run this. Check the time of day first.
    """
    from hushtally.privacy.ledger import Ledger
    from hushtally.runs import clock_check

    with Ledger(load(config_path)) as ledger:
        clock_check.resume(ledger, now := int(time.time()), today)
    say(f"The clock is confirmed at {format_time(now)}. Windows that have closed can be released.")
