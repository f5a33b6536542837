"""Which windows are due for release. That depends on times and the ledger, never on reports."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass

from hushtally.base.limits import MAX_WINDOWS_PER_RUN
from hushtally.base.times import LATEST, format_time
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.database.reader import Entry
from hushtally.errors import EmptyWindowError, NoHistoryError, UsageError


@dataclass(frozen=True)
class Completeness:
    """What is known of the input, apart from the reports in it."""

    through: int  # it holds every report that arrived before this time
    # An empty window is believed if it ends after this time. An earlier one may be a wrong path.
    empty_after: int = LATEST


@dataclass(frozen=True)
class Due:
    """The windows to release."""

    windows: Sequence[WindowKey]
    # Those among them that stop the release unless some metric has a valid report in them.
    need_reports: Sequence[WindowKey] = ()
    found_some: bool = False  # another window that needed reports had them

    def without(self, keys: Set[WindowKey]) -> "Due":
        if not keys:
            return self
        kept = ([k for k in each if k not in keys] for each in (self.windows, self.need_reports))
        return Due(next(kept), next(kept), self.found_some)

    def given_reports_in(self, config: Config, windows: Iterable[WindowKey]) -> "Due":
        starts = sorted({window for _, window in windows})

        def is_empty(metric: str, window: int) -> bool:
            end = window + config.metrics[metric].windows.length
            return bisect_left(starts, window) == bisect_left(starts, end)

        empty = [key for key in self.need_reports if is_empty(*key)]
        return Due(self.windows, empty, self.found_some or len(empty) < len(self.need_reports))

    def stop_if_reports_are_missing(self) -> None:
        if self.need_reports:
            starts = sorted({window for _, window in self.need_reports})
            more = f" and {len(starts) - 1:,} more" if len(starts) > 1 else ""
            raise (EmptyWindowError if self.found_some else NoHistoryError)(
                f"no metric has a valid report in the window from {format_time(starts[0])}{more}, "
                "so it was not charged. Check the input and `rejected`, or narrow the range. If "
                "there really were no reports, pass --allow-empty"
            )


def windows_due(
    config: Config,
    since: Mapping[str, int],
    until: int,
    completeness: Completeness,
    *,
    history: Mapping[str, Sequence[Entry]] | None = None,
    revision: int = 0,
    retry_withheld: bool = False,
) -> Due:
    """Every window in the range that closed while the input was complete, and is not yet done.

    `run`, `stream` and TallyReports all decide here. `since` has a time for each metric.
    """
    windows: list[WindowKey] = []
    for name, metric in config.metrics.items():
        closed = metric.windows.closed_by(completeness.through, since[name], until)
        entries = history[name] if history else ()
        _check_count(len(closed) - len(entries))  # before a huge range is listed
        done = _done(name, closed, entries, revision, retry_withheld)
        windows += [(name, window) for window in closed if window not in done]
    _check_count(len(windows))
    lengths = {name: metric.windows.length for name, metric in config.metrics.items()}
    doubted = [key for key in windows if key[1] + lengths[key[0]] <= completeness.empty_after]
    return Due(windows, doubted)


def _done(
    metric: str, closed: range, history: Sequence[Entry], revision: int, retry_withheld: bool
) -> set[int]:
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
    return done


def _check_count(windows: int) -> None:
    if windows > MAX_WINDOWS_PER_RUN:
        raise UsageError(
            f"{windows:,} windows are due, and one run can release {MAX_WINDOWS_PER_RUN:,}. "
            "Check `start` and `window`, or release them in steps with an earlier --to"
        )
