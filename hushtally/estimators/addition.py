"""Adds up the estimates of tallies that cannot be added cell by cell."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from hushtally.estimators.collisions import Collisions
from hushtally.estimators.estimate import Estimate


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
        unlisted_covariance=summed("unlisted_covariance"),
    )
