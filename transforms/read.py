"""Reads report files, so that no report has to cross a shuffle."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.pvalue import AsDict, AsList, PCollection, TaggedOutput

from hushtally.base.progress import advance
from hushtally.base.text_files import FilePath
from hushtally.errors import InputError
from hushtally.ingest.id_tables import SHARDS, IdTables, sharing_an_id
from hushtally.ingest.read_counts import ReadCounts
from hushtally.ingest.report_files import DamagedFileError
from hushtally.inputs.input_files import expand, list_inputs
from hushtally.inputs.scanning import (
    Piece,
    identify_batches,
    read_piece,
    scan,
    settle_copies,
    split,
)
from hushtally.inputs.sealed import plain_name, sealed_sizes
from hushtally.runners.engines import has_one_worker
from hushtally.runners.scratch import scratch_folder
from hushtally.wire.batches import Batches, Origin

_PARTS_PER_TASK = 64
Part = tuple[int, Piece]  # with its file's number


class ReadBatches(beam.PTransform[Any, PCollection[Batches]]):
    """The batches in these files and folders, with repeated ones marked, for ParseReports.

    A first pass checks every file and compares ids. A damaged file fails the pipeline before a
    report is emitted, unless `skip_corrupt` leaves it out whole. A missing file that is known to
    hold a due window stops the release, unless `skip_missing` is set.
    """

    def __init__(
        self,
        inputs: Sequence[FilePath | Origin],
        *,
        skip_corrupt: bool = False,
        skip_missing: bool = False,
    ) -> None:
        super().__init__()
        self.inputs = [os.fspath(each) for each in inputs if not isinstance(each, Origin)]
        self._origins = [each for each in inputs if isinstance(each, Origin)]
        paths = [file.path for file in list_inputs(self.inputs)]
        sizes = sealed_sizes(expand(self.inputs), paths)
        self._origins += [Origin(path, sealed_size=sizes.get(plain_name(path))) for path in paths]
        self.files = [origin.name for origin in self._origins]
        self._skip_corrupt, self.skip_missing = skip_corrupt, skip_missing
        self.read_counts: Any = None  # once applied, what the scan found, as ReadCounts

    def expand(self, begin: Any) -> PCollection[Batches]:
        # Splitting a file costs a pass over it, which only several workers make up for.
        is_alone = has_one_worker(begin.pipeline)
        parts = [
            (file, part)
            for file, origin in enumerate(self._origins)
            for part in ([Piece(origin)] if is_alone else split(origin))
        ]
        count = max(min(len(parts), 16), len(parts) // _PARTS_PER_TASK, 1)
        tasks = [parts[first::count] for first in range(count)]
        folder = scratch_folder(begin.pipeline)
        scanned = (
            begin
            | beam.Create(tasks).with_output_types(Any)
            | "Scan" >> beam.FlatMap(_scan, folder).with_outputs("ids", "found", main="pieces")
        )
        # On Flink, each consumer of the scan takes 16 MiB of network memory for each slot, and one
        # more would not fit in its default. Damage is therefore picked out after a shuffle.
        self.read_counts = scanned.found | "ShuffleFound" >> beam.Reshuffle()
        damaged = AsList(self.read_counts | beam.Filter(lambda found: bool(found.skipped_files)))
        duplicates = (
            scanned.ids
            | "KeyIds" >> beam.Map(lambda pair: pair).with_output_types(tuple[int, Any])
            | "GroupIds" >> beam.GroupByKey()
            | beam.FlatMapTuple(_sharing_an_id)
            | "GroupSharedIds" >> beam.GroupByKey()
            | beam.FlatMap(_digests, self._origins, damaged)
            | "GroupDigests" >> beam.GroupByKey()
            | beam.FlatMapTuple(_repeats_by_file)
            | "GroupDuplicates" >> beam.GroupByKey()
            | beam.MapTuple(_as_dict)
        )
        batches: PCollection[Batches] = (
            scanned.pieces
            | beam.Reshuffle()
            | "Read" >> beam.FlatMap(_read, AsDict(duplicates), damaged, self._skip_corrupt)
        )
        return batches


def _scan(parts: Iterable[Part], folder: str | None) -> Iterator[Any]:
    tables, contents = IdTables(folder), {}
    for number, part in parts:
        try:
            found = scan(part, partial(tables.add, number))
        except DamagedFileError as error:
            yield TaggedOutput("found", ReadCounts(skipped_files={part.origin.name: str(error)}))
            continue
        if not part.origin.ids_only:
            yield from found.pieces
        if found.content:
            contents[part.origin.name] = found.content
        yield from (TaggedOutput("ids", each) for each in tables.take())
    yield TaggedOutput("found", ReadCounts(contents=contents))
    tables.pack()
    yield from (TaggedOutput("ids", each) for each in tables.take())
    yield None  # so that a damaged file is reported even when there is no piece to read


def _sharing_an_id(shard: int, tables: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    return sharing_an_id(tables)


def _digests(
    element: tuple[int, Iterable[Any]], origins: Sequence[Origin], damaged: Sequence[ReadCounts]
) -> Iterator[tuple[int, Any]]:
    """Reads only those batches again, to compare their reports as well as their ids."""
    file, number_lists = element
    if _is_damaged(origins[file].name, damaged):
        return
    numbers = set(np.concatenate(list(number_lists)).tolist())
    shards = defaultdict(list)
    for copy in identify_batches(origins[file], numbers):
        (digest, _, _), _ = copy
        shards[digest[0] % SHARDS].append(copy)
    yield from shards.items()


def _repeats_by_file(shard: int, lists: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    marks = defaultdict(list)
    for path, number, mark in settle_copies(copy for each in lists for copy in each):
        marks[path].append((number, mark))
    yield from marks.items()


def _as_dict(path: str, lists: Iterable[Any]) -> tuple[str, Any]:
    return path, {number: mark for marks in lists for number, mark in marks}


def _read(
    piece: Piece | None, duplicates: Mapping[str, Any], damaged: Sequence[ReadCounts], skip: bool
) -> Iterator[Batches]:
    if damaged and not skip:
        problems = sorted(ReadCounts.merged(damaged).skipped_files.values())
        raise InputError(
            f"{'; '.join(problems[:10])}. Nothing was charged. Repair or remove the damaged files, "
            "or pass --skip-corrupt to release without them"
        )
    if piece is not None and not _is_damaged(piece.origin.name, damaged):
        for batches in read_piece(piece, duplicates.get(piece.origin.name)):
            advance("reading files", batches.size)
            yield batches


def _is_damaged(path: str, damaged: Sequence[ReadCounts]) -> bool:
    """Says whether any part of a file is damaged, in which case all of it is left out."""
    return any(path in each.skipped_files for each in damaged)
