"""Chooses and starts a Beam engine, without the downloads that Beam's defaults make."""

import logging
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType, SimpleNamespace
from typing import Any

import apache_beam as beam
import grpc
from apache_beam.options.pipeline_options import (
    GoogleCloudOptions,
    PipelineOptions,
    StandardOptions,
    TestOptions,
    _BeamArgumentParser,
)
from apache_beam.runners.portability import local_job_service
from apache_beam.runners.portability.fn_api_runner import worker_handlers
from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

from hushtally import errors
from hushtally.base.extras import needs_extra
from hushtally.base.paths import is_url
from hushtally.config.model import Config
from hushtally.errors import ConfigError, HushtallyError, UsageError, require

_LOCAL = re.compile(r"(.*\.)?((test|switching|bundlebased)?direct|fnapi)(runner)?", re.IGNORECASE)
_OUR_ERROR = re.compile(
    r"hushtally\.[\w.]+\.(\w+Error): (.*?)(?: \[while running .*)?$", re.MULTILINE
)
_HEARTBEAT_SECONDS = 15
_log = logging.getLogger(__name__)


class _Parser(_BeamArgumentParser):
    def error(self, message: str) -> Any:
        raise UsageError(message)


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], PipelineOptions]:
    """Separates inputs from Beam's options.

    Beam ignores an option that it does not know, so a mistyped --dry-run would spend the budget.
    """
    parser = _Parser(allow_abbrev=False, add_help=False, conflict_handler="resolve")
    for options_class in PipelineOptions.__subclasses__():
        options_class._add_argparse_args(parser)
    known, rest = parser.parse_known_args(arguments)
    inputs = [each for each in rest if not each.startswith("-")]
    local = is_local(known.runner)
    for flag in set(rest) - set(inputs):
        # A job server defines more options, which Python cannot know.
        ours = re.match(r"--(dry|allow|revis|skip.c|from|to\b)", flag)
        if local or ours or "=" not in flag:
            raise UsageError(f"no such option: {flag}; see --help")
    if known.dry_run and not is_dataflow(known.runner):
        raise UsageError("--dry_run is Dataflow's option; did you mean --dry-run?")
    return inputs, PipelineOptions(_without(arguments, inputs, parser))


def _without(arguments: Sequence[str], inputs: list[str], parser: _Parser) -> list[str]:
    """An option's value may be spelled like an input, so each is tried in place."""
    flags = list(arguments)
    for position in reversed(range(len(flags))):
        after_option = position and flags[position - 1].startswith("-")
        pair = flags[position - 1 : position + 1]
        if flags[position] in inputs and (
            not after_option or flags[position] in parser.parse_known_args(pair)[1]
        ):
            del flags[position]
    return flags


def is_local(runner: object) -> bool:
    return runner is None or bool(_LOCAL.fullmatch(_name_of(runner)))


def is_dataflow(runner: object) -> bool:
    return "dataflow" in _name_of(runner).lower()


def _name_of(runner: object) -> str:
    return runner if isinstance(runner, str) else type(runner).__name__


def only_builds(options: PipelineOptions) -> bool:
    """Dataflow's ways to make a job graph without running it."""
    return bool(
        options.view_as(TestOptions).dry_run
        or options.view_as(GoogleCloudOptions).template_location
    )


def runner_of(options: PipelineOptions) -> str | None:
    runner: str | None = options.view_as(StandardOptions).runner
    return runner


def check_reachable(config: Config, runner: object) -> None:
    if not is_local(runner) and not is_url(config.ledger):
        raise ConfigError(
            "ledger: is a SQLite file, which workers on other machines cannot share; "
            "a distributed runner needs a postgresql:// URL"
        )
    for key in ("output", "rejected", "archive") if is_dataflow(runner) else ():
        path = getattr(config, key)
        require(not path or is_url(path), key, "would vanish with a Dataflow worker; use gs://")


