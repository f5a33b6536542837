"""Creates and runs a pipeline, without the downloads that Beam's defaults make."""

import logging
import re
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

from hushtally import errors
from hushtally.base.extras import needs_extra
from hushtally.errors import HushtallyError, UsageError
from hushtally.runners import beam_internals
from hushtally.runners.engines import is_dataflow, is_local, only_builds, runner_of
from hushtally.runners.scratch import remove_scratch

_OUR_ERROR = re.compile(r"hushtally\.[\w.]+\.(\w+Error): (.*)$", re.MULTILINE)
_FIRST_PROGRESS_SECONDS = 15
_log = logging.getLogger(__name__)


def new_pipeline(options: PipelineOptions | None = None) -> beam.Pipeline:
    """Creates a pipeline on which DirectRunner uses Beam's own engine, and downloads nothing."""
    options = options or PipelineOptions([])
    runner = runner_of(options)
    if is_dataflow(runner):
        needs_extra("google.cloud.storage", "gcp")
    if is_local(runner) and "bundlebased" not in (runner or "").lower():
        return beam.Pipeline(beam_internals.local_batch_runner(), options)
    try:
        return beam.Pipeline(options=options)
    except ValueError as error:
        raise UsageError(str(error)) from None


def run_to_end(pipeline: beam.Pipeline, *, wait: bool = True) -> Any:
    """Runs the pipeline, and raises a worker's HushtallyError as if it had happened here.

    With `wait=False` it returns as soon as the job is submitted.
    """
    try:
        with (
            _interruptible(),
            _progress_logged(),
            beam_internals.loopback_only(),
            beam_internals.worker_output_logged(),
        ):
            result = pipeline.run()
            waits = wait and not only_builds(pipeline.options)
            state = result.wait_until_finish() if waits else None
    except Exception as error:
        raise _original_error(error) from error
    finally:
        if wait:
            remove_scratch(pipeline)
    if state not in (None, "DONE"):
        raise HushtallyError(f"the job ended in state {state}")
    return result


def _original_error(error: Exception) -> Exception:
    """Recovers a HushtallyError from what Beam raised, which may only quote it."""
    if isinstance(error, HushtallyError):
        return type(error)(beam_internals.without_step_name(str(error)))
    if found := _OUR_ERROR.findall(str(error)):
        kind: type[HushtallyError] = getattr(errors, found[-1][0], HushtallyError)
        return kind(beam_internals.without_step_name(found[-1][1]))
    return RuntimeError(f"the job failed: {error}")


@contextmanager
def _interruptible() -> Iterator[None]:
    """Keeps Ctrl-C a KeyboardInterrupt, which Beam would turn into a failure of some step."""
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
def _progress_logged() -> Iterator[None]:
    done, started = threading.Event(), time.monotonic()

    def log_progress() -> None:
        pause = _FIRST_PROGRESS_SECONDS
        while not done.wait(pause):
            _log.info("the job is still running after %d s", time.monotonic() - started)
            pause = min(2 * pause, 3600)

    threading.Thread(target=log_progress, daemon=True).start()
    try:
        yield
    finally:
        done.set()
