"""Sums the noisy tallies of several windows and decodes the sum, at no cost in budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from hushtally.base.times import DAY, LATEST, format_span, format_time
from hushtally.base.windows import Windows
from hushtally.config.history import RecordedMetric
from hushtally.database.reader import TallyLayout
from hushtally.errors import UsageError
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import Release
from hushtally.queries.gaps import gaps_of
from hushtally.queries.timeline import changes_in
from hushtally.results.decode import decode_sums
from hushtally.results.guarantee import combined_guarantee, guarantee_of
from hushtally.results.model import MissingWindows, Result, RolledUp, Rollup
from hushtally.results.notes import reading_notes
from hushtally.results.sums import TallySum, sum_releases

Decoder = Callable[[Result, Sequence[TallySum]], Result]
_WEEK = 7 * DAY
_A_MONDAY = 4 * DAY  # 1970-01-05


def rolled_up(
    ledger: Ledger,
    metric: RecordedMetric,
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
        summed = {window: revisions[window] for window in group}
        gaps = tuple(
            MissingWindows(
                format_time(each.start), format_time(each.end), each.windows, each.reason
            )
            for each in gaps_of(ledger, metric, summed, since, until, (start, start + span))
            if each.reason != "revision_withheld"
        )
        header = RolledUp(
            metric=metric.name,
            mechanism=metric.mechanism.name,
            window_start=format_time(start),
            window_end=format_time(start + span),
            revision=max(summed.values()),
            rollup=Rollup(len(summed), span // windows.length, gaps),
        )
        keys = ((metric.name, *each) for each in summed.items())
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
    header: RolledUp, metric: RecordedMetric, releases: Iterable[Release], decode: Decoder
) -> RolledUp:
    guarantees, layouts, outages = [], [], []

    def noting_contents() -> Iterator[Release]:
        for release in releases:
            guarantees.append(guarantee_of(metric, release))
            outages.append(release.outage_seconds)
            kinds = {each.fingerprint: each.tally for each in release.by_generation()}
            layouts.append(TallyLayout(release.window, list(release.segments), kinds))
            yield release

    sums = sum_releases(metric, noting_contents())
    header = replace(
        header,
        mechanism=sums[0].mechanism.name,
        outage_seconds=sum(outages),
        guarantee=combined_guarantee(guarantees),
        notes=reading_notes(metric.at(layouts[0].window)),
        rollup=replace(header.rollup, changes=tuple(changes_in(layouts))),
    )
    decoded = decode(header, sums)
    assert isinstance(decoded, RolledUp)
    return decoded
