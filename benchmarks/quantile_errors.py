"""Measures the error of quantiles, and how often their intervals hold the truth.

python -m benchmarks.quantile_errors [TRIALS]
"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy import special

from hushtally.base.arrays import Floats, Ints
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.parts.subsets import Subsets
from hushtally.mechanisms.subset_selection import SubsetSelection
from hushtally.text.render import table

QUANTILES = (0.5, 0.95)
SETTINGS = ((20_000, 2), (200_000, 2), (100_000, 4))
SHARED_VALUES = {250: 0.1, 400: 0.2, 1000: 0.1}


def population(clients: int, has_ties: bool) -> Floats:
    """A log-normal with median 400 and sigma 0.7, less any clients that share exact values."""
    tied = [value for value, share in SHARED_VALUES.items() for _ in range(int(share * clients))]
    tied = tied if has_ties else []
    rest = clients - len(tied)
    return np.append(400 * np.exp(0.7 * special.ndtri((np.arange(rest) + 0.5) / rest)), tied)


def subset_cells(level: Subsets, held: Ints, generator: np.random.Generator) -> Floats:
    """A normal draw with the mean and covariance of the level's tally."""
    names = tuple(map(str, range(level.choices)))
    estimator = estimator_for(SubsetSelection(values=names, local_epsilon=level.epsilon))
    errors, reports = estimator.covariances(TallyNoise()), held.sum()
    pairs = np.add.outer(held, held)
    covariance = (reports - pairs) * errors.neither_held + pairs * errors.one_held
    np.fill_diagonal(covariance, (reports - held) * errors.absent + held * errors.held)
    drawn = generator.multivariate_normal(held, covariance, method="eigh", check_valid="ignore")
    cells: Floats = drawn * (level.truth - level.other) + reports * level.other
    return cells


def drawn_tally(
    mechanism: Histogram | DBitFlip, held: Ints, generator: np.random.Generator
) -> Floats:
    """A tally of clients with these counts in the buckets, without making their reports."""
    if isinstance(mechanism, Histogram):
        fine = generator.binomial(held, 0.5)
        coarse = np.add.reduceat(held - fine, np.arange(0, len(held), mechanism.group_size))
        levels = zip(mechanism.levels, (fine, coarse), strict=True)
        return np.concatenate([subset_cells(*each, generator) for each in levels])
    flipped, clients = 1 / (mechanism.odds + 1), held.sum()  # each client samples every bucket
    ones = generator.binomial(held, 1 - flipped) + generator.binomial(clients - held, flipped)
    return np.column_stack([clients - ones, ones]).astype(np.float64)


def measure(mechanism: Histogram | DBitFlip, numbers: Floats, trials: int) -> Iterator[str]:
    """The relative errors and then the coverages, under Laplace noise at release epsilon 1."""
    estimator, generator = estimator_for(mechanism), np.random.default_rng(0)
    noise = TallyNoise(2 * mechanism.sensitivity**2, 2 * mechanism.sensitivity**2)
    edges = estimator.running_sums(np.zeros(mechanism.shape), noise).edges
    held = np.histogram(numbers.clip(edges[0], edges[-1]), edges)[0]
    found = []
    for _ in range(trials):
        cells = drawn_tally(mechanism, held, generator)
        cells += generator.laplace(0, mechanism.sensitivity, cells.shape)
        sums = estimator.running_sums(cells, noise)
        found.append([(sums.estimate(each), *sums.interval(each)) for each in QUANTILES])
    estimate, low, high = np.moveaxis(np.array(found), 2, 0)
    truth = np.quantile(numbers, QUANTILES, method="inverted_cdf")
    for figures in (
        np.sqrt(((estimate / truth - 1) ** 2).mean(axis=0)),
        ((low <= truth) & (truth <= high)).mean(axis=0),
        np.median((high - low) / truth, axis=0),
    ):
        yield ", ".join(f"{each:.1%}" for each in figures)


def main(trials: int = 500) -> None:
    rows = []
    for has_ties in (False, True):
        for clients, epsilon in SETTINGS:
            numbers = population(clients, has_ties)
            for mechanism in (
                Histogram(local_epsilon=epsilon, minimum=10, maximum=60_000, scale="log"),
                DBitFlip(local_epsilon=epsilon, buckets=32, d=32, maximum=3000),
            ):
                setting = mechanism.name, "yes" if has_ties else "no", f"{clients:,}", epsilon
                rows.append([*setting, *measure(mechanism, numbers, trials)])
    header = "mechanism", "ties", "clients", "epsilon", "error: p50, p95", "coverage", "width"
    print(table(header, rows))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
