"""A running relay: its projects, its background work and its health."""

import asyncio
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hushtally.errors import HushtallyError
from hushtally.intake.error_log import ErrorLog
from hushtally.intake.overload import Overload
from hushtally.intake.storing import hold_lock
from hushtally.relay.folder import PROJECT_NAME, prepare
from hushtally.relay.project import Project
from hushtally.relay.store import RemovedError
from hushtally.relay.terms import Limits, TermsError
from hushtally.relay.uptime import Uptime

_TICK_SECONDS = 0.5
_FAILURE_SECONDS = 5
_REPEAT_SECONDS = 600
_log = logging.getLogger(__name__)


class Relay:
    """Holds the folder's lock until it is closed. One project's failure stops no other."""

    def __init__(self, folder: Path, limits: Limits, uptime: type[Uptime] = Uptime) -> None:
        self._folder, self._limits = prepare(folder), limits
        self._lock = hold_lock(folder / "lock", str(folder), "relay")
        self.uptime = uptime(folder)
        self.errors, self.overload = ErrorLog(), Overload("relay")
        self.projects: dict[str, Project] = {}
        self._finding = threading.Lock()
        self._failing_until = 0.0
        self._quiet_until: dict[str, float] = {}

    def find(self, name: str) -> Project | None:
        """Opens a project that was added meanwhile, and lets go of one that was removed."""
        with self._finding:
            if name in self.projects and not self.projects[name].store.is_in_place:
                self.projects.pop(name).close()
            if name not in self.projects and (self._folder / name).is_dir():
                self.projects[name] = Project(self._folder / name, self._limits, self.uptime)
            return self.projects.get(name)

    def find_all(self) -> list[Project]:
        names = set(self.projects)
        with self.noting_failures():
            names |= {each.name for each in self._folder.iterdir()}
        for name in filter(PROJECT_NAME.fullmatch, names):
            with self.noting_failures():
                self.find(name)
        return list(self.projects.values())

    @property
    def problem(self) -> str | None:
        if self.uptime.clock.is_held:
            return "the relay's clock has jumped; its log says what to do"
        if time.monotonic() < self._failing_until:
            return "the relay cannot use its disk; its log says why"
        return self.overload.problem

    def note_failure(self, error: Exception) -> None:
        if not isinstance(error, RemovedError):
            self._failing_until = time.monotonic() + _FAILURE_SECONDS
        self._tell(str(error))

    @contextmanager
    def noting_failures(self) -> Iterator[None]:
        try:
            yield
        except (HushtallyError, OSError) as error:
            self.note_failure(error)
        except Exception as error:
            self.errors.add(error)

    def _tell(self, message: str, detail: str = "") -> None:
        """The detail may be an operator's choice, so another one does not make a new line."""
        if (now := time.monotonic()) >= self._quiet_until.get(message, now):
            self._quiet_until[message] = now + _REPEAT_SECONDS
            _log.error("error: %s%s", message, detail)

    async def run_in_background(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_beating())
            tasks.create_task(self._keep_working())
            ticks: dict[Project, asyncio.Task[None]] = {}
            while True:
                ticks = {each: task for each, task in ticks.items() if not task.done()}
                for project in await asyncio.to_thread(self.find_all):
                    if project not in ticks:
                        ticks[project] = tasks.create_task(self.tick(project))
                await asyncio.sleep(_TICK_SECONDS)

    async def tick(self, project: Project) -> None:
        with self.noting_failures():
            try:
                await project.in_turn(project.tick)
            except TermsError as error:
                name = project.store.folder.name
                self._tell(f"{name} cannot open its next windows: ", str(error))

    async def _keep_beating(self) -> None:
        while True:
            is_failing = self.overload.is_lasting or time.monotonic() < self._failing_until
            with self.noting_failures():
                await asyncio.to_thread(self.uptime.beat, is_failing=is_failing)
            await asyncio.sleep(_TICK_SECONDS)

    async def _keep_working(self) -> None:
        while True:
            if not await asyncio.to_thread(self._work_once_for_each):
                await asyncio.sleep(_TICK_SECONDS / 2)

    def _work_once_for_each(self) -> bool:
        has_worked = False
        for project in list(self.projects.values()):
            with self.noting_failures():
                has_worked |= project.store.is_in_place and project.work()
        return has_worked

    def close(self) -> None:
        with self._lock:
            for project in self.projects.values():
                project.close()