def check_inputs_are_reachable(inputs: Sequence[str], pipeline: beam.Pipeline) -> None:
    if is_dataflow(pipeline.runner) and not pipeline.options.view_as(TestOptions).dry_run:
        for path in inputs:
            if not is_url(path):
                raise UsageError(f"Dataflow's workers cannot read {path}; copy it to gs://")


def new_pipeline(options: PipelineOptions | None = None) -> beam.Pipeline:
    """A pipeline on which DirectRunner means its own batch engine, and not a download of Prism."""
    options = options or PipelineOptions([])
    runner = runner_of(options)
    if is_dataflow(runner):
        needs_extra("google.cloud.storage", "gcp")
    if is_local(runner) and "bundlebased" not in (runner or "").lower():
        return beam.Pipeline(FnApiRunner(), options)
    try:
        return beam.Pipeline(options=options)
    except ValueError as error:
        raise UsageError(str(error)) from None


def run_to_end(pipeline: beam.Pipeline, *, wait: bool = True) -> Any:
    """Runs it, and raises a worker's HushtallyError as if it had happened here."""
    try:
        with _interruptible(), _heartbeat(), _loopback_only(), _workers_logged():
            result = pipeline.run()
            waits = wait and not only_builds(pipeline.options)
            state = result.wait_until_finish() if waits else None
    except Exception as error:
        raise _unwrapped(error) from error
    if state not in (None, "DONE"):
        raise HushtallyError(f"the job ended in state {state}")
    return result


def _unwrapped(error: Exception) -> Exception:
    if isinstance(error, HushtallyError):
        return type(error)(str(error).split(" [while running ")[0])
    if found := _OUR_ERROR.findall(str(error)):
        kind: type[HushtallyError] = getattr(errors, found[-1][0], HushtallyError)
        return kind(found[-1][1])
    return RuntimeError(f"the job failed: {error}")


@contextmanager
def _interruptible() -> Iterator[None]:
    """Ctrl-C stays a KeyboardInterrupt, which Beam would turn into a failure of some step."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed, report_thread_error = False, threading.excepthook

    def interrupt(*_: object) -> None:
        nonlocal pressed
        pressed = True
        threading.excepthook = lambda _: None  # Beam's threads fail as their workers go
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if pressed:
            threading.excepthook = report_thread_error
            raise KeyboardInterrupt from None


@contextmanager
def _heartbeat() -> Iterator[None]:
    done, started = threading.Event(), time.monotonic()

    def beat() -> None:
        pause = _HEARTBEAT_SECONDS
        while not done.wait(pause):
            _log.info("still running after %d s", time.monotonic() - started)
            pause = min(2 * pause, 3600)

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()


@contextmanager
def _loopback_only() -> Iterator[None]:
    """Beam serves its local workers on every interface, where exact tallies must not be."""

    def server(*args: Any, **kwargs: Any) -> Any:
        made = grpc.server(*args, **kwargs)
        bind = made.add_insecure_port
        made.add_insecure_port = lambda address: bind(address.replace("[::]", "localhost"))
        return made

    with (
        _replacing(worker_handlers, grpc, server=server),
        _replacing(local_job_service, grpc, server=server),
    ):
        yield


@contextmanager
def _workers_logged() -> Iterator[None]:
    """What a worker process prints, such as a traceback on Ctrl-C, joins Beam's log."""

    def forward(worker: Any) -> None:
        with worker.stderr:
            for line in worker.stderr:
                logging.getLogger("apache_beam.worker").info("%s", line.rstrip())

    def start(command: str, **kwargs: Any) -> Any:
        worker = subprocess.Popen(command, stderr=subprocess.PIPE, errors="replace", **kwargs)
        threading.Thread(target=forward, args=[worker], daemon=True).start()
        return worker

    with _replacing(local_job_service, subprocess, Popen=start):
        yield


@contextmanager
def _replacing(user: ModuleType, used: ModuleType, **functions: object) -> Iterator[None]:
    """Replaces functions of one module, as one other module sees them."""
    vars(user)[used.__name__] = SimpleNamespace(**vars(used) | functions)
    try:
        yield
    finally:
        vars(user)[used.__name__] = used
