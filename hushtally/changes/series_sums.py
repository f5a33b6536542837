"""The sums of values that `changes` watches: a table's fields, and the upper end of a number."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hushtally.base.arrays import Floats
from hushtally.changes.series_noise import GenerationNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.parts.domains import JOINER, Table
from hushtally.results.sums import TallySum

ANY = "*"
_MOST_EDGES = 15
_YES_FOR_NO = {"no": "yes", "false": "true", "0": "1", "off": "on", "n": "y"}


class Subject(NamedTuple):
    """A share or a mean that is watched. Changes of a lower rank are listed first."""

    value: str
    description: str
    rank: int = 0
    is_tail: bool = False  # the share of numbers from an edge up


def without_mirror(values: Sequence[str]) -> list[str]:
    """The values to watch in a closed list. Of yes and no, the second says nothing more."""
    if len(values) == 2:
        for no, yes in (values, values[::-1]):
            if _YES_FOR_NO.get(no.lower()) == yes.lower():
                return [yes]
    return list(values)


class TableSums:
    """Each field's shares, overall and within each value of a field that has more values.

    Of two fields of one size, the later is taken within the earlier. `labels` are the values of
    a result's rows, and all the generations must have the same fields.
    """

    def __init__(self, labels: Sequence[str], noises: Sequence[GenerationNoise]) -> None:
        self._fields = list(noises[0].mechanism.field_names)
        cells = [tuple(label.split(JOINER)) for label in labels]
        self._lists = [list(dict.fromkeys(column)) for column in zip(*cells, strict=True)]
        holding: dict[tuple[int, str] | None, set[int]] = defaultdict(set)
        for at, cell in enumerate(cells):
            for each in (None, *enumerate(cell)):
                holding[each].add(at)
        self.subjects, own, groups = zip(*self._watched(), strict=True)
        parts = [holding[value] & holding[group] for value, group in zip(own, groups, strict=True)]
        wholes = [holding[group] for group in groups]
        rests = [whole - part for whole, part in zip(wholes, parts, strict=True)]
        members = [*parts, *rests, *wholes]
        starts, columns = np.cumsum([0, *map(len, members)]), [at for e in members for at in e]
        shape = len(members), len(cells)
        self._sums = sparse.csr_array((np.ones(len(columns)), columns, starts), shape)
        self._sizes = [self._sums @ self._listed_by(each, cells) for each in noises]
        self._covariances = [estimator_for(e.mechanism).covariances(e.cell) for e in noises]
        self._release = sum(
            np.array([covariances.release_of_sum(int(size)) for size in sizes])
            for covariances, sizes in zip(self._covariances, self._sizes, strict=True)
        )

    def _watched(self) -> Iterator[tuple[Subject, tuple[int, str], tuple[int, str] | None]]:
        order = sorted(range(len(self._fields)), key=lambda field: -len(self._lists[field]))
        for given, by in combinations(order, 2):
            for group, value in product(self._lists[given], without_mirror(self._lists[by])):
                words = f"{self._fields[by]} = {value}, within {self._fields[given]} = {group}"
                subject = Subject(self._label({by: value, given: group}), words)
                yield subject, (by, value), (given, group)
        for rank, by in enumerate(order, 1):
            for value in without_mirror(self._lists[by]):
                words = f"{self._fields[by]} = {value}"
                yield Subject(self._label({by: value}), words, rank), (by, value), None

    def _label(self, chosen: dict[int, str]) -> str:
        return JOINER.join(chosen.get(field, ANY) for field in range(len(self._fields)))

    def _listed_by(self, noise: GenerationNoise, cells: Sequence[tuple[str, ...]]) -> Floats:
        table = noise.mechanism.domain
        assert isinstance(table, Table)
        listed = set(product(*(table.fields[name].values for name in self._fields)))
        return np.array([cell in listed for cell in cells], np.float64)

    def of(self, raw: Floats, reports: float, shares: Sequence[float]) -> tuple[Floats, ...]:
        """The counts, local variances and release variances, given the generations' shares.

        Each has three rows: for the subject's reports, the rest of its group, and the whole group.
        """
        counts, reports = self._sums @ raw, max(reports, 0)
        held = counts.clip(0, reports)
        local = sum(
            share * (sizes > 0) * each.local_of_sum(sizes, held, reports)
            for share, sizes, each in zip(shares, self._sizes, self._covariances, strict=True)
        )
        return tuple(np.reshape(each, (3, -1)) for each in (counts, local, self._release))


def upper_tails(sums: Sequence[TallySum], segment: str) -> tuple[list[Subject], Floats]:
    """The reports from each of some edges up, in the generations that have that edge.

    The rows are the count, the reports, the count's variance, its covariance with the reports,
    their variance, and the part of the count's variance that is release noise.
    """
    by_edge: dict[float, Floats] = defaultdict(lambda: np.zeros(6))
    for each in sums:
        estimator = estimator_for(each.mechanism)
        if not estimator.is_ordered:
            continue
        cells = each.cells[segment] if segment else np.sum(list(each.cells.values()), axis=0)
        noise = each.noises[segment] if segment else each.noise
        found = estimator.running_sums(cells.astype(np.float64), noise)
        empty = estimator.running_sums(np.zeros(cells.shape), noise)
        variance, release = (
            (e.variance - 2 * e.total_covariance + e.variance[-1]).clip(0) for e in (found, empty)
        )
        total, of_total, buckets = found.below[-1], found.variance[-1], len(found.edges) - 1
        step = math.ceil(buckets / (_MOST_EDGES + 1))
        for at in range(step, buckets, step):
            shared = of_total - found.total_covariance[at]
            numbers = total - found.below[at], total, variance[at], shared, of_total, release[at]
            by_edge[float(found.edges[at])] += numbers
    subjects = [Subject(f">= {e:.10g}", f"{e:.6g} or more", -1, is_tail=True) for e in by_edge]
    return subjects, np.array(list(by_edge.values())).reshape(-1, 6).T
