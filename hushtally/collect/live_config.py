"""The configuration of a running collector, with what the ledger knows of each metric."""

import asyncio
import logging
from dataclasses import replace
from pathlib import Path

from hushtally.config.following import FollowedConfig
from hushtally.config.history import RecordedConfig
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
        self._validates, self._lacks_history = validates, False
        self._last: RecordedConfig | None = None
        self._followed = FollowedConfig(path, self._adopt, candidates=False)

    @property
    def current(self) -> RecordedConfig:
        return self._followed.current

    def reload(self) -> RecordedConfig:
        """Takes up any change, and returns the configuration to use. Any thread may call it."""
        return self._followed.refresh(even_if_unchanged=self._lacks_history)

    async def follow(self) -> None:
        """Reloads whenever a file changes, until it is cancelled."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await asyncio.to_thread(self._followed.refresh)

    def _adopt(self, new: Config) -> RecordedConfig:
        """Keeps a metric that was left out, since a slip would lose its reports for good."""
        checked = self._with_history(new)
        old = self._last or checked
        budgets = {**old.budgets, **new.budgets}
        kept = {name: each.under(budgets[each.budget]) for name, each in old.metrics.items()}
        self._last = replace(checked, metrics={**kept, **checked.metrics}, budgets=budgets)
        return self._last

    def _with_history(self, config: Config) -> RecordedConfig:
        """With the dropped segments and ended generations that old windows still have."""
        if not self._validates:
            return RecordedConfig.assumed(config)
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
        return RecordedConfig.assumed(config)
