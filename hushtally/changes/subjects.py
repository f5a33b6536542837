"""What `changes` watches in each kind of metric, and its name for each share or mean."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.domains import JOINER
from hushtally.queries.table_sums import Cut, TableSums, field_values

ANY = "*"
_YES_FOR_NO = {"no": "yes", "false": "true", "0": "1", "off": "on", "n": "y"}


class Subject(NamedTuple):
    """A share or a mean that is watched. Changes of a lower rank are listed first."""

    value: str
    description: str
    rank: int = 0
    is_tail: bool = False  # the share of numbers from an edge up


MEAN = Subject("", "the mean")


def tail_subject(edge: str) -> Subject:
    return Subject(f">= {float(edge):.10g}", f"{float(edge):.6g} or more", -1, is_tail=True)


def without_mirror(values: Sequence[str]) -> list[str]:
    """The values to watch in a closed list. Of yes and no, the second says nothing more."""
    if len(values) == 2:
        for no, yes in (values, values[::-1]):
            if _YES_FOR_NO.get(no.lower()) == yes.lower():
                return [yes]
    return list(values)


def table_subjects(mechanisms: Sequence[Mechanism]) -> Iterator[tuple[list[Subject], TableSums]]:
    """Each field's shares within each value of a field that has more values, and then overall.

    Of two fields of one size, the later is taken within the earlier. There are none unless all
    the generations have the same fields, and several of them.
    """
    lists = field_values(mechanisms)
    if len(lists) < 2 or any(set(each.field_names) != set(lists) for each in mechanisms):
        return
    order = sorted(lists, key=lambda field: -len(lists[field]))
    within = [
        Cut(by, value, given, group)
        for given, by in combinations(order, 2)
        for group, value in product(lists[given], without_mirror(lists[by]))
    ]
    overall = [Cut(by, value) for by in order for value in without_mirror(lists[by])]

    def subject(cut: Cut) -> Subject:
        rank = 0 if cut.given else order.index(cut.by) + 1
        return cut_subject(cut, list(lists))._replace(rank=rank)

    for cuts in (within, overall):
        yield list(map(subject, cuts)), TableSums({repr(each): each for each in cuts})


def cut_subject(cut: Cut, fields: Sequence[str]) -> Subject:
    chosen = {cut.by: cut.value, cut.given: cut.group}
    within = f", within {cut.given} = {cut.group}" if cut.given else ""
    label = JOINER.join(chosen.get(each, ANY) for each in fields)
    return Subject(label, f"{cut.by} = {cut.value}{within}")
