"""What a stream keeps of a window that is still open: reports or their sums, whichever is smaller.

One report of a sketch changes a thousand cells, so a few reports take less room than their sums.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hushtally.config.history import RecordedConfig
from hushtally.privacy.tally import PartialTally, Reports, Tallier, merged

Kept = Reports | PartialTally
_BYTES_PER_ITEM = 500  # what pickling adds


def size_of(items: Iterable[Kept]) -> int:
    """About how many bytes these take in an engine's state."""
    return sum(item.nbytes + _BYTES_PER_ITEM for item in items)


def summed(config: RecordedConfig, items: Sequence[Kept]) -> list[PartialTally]:
    """The sums of all that was kept of one window."""
    tallier = Tallier(config)
    for reports in _joined_reports(items):
        tallier.add(reports)
    return merged([*_parts(items), *tallier.drain()])


def compacted(config: RecordedConfig, items: Iterable[Kept]) -> list[Kept]:
    """The same windows of one metric, each in its smaller form."""
    by_window = defaultdict(list)
    for item in items:
        by_window[item.window].append(item)
    kept: list[Kept] = []
    for same in by_window.values():
        unsummed: Sequence[Kept] = [*_parts(same), *_joined_reports(same)]
        kept += min(summed(config, unsummed), unsummed, key=size_of)
    return kept


def _parts(items: Iterable[Kept]) -> list[PartialTally]:
    return [item for item in items if isinstance(item, PartialTally)]


def _joined_reports(items: Iterable[Kept]) -> list[Reports]:
    by_generation = defaultdict(list)
    for item in items:
        if isinstance(item, Reports):
            by_generation[item.fingerprint].append(item)
    return [piece for same in by_generation.values() for piece in Reports.joined(same).pieces()]
