"""Adds up the estimates of tallies that cannot be added cell by cell."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import attrgetter
from typing import Any

import numpy as np

from hushtally.base.arrays import Bools, Floats
from hushtally.estimators.collisions import Collisions
from hushtally.estimators.estimate import Estimate

_COLUMNS = (
    "raw",
    "best",
    "local_variance",
    "absent_variance",
    "release_variance",
    "largest_weight",
    "total_covariance",
    "covariance_margin",
    "selection_margin",
    "sampling_variance",
    "total_sampling_variance",
)


@dataclass(frozen=True, kw_only=True)
class PartialEstimate(Estimate):
    """A sum of estimates, some of which lack some values. Its own fields run over the values."""

    is_partial: Bools
    own_total: Floats  # the reports of the estimates that have the value
    own_total_variance: Floats


def stack_estimates(parts: Sequence[Estimate]) -> Estimate:
    """Estimates with one skew and as many values each, with a line for each in every array.

    A NumPy call costs as much for one line as for hundreds. Only counts and errors are kept.
    """

    def lines(name: str, otherwise: str = "", width: int = len(parts[0].raw)) -> Any:
        stacked = np.empty((len(parts), width))
        for at, part in enumerate(parts):
            own = otherwise if otherwise and name not in vars(part) else name
            stacked[at] = attrgetter(own)(part)
        return stacked

    fields = {name: lines(name) for name in _COLUMNS if name != "best"}
    fields |= {e: lines(e, width=1) for e in ("total", "total_variance", "unlisted_covariance")}
    fields |= {name: getattr(parts[0], name) for name in ("values", "skew", "mean_up_to")}
    fields["collisions"] = Collisions(lines("collisions.variance"), lines("collisions.jump"))
    if not any(isinstance(each, PartialEstimate) for each in parts):
        return Estimate(**fields)
    flags = [getattr(each, "is_partial", np.zeros(len(each.raw), np.bool_)) for each in parts]
    own = {f"own_{name}": lines(f"own_{name}", name) for name in ("total", "total_variance")}
    return PartialEstimate(**fields, **own, is_partial=np.array(flags, np.bool_))


def pool_estimates(
    parts: Sequence[Estimate], values: Sequence[str], *, share_hashes: bool
) -> Estimate:
    """Like `add_estimates`, for parts that each have some of these values, in any order.

    The parts must have been through `Estimate.with_total_noise`.
    """
    if all(list(part.values) == list(values) for part in parts):
        return add_estimates(parts, share_hashes=share_hashes)
    position = {value: at for at, value in enumerate(values)}
    has = np.zeros((len(parts), len(values)), np.bool_)
    widened = []
    for part, own in zip(parts, has, strict=True):
        places = [position[value] for value in part.values]
        own[places] = True
        widened.append(_widened(part, values, places))

    def where_held(name: str) -> Any:
        return sum(getattr(part, name) * own for part, own in zip(parts, has, strict=True))

    return PartialEstimate(
        **vars(add_estimates(widened, share_hashes=share_hashes)),
        is_partial=np.asarray(~has.all(axis=0)),
        own_total=where_held("total"),
        own_total_variance=where_held("total_variance"),
    )


def _widened(part: Estimate, values: Sequence[str], places: list[int]) -> Estimate:
    """A copy that adds exactly nothing to the values that it lacks."""

    def spread(column: Floats | float) -> Floats:
        wide = np.zeros((*part.raw.shape[:-1], len(values)))
        wide[..., places] = column
        return wide

    columns: dict[str, Any] = {
        name: spread(column) for name in _COLUMNS if (column := getattr(part, name)) is not None
    }
    collisions = Collisions(spread(part.collisions.variance), spread(part.collisions.jump))
    return replace(part, values=values, collisions=collisions, **columns)


def add_estimates(parts: Sequence[Estimate], *, share_hashes: bool) -> Estimate:
    """The estimate of all the parts' reports together. They must have the same values.

    Release noise is independent from part to part. Fixed hashes repeat their collisions, so with
    `share_hashes` the local errors are taken to add up in full.
    """
    if len(parts) == 1:
        return parts[0]

    def each(name: str) -> list[Any]:
        return [getattr(part, name) for part in parts]

    def summed(name: str) -> Any:
        return sum(each(name))

    def local(variances: Iterable[Any]) -> Any:
        return sum(map(np.sqrt, variances)) ** 2 if share_hashes else sum(variances)

    others = [part.unlisted for part in parts if part.unlisted is not None]
    has_best = all(part.best is not None for part in parts)
    return Estimate(
        values=parts[0].values,
        total=summed("total"),
        raw=summed("raw"),
        local_variance=local(each("local_variance")),
        absent_variance=local(each("absent_variance")),
        release_variance=summed("release_variance"),
        largest_weight=reduce(np.maximum, each("largest_weight")),
        skew=max(each("skew")),
        collisions=Collisions(
            local(part.collisions.variance for part in parts),
            sum(part.collisions.jump for part in parts),
        ),
        complete=all(each("complete")),
        overlapping=parts[0].overlapping,
        best=summed("best") if has_best else None,
        unlisted=(sum(n for n, _ in others), local(v for _, v in others)) if others else None,
        warnings=tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
        mean_up_to=parts[0].mean_up_to,
        total_variance=summed("total_variance"),
        total_covariance=summed("total_covariance"),
        covariance_margin=summed("covariance_margin"),
        selection_margin=summed("selection_margin"),
        unlisted_covariance=summed("unlisted_covariance"),
        sampling_variance=summed("sampling_variance"),
        total_sampling_variance=summed("total_sampling_variance"),
    )
