"""Checks that stop a run before it releases an incomplete window or spends budget twice."""

import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec

from hushtally import storage
from hushtally.base.paths import is_inside
from hushtally.base.times import compact_time, format_time
from hushtally.base.windows import WindowKey
from hushtally.config.model import Config
from hushtally.errors import InputError, LedgerError, UsageError
from hushtally.inputs.input_files import KEEP_FILE
from hushtally.inputs.listing import Listing
from hushtally.inputs.sealed import Sealed
from hushtally.privacy.ledger import Ledger

_MOST_NAMED = 10
_log = logging.getLogger(__name__)


class _Published(msgspec.Struct):
    revision: int


def check_inputs_are_private(config: Config, inputs: Sequence[str]) -> None:
    """Raises UsageError if an input lies inside `output`, where it would be published."""
    for path in inputs:
        if is_inside(path, config.output):
            raise UsageError(
                f"{path} is inside `output`, which is for publishing; move it elsewhere, because "
                "reports must stay private"
            )


def check_inputs_exist(absent: Sequence[str]) -> None:
    """Raises InputError for these URLs, since a bucket cannot tell an empty folder from a typo."""
    if absent:
        raise InputError(
            f"there is nothing at {', '.join(absent)}, so nothing was charged; check the path. "
            f"If it is a folder that has no reports yet, put an empty file named {KEEP_FILE} in it"
        )


def check_none_is_left_out(unnamed: Iterable[str]) -> None:
    """Raises InputError if any of these files, which the run was not given, still exists."""
    if left_out := sorted(filter(storage.exists, unnamed)):
        raise InputError(
            f"{len(left_out)} file(s) that are not in the input, such as {left_out[0]}, may hold "
            "reports for these windows, and a window needs all of its reports. Add the files or "
            "their folder to the input, or move them away and pass --skip-missing. Nothing "
            "was charged"
        )


def missing_records(config: Config, listing: Listing) -> Iterator[tuple[str, Sealed]]:
    """As `Listing.missing`, in today's windows, which a correction may have shifted."""

    def overlapped(name: str, start: int) -> list[WindowKey]:
        if name not in config.metrics:
            return [(name, start)]
        windows = config.metrics[name].windows
        return [(name, windows.containing(at)) for at in (start, start + windows.length - 1)]

    for folder, record in listing.missing():
        held = record.windows and [key for each in record.windows for key in overlapped(*each)]
        yield folder, msgspec.structs.replace(record, windows=held)


def check_none_is_missing(problems: Mapping[str, str], skip_missing: bool) -> None:
    """Raises InputError, or only warns, if reports are lost. `problems` says how, by path."""
    if not problems:
        return
    named = "; ".join(f"{path} {problems[path]}" for path in sorted(problems)[:_MOST_NAMED])
    if len(problems) > _MOST_NAMED:
        named += f"; and {len(problems) - _MOST_NAMED:,} more"
    if not skip_missing:
        raise InputError(
            f"a window that is due may lack reports: {named}. Nothing was charged. Put back what "
            "is missing, anywhere in the input, or pass --skip-missing to release without it"
        )
    _log.warning("going on without missing reports: %s", named)


def check_retained(due: Sequence[WindowKey], kept_from: int) -> None:
    """Raises InputError if retention has deleted reports of the earliest due window."""
    if due and due[0][1] < kept_from:
        raise InputError(
            f"{due[0][0]} {format_time(due[0][1])} has lost reports to retention, so it cannot be "
            f"released again. Choose --from {format_time(kept_from)} or later"
        )


def check_ledger_is_not_behind(
    ledger: Ledger, metric: str, windows: Iterable[int], output_names: Collection[str]
) -> None:
    """Raises LedgerError if `output` holds a release that the ledger lacks.

    Such a ledger is an old copy, and would release the window again with new noise.
    """
    published = {}
    for window in windows:
        if (name := f"{compact_time(window)}.json") in output_names:
            document = storage.read(storage.join(ledger.config.output, metric, name))
            try:
                published[window] = msgspec.json.decode(document, type=_Published).revision
            except msgspec.DecodeError:
                continue
    # Read last, since a concurrent run stores a release before it publishes it.
    stored = ledger.current_revisions(metric, min(published)) if published else {}
    if lacking := [each for each in published if published[each] > stored.get(each, -1)]:
        raise LedgerError(
            f"{ledger.config.output} holds {len(lacking)} release(s) of {metric} that the ledger "
            f"lacks; the latest is for {format_time(max(lacking))}. The ledger may be an old "
            "copy, and releasing those windows again would spend their privacy twice. Nothing "
            "was charged. Restore the current ledger, or see docs/operations.md"
        )
