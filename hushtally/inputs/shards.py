"""Notices from names such as `reports-00002-of-00004` that part of a write is not in the input."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from hushtally.inputs.sealed import plain_name

_SHARD = re.compile(r"(.*-|)(\d{5,})(-of-(\d{5,}).*)", re.DOTALL)


class Gap(NamedTuple):
    """The first shard that a write lacks, and the files of that write that are there."""

    missing: str
    present: list[str]


def is_shard(path: str) -> bool:
    return bool(_SHARD.fullmatch(plain_name(path)))


def find_gaps(paths: Iterable[str], vouched: Container[str]) -> Iterator[Gap]:
    """`vouched` are the files of writes that were once whole, from which retention may delete.

    Writes in different folders may share their names. What is not whole within its folder must
    add up to whole writes with the other such parts, as it does when a shard has been moved.
    """
    writes: defaultdict[tuple[str, str, int], dict[str, dict[int, list[str]]]] = defaultdict(dict)
    for path in paths:
        if "-of-" in path and (name := _SHARD.fullmatch(plain_name(path))):
            folders = writes[name[1], name[3], int(name[4])]
            shards = folders.setdefault(path[: path.rindex(name[0])], {})
            shards.setdefault(int(name[2]), []).append(path)  # with any gzipped copy
    for (prefix, suffix, total), folders in writes.items():
        parts = {
            folder: shards
            for folder, shards in folders.items()
            if _first_lacking(Counter(list(shards)), total) is not None
            and not all(any(each in vouched for each in copies) for copies in shards.values())
        }
        numbers = Counter(number for shards in parts.values() for number in shards)
        if parts and (lacking := _first_lacking(numbers, total)) is not None:
            folder = next(each for each in parts if lacking not in parts[each])
            present = [path for part in parts.values() for each in part.values() for path in each]
            yield Gap(f"{folder}{prefix}{lacking:05d}{suffix}", present)


def _first_lacking(numbers: Counter[int], total: int) -> int | None:
    first = int(total in numbers and 0 not in numbers)  # some writers count from 1
    writes = max(numbers.values(), default=1)
    lacking = next(number for number in count(first) if numbers[number] < writes)
    return lacking if lacking < first + total else None
