"""The clock of a collector or a stream, whose jumps `resume` confirms in the ledger."""

from contextlib import suppress

from hushtally.config.model import Config
from hushtally.database.connection import CLOCK_TOLERANCE_SECONDS
from hushtally.errors import HushtallyError
from hushtally.intake.clock import CheckedClock, ClockRules
from hushtally.privacy.ledger import Ledger


class WatchedClock(CheckedClock):
    """A jump beyond both `lateness` and five minutes holds releases."""

    def __init__(
        self, config: Config, path: str, last_known: int | None = None, *, make_folder: bool = True
    ) -> None:
        """A gap from `last_known` to the present is a jump only if it is beyond `max_pause`."""

        def confirmed_at() -> int:
            with suppress(HushtallyError), Ledger(config, for_collector=True) as ledger:
                return ledger.last_active
            return 0

        lateness = min(metric.windows.lateness for metric in config.metrics.values())
        tolerance = max(lateness, CLOCK_TOLERANCE_SECONDS)
        cure = "run `hushtally resume CONFIG --today YYYY-MM-DD` with today's date"
        rules = ClockRules(tolerance, config.longest_pause, confirmed_at, "releases", cure)
        super().__init__(rules, path, last_known, make_folder=make_folder)
