"""The configuration of a running collector, which follows its file but survives a slip in it."""

import asyncio
import logging
import threading
from dataclasses import replace
from pathlib import Path

from hushtally.config.load import load_config
from hushtally.config.model import Config
from hushtally.errors import HushtallyError
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.generations import ChangedMetricError

_POLL_SECONDS = 0.5
_log = logging.getLogger(__name__)


class LiveConfig:
    """Holds the last usable configuration in `current`. It never reads the candidates' files.

    With `validates`, the collector sets invalid reports aside itself, so a metric that differs
    from the ledger's is refused: good reports would be rejected under it.
    """

    def __init__(self, path: Path, *, validates: bool) -> None:
        self._path, self._validates = path, validates
        self._lock, self._lacks_history = threading.Lock(), False
        self._followed = self._file_version()
        self._as_loaded = load_config(path, candidates=False)
        self.current = self._with_history(self._as_loaded)

    def reload(self) -> Config:
        """Reads the file again, and returns the configuration to use. Any thread may call it."""
        with self._lock:
            try:
                new = load_config(self._path, candidates=False)
                if new != self._as_loaded or self._lacks_history:
                    old, checked = self.current, self._with_history(new)
                    # A metric that was left out by a slip would lose its reports for good.
                    budgets = {**old.budgets, **new.budgets}
                    kept = {
                        name: replace(metric, delta=budgets[metric.budget].delta)
                        for name, metric in old.metrics.items()
                    }
                    self.current = replace(
                        new, metrics={**kept, **checked.metrics}, budgets=budgets
                    )
                    self._as_loaded = new
            except HushtallyError as error:
                _log.error(
                    "keeping the old configuration, because the new one cannot be used: %s", error
                )
            return self.current

    async def follow(self) -> None:
        """Reloads whenever the file changes, until it is cancelled."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            if (version := await asyncio.to_thread(self._file_version)) != self._followed:
                self._followed = version
                await asyncio.to_thread(self.reload)

    def _file_version(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def _with_history(self, config: Config) -> Config:
        """With the dropped segments and ended generations that old windows still have."""
        if not self._validates:
            return config
        try:
            with Ledger(config, for_collector=True) as ledger:
                self._lacks_history = False
                return ledger.config
        except ChangedMetricError:
            raise
        except HushtallyError as error:  # devices must be served all the same
            if not self._lacks_history:
                _log.warning("the configuration was not checked against the ledger: %s", error)
            self._lacks_history = True
        return config
