"""A progress bar on a terminal.

A task is known by its name, in this process alone. So a job's graph holds nothing of it, and on
another process's worker `advance` does nothing.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

DELAY_SECONDS = 1.0


@dataclass
class _Task:
    total: int
    unit: str
    done: int = 0


@dataclass
class _Screen:
    is_on: bool = False
    first_step: float | None = None  # when the command's first task began
    tasks: dict[str, _Task] = field(default_factory=dict)
    bar: Any = None  # of the task that advanced last

    def clear(self) -> None:
        if self.bar is not None:
            self.bar.close()
            self.bar = None


_screen, _lock = _Screen(), threading.RLock()


def allow_progress(is_wanted: bool) -> None:
    """Only a command calls this, so a program that imports hushtally gets no bar."""
    _screen.is_on = is_wanted and sys.stderr is not None and sys.stderr.isatty()
    _screen.first_step = None


@contextmanager
def progress(name: str, total: int, unit: str) -> Iterator[None]:
    """Within this, `advance(name)` moves a bar, which is erased at the end."""
    if _screen.is_on:
        _screen.first_step = _screen.first_step or time.monotonic()
        _screen.tasks[name] = _Task(total, unit)
    try:
        yield
    finally:
        with _lock:
            _screen.tasks.pop(name, None)
            _screen.clear()


def advance(name: str, amount: int = 1) -> None:
    if name not in _screen.tasks:
        return
    with _lock:
        if (task := _screen.tasks.get(name)) is None:
            return
        task.done += amount
        if _screen.bar is not None and _screen.bar.desc == name:
            _screen.bar.update(amount)
        elif time.monotonic() - (_screen.first_step or 0) >= DELAY_SECONDS:
            from tqdm import tqdm

            _screen.clear()
            tqdm.set_lock(_lock)
            tqdm.monitor_interval = 0  # its thread is of no use with `miniters=1`
            _screen.bar = tqdm(
                desc=name,
                total=task.total,
                initial=task.done,
                unit=f" {task.unit}",
                unit_scale=task.total >= 10_000,
                leave=False,
                dynamic_ncols=True,
                miniters=1,
            )


@contextmanager
def bar_hidden() -> Iterator[None]:
    """For writing whole lines to the terminal."""
    with _lock:
        if _screen.bar is None:
            yield
        else:
            with _screen.bar.external_write_mode(sys.stderr):
                yield
