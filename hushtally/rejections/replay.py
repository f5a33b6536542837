"""Puts the reports that a collector set aside, and that have become valid, into the input, once.

For each file in `rejected`, under one lock, a replay takes three steps:

1. It writes the reports to a hidden file in the target folder, which no run reads.
2. It records their positions and that file in NAME.replayed. No replay takes them again.
3. It renames the hidden file. A rename can happen only once, so any later replay may finish it.
"""

import hashlib
import os
import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow as pa

from hushtally import storage
from hushtally.base.arrays import Bools, Ints
from hushtally.base.folders import locked, sync_names
from hushtally.base.paths import is_inside, is_url
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.config.model import Config
from hushtally.errors import InputError, UsageError
from hushtally.ingest.columns import to_columns
from hushtally.ingest.excess import MARKS, without_marks
from hushtally.ingest.piles import Pile
from hushtally.ingest.records import to_record
from hushtally.ingest.rejection_wording import reason_for
from hushtally.ingest.report_files import read_batches
from hushtally.ingest.screening import judge, stored_form
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.validation import fingerprints_meant
from hushtally.rejections.set_aside import (
    KeptFile,
    Replayed,
    read_replays,
    stems_in,
    taken_by,
    write_replays,
)
from hushtally.wire import ReportBatch
from hushtally.wire.batches import in_pieces

_HIDDEN_ENDING = f".{'0' * 12}.tmp"  # like any unfinished write, so that runs do not warn of it


@dataclass
class ReplayOutcome:
    """Exact counts, for the operator only."""

    replayed: Counter[WindowKey] = field(default_factory=Counter)
    left: Counter[str] = field(default_factory=Counter)  # reports, by why
    notes: list[str] = field(default_factory=list)


def replay(
    ledger: Ledger,
    target: str,
    unsealed_names: Callable[[Path], set[str]],
    *,
    excess: bool = False,
    dry_run: bool = False,
) -> ReplayOutcome:
    """Replays into the folder `target`. A rival replay waits for its turn.

    `unsealed_names` gives the files that the collector of a folder has yet to finish. Only with
    `excess` does it take what that collector's limits held back.
    """
    config, outcome = ledger.config, ReplayOutcome()
    _check_folders(config, target)
    if not storage.is_folder(config.rejected):
        return outcome
    folder, files = Path(target).resolve(), []
    with locked(Path(config.rejected)):
        if not dry_run:
            _finish_interrupted(config.rejected, folder, outcome)
        unsealed = unsealed_names(folder)  # before the listing, which a seal may add to
        for stem in stems_in(config.rejected):
            with _leaving_the_file(stem, outcome):
                files.append(KeptFile.at(stem))
        per_seal = Counter(each.sealed_file for each in files)
        kept_from = {name: ledger.pruned_before(name) for name in config.metrics}
        for kept in files:
            if kept.sealed_file is None:
                why = "rejected by a run or a stream, and so still in its input"
                outcome.left[why] += sum(each.count for each in kept.reasons)
                continue
            with _leaving_the_file(kept.stem, outcome):
                if not kept.is_from_finished_seal and per_seal[kept.sealed_file] > 1:
                    raise InputError("its seal may have been repeated, as it has several files")
                if not kept.is_from_finished_seal and kept.sealed_file in unsealed:
                    raise InputError("its seal is unfinished; start the collector first")
                _replay_file(config, kept, folder, kept_from, outcome, excess, dry_run)
    return outcome


def _check_folders(config: Config, target: str) -> None:
    if is_url(config.rejected):
        raise UsageError(
            "replay needs a lock, so `rejected` must be a local folder; move all of its files to "
            "one, and change the configuration"
        )
    if not storage.is_folder(target):
        raise UsageError(f"{target} is not a local folder; name a folder that your runs read")
    if is_inside(target, config.output):
        raise UsageError(
            f"{target} is inside `output`, which is for publishing; name a folder that your runs "
            "read, because reports must stay private"
        )


@contextmanager
def _leaving_the_file(stem: str, outcome: ReplayOutcome) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        outcome.notes.append(f"left {stem}.rejected: {error}")


