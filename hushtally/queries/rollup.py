"""Sums the noisy tallies of several windows and decodes the sum, at no cost in budget."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from hushtally.base.times import DAY, LATEST, format_span, format_time
from hushtally.base.windows import Windows
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import Release
from hushtally.results.decode import decode_sums
from hushtally.results.guarantee import combined_guarantee, guarantee_of
from hushtally.results.model import Change, Gap, GapReason, Result, RolledUp, Rollup
from hushtally.results.sums import TallySum, generations_in, sum_releases

Decoder = Callable[[Result, Sequence[TallySum]], Result]
_WEEK = 7 * DAY
_A_MONDAY = 4 * DAY  # 1970-01-05


def rolled_up(
    ledger: Ledger,
    metric: Metric,
    span: int,
    since: int = 0,
    until: int = LATEST,
    decode: Decoder = decode_sums,
) -> Iterator[RolledUp]:
    """One result for each span that has a released window wholly in the range."""
    windows = metric.windows
    spans = spans_of(windows, span)
    revisions = ledger.current_revisions(metric.name, since, until - windows.length + 1)
    for start, group in groupby(revisions, spans.containing):
        summed = list(group)
        withheld = [each.window for each in ledger.withheld(metric.name, start, start + span)]
        known: dict[int, GapReason | None] = dict.fromkeys(withheld, "withheld")
        known |= dict.fromkeys(summed)
        gaps = tuple(_gaps(windows, start, start + span, since, until, known))
        header = RolledUp(
            metric=metric.name,
            mechanism=metric.mechanism.name,
            window_start=format_time(start),
            window_end=format_time(start + span),
            revision=max(revisions[window] for window in summed),
            rollup=Rollup(len(summed), span // windows.length, gaps),
        )
        keys = ((metric.name, window, revisions[window]) for window in summed)
        yield _decode_sum(header, metric, map(ledger.release, keys), decode)


def spans_of(windows: Windows, span: int) -> Windows:
    """Spans start on Monday or at midnight where a window can, else at the metric's start."""
    if span <= 0 or span % windows.length:
        length = format_span(windows.length)
        raise UsageError(
            f"--rollup must be a whole number of the metric's windows, which last {length}; "
            f"try {format_span(windows.length * (span // windows.length + 1))}"
        )
    start = windows.start
    if span % _WEEK == 0:
        start -= (start - _A_MONDAY) % _WEEK
    elif span % DAY == 0 or DAY % span == 0:
        start -= start % DAY
    if start < 0 or windows.containing(start) != start:
        start = windows.start
    return Windows(start=start, length=span, lateness=windows.lateness)


def _decode_sum(
    header: RolledUp, metric: Metric, releases: Iterable[Release], decode: Decoder
) -> RolledUp:
    guarantees, contents = [], []

    def noting_contents() -> Iterator[Release]:
        for release in releases:
            guarantees.append(guarantee_of(metric, release))
            contents.append((release.window, generations_in(metric, release), release.segments))
            yield release

    sums = sum_releases(metric, noting_contents())
    header = replace(
        header,
        mechanism=sums[0].mechanism.name,
        guarantee=combined_guarantee(guarantees),
        rollup=replace(header.rollup, changes=tuple(_changes(contents))),
    )
    decoded = decode(header, sums)
    assert isinstance(decoded, RolledUp)
    return decoded


def _changes(contents: Iterable[tuple[int, Sequence[int], Sequence[str]]]) -> Iterator[Change]:
    """From each window's start, generations and segments."""
    for (_, had, listed), (window, has, lists) in pairwise(contents):
        if set(had) != set(has) or set(listed) != set(lists):
            yield Change(
                format_time(window),
                generations_added=tuple(each for each in has if each not in had),
                generations_ended=tuple(each for each in had if each not in has),
                segments_added=tuple(each for each in lists if each not in listed),
                segments_dropped=tuple(each for each in listed if each not in lists),
            )


def _gaps(
    windows: Windows,
    start: int,
    end: int,
    since: int,
    until: int,
    known: Mapping[int, GapReason | None],
) -> Iterator[Gap]:
    """Goes from one change to the next, since a span may hold millions of windows."""
    asked = windows.within(since, until)

    def reason_at(window: int) -> GapReason | None:
        if window not in windows:
            return "outside_metric"
        return known.get(window, "not_released") if window in asked else "outside_range"

    changes = {windows.start, asked.start, *map(windows.first_from, (asked.stop, windows.end))}
    changes.update(known, (window + windows.length for window in known))
    edges = [start, *sorted(each for each in changes if start < each < end), end]
    for reason, group in groupby(pairwise(edges), lambda stretch: reason_at(stretch[0])):
        if reason:
            stretches = list(group)
            first, last = stretches[0][0], stretches[-1][1]
            count = (last - first) // windows.length
            yield Gap(format_time(first), format_time(last), count, reason)
