"""Sums of a private table's cells, with errors that allow for the cells' covariance."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hushtally.estimators.addition import add_estimates, pool_estimates
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.levels import Levels, levels_of, levels_within
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.value_sums import member_matrix, sum_values
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.domains import Table
from hushtally.queries.series import Tallies
from hushtally.results.sums import TallySum


class Cut(NamedTuple):
    """The reports with one value of a field, among those with one value of another, or all."""

    by: str
    value: str
    given: str | None = None
    group: str = ""


class _Members(NamedTuple):
    """The cuts that one generation can report, with a row of its cells for each."""

    names: list[str]
    parts: sparse.csr_array
    rests: sparse.csr_array
    wholes: sparse.csr_array


def field_values(mechanisms: Sequence[Mechanism], group: Cut | None = None) -> dict[str, list[str]]:
    """The values of each field in any of these tables, or in those that have the cut's group."""
    lists: dict[str, dict[str, None]] = {}
    for table in (each.domain for each in mechanisms if isinstance(each.domain, Table)):
        if group is None or not group.given or group.group in table.fields[group.given].values:
            for name, choice in table.fields.items():
                lists.setdefault(name, {}).update(dict.fromkeys(choice.values))
    return {name: list(values) for name, values in lists.items()}


class TableSums:
    """Estimates some cuts, by name. Either all of them have `given`, or none has.

    Every generation among the reports must have the cuts' fields, but may lack their values.
    """

    def __init__(self, cuts: Mapping[str, Cut]) -> None:
        self._cuts, self._names = cuts, list(cuts)
        self._is_conditional = any(each.given for each in cuts.values())
        self._known: dict[int, _Members] = {}

    def levels(self, tallies: Tallies) -> Levels:
        """Each cut's share of its group."""
        part, *others = self.estimates(tallies)
        if others:
            return levels_within(part, others[0], others[1], tallies.noise)
        return levels_of(part, tallies.noise)

    def estimates(self, tallies: Tallies) -> list[Estimate]:
        """Each cut's count. With `given`, also the rest of its group, and the whole group."""
        generations = []
        for _, group in groupby(_decoded(tallies), lambda each: each[0].mechanism.fingerprint):
            parts = list(group)
            sampling, mechanism = parts[0][0].sampling, parts[0][0].mechanism
            names, *matrices = self._members(mechanism)
            sums = (
                [sampling.weighted(sum_values(*each[1:], names, members)) for each in parts]
                for members in matrices[: 3 if self._is_conditional else 1]
            )
            # Tallies of two kinds repeat the noise that clients remember.
            shared = mechanism.identifies_device
            generations.append([add_estimates(each, share_hashes=shared) for each in sums])
        kinds = zip(*generations, strict=True)
        return [pool_estimates(each, self._names, share_hashes=False) for each in kinds]

    def covariance(self, tallies: Tallies, shares: Sequence[float]) -> float:
        """Of the errors in count - share * whole, if there are two cuts, of different groups."""
        total = 0.0
        for summed, estimate, covariances in _decoded(tallies):
            members = self._members(summed.mechanism)
            if members.names == self._names:
                wholes = members.wholes.toarray() * np.array(shares)[:, None]
                one, other = members.parts.toarray() - wholes
                own = covariances.of_disjoint_sums(one, other, estimate.raw, estimate.total)
                total += own * summed.mechanism.one_in**2
        return total

    def _members(self, mechanism: Mechanism) -> _Members:
        if mechanism.fingerprint not in self._known:
            lists = field_values([mechanism])
            place = {name: {e: at for at, e in enumerate(own)} for name, own in lists.items()}
            cells = np.arange(np.prod(shape := list(map(len, lists.values())))).reshape(shape)

            def having(chosen: Mapping[str | None, str]) -> np.ndarray:
                where = (place[e][chosen[e]] if e in chosen else slice(None) for e in lists)
                return np.ravel(cells[tuple(where)])

            own = {
                name: cut
                for name, cut in self._cuts.items()
                if cut.value in place[cut.by] and (not cut.given or cut.group in place[cut.given])
            }
            parts = [having({e.by: e.value, e.given: e.group}) for e in own.values()]
            wholes = [having({e.given: e.group}) if e.given else parts[0][:0] for e in own.values()]
            part, whole = (member_matrix(each, cells.size) for each in (parts, wholes))
            self._known[mechanism.fingerprint] = _Members(list(own), part, whole - part, whole)
        return self._known[mechanism.fingerprint]


def _decoded(tallies: Tallies) -> Iterator[tuple[TallySum, Estimate, Covariances]]:
    for each, estimate in zip(tallies.sums, tallies.parts, strict=True):
        yield each, estimate, estimator_for(each.mechanism).covariances(each.noise)