def _replay_file(
    config: RecordedConfig,
    kept: KeptFile,
    folder: Path,
    kept_from: dict[str, int],
    outcome: ReplayOutcome,
    excess: bool,
    dry_run: bool,
) -> None:
    (columns, arrival), replays = kept.read(), read_replays(kept.stem)
    if excess:
        columns = without_marks(columns)
    verdict, taken = judge(config, columns, arrival), taken_by(replays, len(columns.reports))
    left = Counter({"replayed before": int(taken.sum())})
    for _, check, rows in verdict.failed:
        state = "excess, which only --excess takes" if check in MARKS else "still invalid"
        left[f"{state} ({reason_for(check)})"] += int((~taken[rows]).sum())
    chosen, groups = np.zeros_like(taken), []
    for metric, rows, windows in verdict.windows:
        new, retained = ~taken[rows], windows >= kept_from[metric.name]
        left["for windows that retention has passed"] += int((new & ~retained).sum())
        if (wanted := new & retained).any():
            chosen[rows[wanted]] = True
            groups.append((metric, rows[wanted], windows[wanted]))
    if groups and not kept.is_from_finished_seal:
        _check_not_sealed_too(config, kept, folder, columns.reports, groups)
    if groups and not dry_run:
        valid = [stored_form(columns.reports, *each) for each in groups]
        _deliver(kept.stem, folder, valid, chosen, int(arrival[columns.batch[chosen]].max()))
    outcome.left += left
    for metric, _, windows in groups:
        outcome.replayed.update((metric.name, window) for window in windows.tolist())


def _check_not_sealed_too(
    config: RecordedConfig,
    kept: KeptFile,
    folder: Path,
    reports: pa.StructArray,
    groups: Sequence[tuple[RecordedMetric, Ints, Ints]],
) -> None:
    """Reports that were set aside without a `seal` may have been accepted after a restart.

    The report file would then hold reports of their kind, which is otherwise impossible.
    """
    name = str(kept.sealed_file)
    paths = [path for path in (folder / name, folder / f"{name}.gz") if path.exists()]
    if not paths:
        raise InputError(
            f"it names no seal, so only the finished file {name} can show that its "
            "reports were never counted; replay to the folder that holds that file"
        )
    counted = set()
    for piece in in_pieces(read_batches(str(paths[0]))):
        counted |= _kinds(config, to_columns(piece.payloads).reports)
    for group in groups:
        if not counted.isdisjoint(_kinds(config, stored_form(reports, *group))):
            raise InputError(f"{name} holds reports of the same kind, and may hold these too")


def _kinds(config: RecordedConfig, reports: pa.StructArray) -> set[tuple[str, str, int, int]]:
    fields = (reports.field(f).to_pylist() for f in ("metric", "segment", "fingerprint", "time"))
    return {
        (
            name,
            segment,
            int(fingerprints_meant(metric, np.array(stated))),
            metric.windows.containing(time),
        )
        for name, segment, stated, time in set(zip(*fields, strict=True))
        if (metric := config.metrics.get(name))
    }


def _deliver(
    stem: str, folder: Path, valid: Sequence[pa.StructArray], chosen: Bools, received: int
) -> None:
    name, positions = storage.base_name(stem), np.packbits(chosen).tobytes()
    for leftover in folder.glob(f".*replayed-{name}-*.tmp"):
        leftover.unlink()  # killed before step 2, since all recorded files have been renamed
    pile = Pile()
    for reports in valid:
        pile.add(reports)
    trailers = (
        ReportBatch(id=_batch_id(name, number, positions), received=received) for number in count()
    )
    records = (to_record(each + next(trailers).SerializeToString()) for each in pile.batches())
    entry = Replayed(str(folder), f"replayed-{name}-{secrets.token_hex(6)}.tfrecord", positions)
    storage.write(str(_hidden(folder, entry)), records, make_folder=False)
    replays = [*read_replays(stem), entry]
    write_replays(stem, replays)
    _reveal(folder, entry)
    write_replays(stem, replays)


def _batch_id(name: str, number: int, positions: bytes) -> bytes:
    return hashlib.sha256(f"{name} {number} ".encode() + positions).digest()[:16]


def _hidden(folder: Path, entry: Replayed) -> Path:
    return folder / f".{entry.file}{_HIDDEN_ENDING}"


def _reveal(folder: Path, entry: Replayed) -> None:
    hidden = _hidden(folder, entry)
    os.utime(hidden)  # without `state`, a run goes by this time to tell what is late
    hidden.replace(folder / entry.file)
    sync_names(folder)
    entry.delivered = True


def _finish_interrupted(rejected: str, target: Path, outcome: ReplayOutcome) -> None:
    """Takes step 3 for each killed replay, even if retention has deleted its source since."""
    for record in sorted(Path(rejected).glob("*.replayed")):
        with _leaving_the_file(stem := str(record.with_suffix("")), outcome):
            replays = read_replays(stem)
            for entry in (each for each in replays if not each.delivered):
                for folder in (target, Path(entry.folder)):  # the folder may have moved
                    if _hidden(folder, entry).exists():
                        _reveal(folder, entry)
                        outcome.notes.append(f"finished a killed replay: {folder / entry.file}")
                    if (folder / entry.file).exists():
                        entry.delivered = True
                        write_replays(stem, replays)
                        break
                else:
                    outcome.notes.append(
                        f"a killed replay was writing {entry.file}, which is not in "
                        f"{entry.folder}; if that folder has moved, replay to its new place"
                    )
