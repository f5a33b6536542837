"""Estimates of sums of a closed list's counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from hushtally.base.arrays import Floats, Ints
from hushtally.estimators.collisions import Collisions
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import Estimate


def member_matrix(members: Sequence[Ints], values: int) -> sparse.csr_array:
    """A row for each sum, with a 1 at the position of each of its values."""
    starts, columns = np.cumsum([0, *map(len, members)]), np.concatenate([[], *members])
    entries = np.ones(len(columns)), columns.astype(np.int64), starts
    return sparse.csr_array(entries, (len(members), values))


def sum_values(
    estimate: Estimate, covariances: Covariances, names: Sequence[str], members: sparse.csr_array
) -> Estimate:
    """The estimate of one sum for each name, which is a row of a `member_matrix`.

    `estimate` must have been through `Estimate.with_total_noise`.
    """
    size, reports = np.diff(members.indptr), np.maximum(estimate.total, 0)

    def summed(column: Any) -> Floats:
        return np.asarray(members @ (np.zeros_like(estimate.raw) + column).T).T

    raw = summed(estimate.raw)
    release = covariances.release_of_sum(size)
    # The weight only shapes the tails. It grows about as the noise does, and at most as the size.
    growth = np.sqrt(release / max(covariances.release_variance, 1e-300))
    return replace(
        estimate,
        values=names,
        raw=raw,
        best=None,
        collisions=Collisions(),
        local_variance=covariances.local_of_sum(size, raw.clip(0, reports), reports),
        absent_variance=covariances.local_of_sum(size, np.zeros_like(raw), reports),
        release_variance=release,
        largest_weight=np.max(estimate.largest_weight) * np.minimum(size, np.sqrt(2) * growth),
        total_covariance=summed(estimate.total_covariance),
        covariance_margin=summed(estimate.covariance_margin),
        selection_margin=summed(estimate.selection_margin),
        sampling_variance=0,  # sums are weighted afterwards
        total_sampling_variance=0,
    )
