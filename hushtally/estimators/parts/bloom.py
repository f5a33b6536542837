"""Decodes sums of randomized Bloom filters against a list of candidates."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from hushtally.base.arrays import Floats, Ints
from hushtally.estimators.collisions import Collisions
from hushtally.estimators.estimate import Estimate, Fit, TallyNoise
from hushtally.estimators.parts.bit_counts import BitCounts
from hushtally.estimators.parts.empirical_bayes import empirical_bayes
from hushtally.estimators.parts.equations import Equations
from hushtally.estimators.parts.least_squares import dispersion_of, least_squares

_NAMES_SHOWN = 10


def fit_candidates(
    candidates: Sequence[str],
    set_bits: Ints,
    bit_counts: BitCounts,
    cells: Floats,
    noise: TallyNoise,
    decoder: str,
) -> Estimate:
    """Estimates each candidate's count, and warns if the candidates do not explain the tally.

    `set_bits[v, j]` lists the bits that candidate v sets in cohort j, with -1 for none.
    """
    total = float(cells[:, -1].sum())
    cohort_shares = _cohort_shares(cells[:, -1], noise)
    # Candidates with the same bits in every cohort that has reports are fitted as one.
    patterns = _without_repeats(set_bits)
    visible = patterns[:, cohort_shares > 0].reshape(len(patterns), -1)
    _, first, group, sizes = np.unique(
        visible, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    equations = _equations(patterns[first], cohort_shares, bit_counts, cells, noise)
    if decoder == "least_squares":
        solution, fit = least_squares(equations)
        best = solution.raw
    else:
        solution, fit, best = empirical_bayes(equations)

    share, raw, local = 1 / sizes[group], solution.raw[group], solution.local_variance[group]
    # Any one of such a group may hold all of its count, or none.
    ambiguity = np.where(share < 1, (raw * (1 - share)) ** 2, 0)
    unlisted = float(solution.raw[-1]), float(solution.variance[-1])
    misfit = list(_misfit_warnings(total, unlisted, fit))
    _, cohorts, hashes = set_bits.shape
    collided = solution.variance[group] * (1 - 1 / dispersion_of(fit)) if fit else 0.0
    return Estimate(
        values=candidates,
        total=total,
        raw=raw * share,
        local_variance=local + ambiguity,
        # Collisions with a few large unlisted values have heavier tails than noise has.
        absent_variance=(local + 100 * ambiguity)
        * (2 if _is_mostly_unlisted(total, unlisted) else 1),
        release_variance=solution.release_variance[group],
        largest_weight=solution.largest_weight[group],
        collisions=Collisions.measured(collided, cohorts * hashes, hashes / (cells.shape[1] - 1)),
        best=best[group] * share,
        unlisted=unlisted,
        total_covariance=solution.total_covariance[group] * share,
        unlisted_covariance=float(solution.total_covariance[-1]),
        fit=fit,
        warnings=(*misfit, *_indistinguishable_warnings(candidates, group, sizes)),
    )


def _without_repeats(set_bits: Ints) -> Ints:
    """Marks repeated bits with -1, since two hashes that coincide set only one bit."""
    ordered = np.sort(set_bits, axis=2)
    ordered[:, :, 1:][ordered[:, :, 1:] == ordered[:, :, :-1]] = -1
    return np.sort(ordered, axis=2)


def _is_mostly_unlisted(total: float, unlisted: tuple[float, float]) -> bool:
    return total > 0 and unlisted[0] - 2 * math.sqrt(unlisted[1]) > total / 2


def _misfit_warnings(total: float, unlisted: tuple[float, float], fit: Fit | None) -> Iterator[str]:
    signs = []
    if _is_mostly_unlisted(total, unlisted):
        signs.append(f"about {min(unlisted[0] / total, 1):.0%} of the reports hold unlisted values")
    # Laplace noise makes the ratio vary more than a chi-square's, hence the wide margin.
    if fit and fit.ratio > max(1.5, 1 + 10 / math.sqrt(fit.degrees_of_freedom)):
        signs.append(f"the misfit is {fit.ratio:.1f} times what noise alone would cause")
    if signs:
        yield (
            f"the candidates do not explain the data: {', and '.join(signs)}. Add the missing "
            "values to the list, and check that the clients use these parameters and this hash"
        )


def _indistinguishable_warnings(
    candidates: Sequence[str], group: Ints, sizes: Ints
) -> Iterator[str]:
    alike = np.flatnonzero(sizes > 1)
    for each in alike[:_NAMES_SHOWN]:
        names = [repr(candidates[member]) for member in np.flatnonzero(group == each).tolist()]
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        yield (
            f"{', '.join(names[:_NAMES_SHOWN])}{more} set the same bits and cannot be told apart, "
            "so their count is split equally between them"
        )
    if len(alike) > _NAMES_SHOWN:
        yield f"{len(alike) - _NAMES_SHOWN} more groups of candidates cannot be told apart"


def _equations(
    set_bits: Ints, cohort_shares: Floats, bit_counts: BitCounts, cells: Floats, noise: TallyNoise
) -> Equations:
    """One equation for each bit of each cohort."""
    candidates, cohorts, hashes = set_bits.shape
    bits, counts = cells.shape[1] - 1, cells[:, -1]
    total = max(float(counts.sum()), 0)
    sizes = (total * cohort_shares)[:, None]
    ones = bit_counts.sign_weight * cells[:, :-1] + bit_counts.count_weight * counts[:, None]
    shares_set = (ones / np.maximum(sizes, 1)).clip(0, 1)

    column, cohort, _ = where = np.nonzero(set_bits >= 0)
    entries = (cohort_shares[cohort], (set_bits[where] + bits * cohort, column))
    blooms = sparse.csc_array(entries, (cohorts * bits, candidates))
    density = 1 - (1 - 1 / bits) ** hashes
    unlisted = density * np.repeat(cohort_shares, bits)[:, None]
    return Equations(
        design=sparse.csc_array(sparse.hstack([blooms, unlisted])),
        observed=(ones * (cohort_shares > 0)[:, None]).ravel(),
        block_variance=sizes[:, 0] * bit_counts.rates.variance(density, noise.repeats),
        local_variance=(sizes * bit_counts.rates.variance(shares_set, noise.repeats)).ravel(),
        own_weight=bit_counts.sign_weight,
        shared_weight=bit_counts.count_weight,
        cell_variance=noise.variance,
        total=total,
    )


def _cohort_shares(counts: Floats, noise: TallyNoise) -> Floats:
    """The observed shares, unless noise in them would bias the fit and equal ones explain them."""
    mean = float(counts.mean())
    precise = noise.variance < (mean / 50) ** 2
    uneven = counts.var() > 16 * (noise.variance + abs(mean))
    if mean > 0 and (precise or uneven):
        observed: Floats = counts.clip(0) / counts.clip(0).sum()
        return observed
    return np.full(len(counts), 1 / len(counts))
