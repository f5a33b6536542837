"""Stops a run, before any charge, at a slip that would freeze half a window or spend twice."""

from collections.abc import Collection, Iterable, Sequence

import msgspec

from hushtally import storage
from hushtally.base.paths import is_inside
from hushtally.base.times import compact_time, format_time
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.errors import InputError, LedgerError, UsageError
from hushtally.privacy.ledger import Ledger


class _Published(msgspec.Struct):
    revision: int


def check_inputs_are_private(config: Config, inputs: Sequence[str]) -> None:
    for path in inputs:
        if is_inside(path, config.output):
            raise UsageError(f"{path} is inside `output`, which is for publishing; move it")


def check_none_is_left_out(unnamed: Iterable[str]) -> None:
    if left_out := sorted(filter(storage.exists, unnamed)):
        raise InputError(
            f"a window needs all of its reports, and {len(left_out)} file(s) such as "
            f"{left_out[0]} may hold some. Name them or their folder as input too, or move them "
            "away. Nothing was charged"
        )


def check_retained(due: Sequence[WindowKey], kept_from: int) -> None:
    if due and due[0][1] < kept_from:
        raise InputError(
            f"{due[0][0]} {format_time(due[0][1])} has lost reports to retention, so it cannot be "
            f"released again. Choose --from {format_time(kept_from)} or later"
        )


def check_ledger_is_not_behind(
    ledger: Ledger, metric: str, windows: Iterable[int], output_names: Collection[str]
) -> None:
    """A ledger that lacks a published release is an old copy, and would draw its noise again."""
    published = {}
    for window in windows:
        if (name := f"{compact_time(window)}.json") in output_names:
            document = storage.read(storage.join(ledger.config.output, metric, name))
            try:
                published[window] = msgspec.json.decode(document, type=_Published).revision
            except msgspec.DecodeError:
                continue
    # Read last, since a rival run stores a release before it publishes it.
    stored = ledger.current_revisions(metric, min(published)) if published else {}
    if lacking := [each for each in published if published[each] > stored.get(each, -1)]:
        raise LedgerError(
            f"{ledger.config.output} holds {len(lacking)} release(s) of {metric} that the ledger "
            f"lacks, the last of {format_time(max(lacking))}. The ledger may be an old copy, which "
            "would spend their privacy twice, so nothing was charged. See docs/operations.md"
        )
