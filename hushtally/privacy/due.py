"""Which windows a run releases. It depends on the clock and the ledger, never on reports."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from hushtally.base.limits import MAX_WINDOWS_PER_RUN
from hushtally.base.times import LATEST, format_time
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config, Metric
from hushtally.errors import EmptyWindowError, UsageError
from hushtally.privacy.ledger.ledger import Entry


@dataclass(frozen=True)
class Due:
    windows: Sequence[WindowKey]
    # Those among them that stop the run unless some metric has a valid report in them.
    unvouched: Sequence[WindowKey] = ()

    def given_reports_in(self, config: Config, windows: Iterable[WindowKey]) -> "Due":
        starts = sorted({window for _, window in windows})

        def is_empty(metric: str, window: int) -> bool:
            end = window + config.metrics[metric].windows.length
            return bisect_left(starts, window) == bisect_left(starts, end)

        return replace(self, unvouched=[key for key in self.unvouched if is_empty(*key)])

    def stop_if_unvouched(self) -> None:
        if self.unvouched:
            starts = sorted({window for _, window in self.unvouched})
            more = f" and {len(starts) - 1:,} more" if len(starts) > 1 else ""
            raise EmptyWindowError(
                f"no metric has a valid report in the window from {format_time(starts[0])}{more}, "
                "so it was not charged. Check the input and `rejected`, or narrow the range. If "
                "there really were no reports, pass --allow-empty"
            )


def closed_windows(metric: Metric, since: int, until: int, closed_by: int) -> range:
    return metric.windows.within(since, min(until, closed_by - metric.windows.lateness))


def still_due(
    metric: str, closed: range, history: Sequence[Entry], revision: int, retry_withheld: bool
) -> list[WindowKey]:
    check_count(len(closed) - len(history))
    done = set()
    for entry in history:
        if entry.revision == revision and not (entry.withheld and retry_withheld):
            done.add(entry.window)
        elif entry.revision > revision and not entry.withheld:
            if revision and entry.window in closed and entry.window not in done:
                raise UsageError(
                    f"{metric} {format_time(entry.window)} is already at revision "
                    f"{entry.revision}; pass --revision {entry.revision + 1} to release it again"
                )
            done.add(entry.window)
    return [(metric, window) for window in closed if window not in done]


def check_count(windows: int) -> None:
    if windows > MAX_WINDOWS_PER_RUN:
        raise UsageError(
            f"{windows:,} windows are due, and one run takes {MAX_WINDOWS_PER_RUN:,}; "
            "check `start` and `window`, or release them in steps with an earlier --to"
        )


def vouch(
    config: Config, windows: Collection[WindowKey], allow_empty: bool, trusted_after: int = LATEST
) -> Due:
    """Input is trusted to be complete for the windows that end after `trusted_after`."""
    check_count(len(windows))
    lengths: Mapping[str, int] = {
        name: each.windows.length for name, each in config.metrics.items()
    }
    unvouched = [key for key in windows if key[1] + lengths[key[0]] <= trusted_after]
    return Due(list(windows), [] if allow_empty else unvouched)
