"""Finds what is worth telling in the ledger, which holds nothing exact about the reports."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from hushtally.base.times import LATEST, format_span, format_time, parse_time
from hushtally.changes.finding import find_changes
from hushtally.database.notifications import Finding, names_like
from hushtally.database.reader import Entry
from hushtally.privacy.ledger import Ledger
from hushtally.queries.awaited import first_awaited

# By metric, what was released or withheld: `news` since `notify` is on, and `recent` lately.
Entries = Mapping[str, Sequence[Entry]]

STALLED_AFTER = 2 * 3600
# A revision can move a firing to a window nearby. Much later, a pair's names may be in new use.
_SAME_FIRING_WINDOWS = 56
_LEAST_OUTAGE = 0.01  # of a window


def fired_watches(ledger: Ledger, recent: Entries) -> Iterator[Finding]:
    for name, entries in recent.items():
        windows = {each.window for each in entries if not each.withheld}
        if windows and ledger.config.metrics[name].watches:
            for each in find_changes(ledger, [name], min(windows)).found:
                window, prefix = parse_time(each.window_start), f"watch {each.identity} "
                if not (each.is_watched and window in windows):
                    continue
                with ledger.transaction() as connection:
                    told = [int(e.removeprefix(prefix)) for e in names_like(connection, prefix)]
                span = _SAME_FIRING_WINDOWS * ledger.config.metrics[name].windows.length
                if all(abs(window - other) > span for other in told):
                    yield Finding(f"{prefix}{window}", each.sentence)


def withheld_windows(ledger: Ledger, recent: Entries, news: Entries) -> Iterator[Finding]:
    """Of windows that are withheld in a row, only the first."""
    for name, entries in recent.items():
        length = ledger.config.metrics[name].windows.length
        keys = {(each.window, each.revision) for each in entries if each.withheld}
        all_keys = {(each.window, each.revision) for each in news[name] if each.withheld}
        for each in ledger.withheld(name, min(keys)[0]) if keys else ():
            window, revision = each.window, each.revision
            if (window, revision) in keys and (window - length, revision) not in all_keys:
                what = f"revision {revision}" if revision else "result"
                yield Finding(
                    f"withheld {name} {window} {revision}",
                    f"{name} has no {what} for the window from {format_time(window)}, which was "
                    f"withheld: it needs epsilon {each.epsilon:.3g}, and the privacy budget "
                    f"{each.budget} has {each.budget_left:.3g} left. Later windows are withheld "
                    "too until the budget renews or is raised.",
                )


def outages(ledger: Ledger, recent: Entries, news: Entries) -> Iterator[Finding]:
    """One for all the metrics that it hit alike. An outage that fills windows is told once."""
    hit: dict[tuple[int, int], list[tuple[str, int, int]]] = defaultdict(list)
    for name, entries in news.items():
        length = ledger.config.metrics[name].windows.length
        windows = {each.window for each in entries}
        lost = ledger.outages(name, min(windows, default=LATEST))
        # A project begins in the middle of a window, and the time before `init` is no news.
        first = ledger.config.metrics[name].windows.containing(ledger.created)
        if lost.get(first, 0) <= ledger.created - first + _LEAST_OUTAGE * length:
            windows.discard(first)
        lost = {at: e for at, e in lost.items() if at in windows and e > _LEAST_OUTAGE * length}
        stretches: list[list[int]] = []
        for window, seconds in lost.items():
            if not (window - length in lost and length in (seconds, lost[window - length])):
                stretches.append([])
            stretches[-1].append(window)
        lately = {each.window for each in recent[name]}
        for own in (each for each in stretches if each[0] in lately):
            hit[own[0], length].append((name, own[-1] + length, sum(lost[at] for at in own)))
    for (start, length), metrics in hit.items():
        names, ends, totals = zip(*metrics, strict=True)
        yield Finding(
            f"outage {start} {length}",
            f"There was an outage: devices could not deliver for {format_span(max(totals))} "
            f"between {format_time(start)} and {format_time(max(ends))}, so the results of "
            f"{', '.join(names)} for that time may lack reports.",
        )


def stalls(
    ledger: Ledger, closed_by: float, wanted: tuple[int, int] | None, *, detached: bool = False
) -> Iterator[Finding]:
    """The windows that had closed by a time and still wait. `wanted` is the range of a run."""
    waiting: dict[int, list[str]] = defaultdict(list)
    for name, metric in ledger.config.metrics.items():
        windows = metric.windows
        # Only a run that has ended is known to have tried the windows from before `init`.
        first = (
            ledger.next_window(name) if wanted and not detached else first_awaited(ledger, metric)
        )
        since, until = wanted or (0, LATEST)
        window = ledger.first_unsettled(name, max(since, first))
        # A detached job has only just begun, so the newest window does not count against it.
        if len(windows.closed_by(int(closed_by), window, until)) > detached:
            waiting[windows.closes(window)].append(name)
    for due, names in waiting.items():
        yield Finding(
            f"stalled {due}",
            f"Releases have stalled: the result of {', '.join(names)} that was due at "
            f"{format_time(due)} is missing. The log of `run`, `stream` or `up` says why.",
        )
