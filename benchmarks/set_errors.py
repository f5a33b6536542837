"""The errors of the two mechanisms for sets."""

import math
from collections import Counter

import numpy as np

from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.sampled_flags import SampledFlags
from hushtally.mechanisms.set_hashing import SetHashing

CLIENTS, DISTINCT_SETS = 100_000, 5000


def measure(
    mechanism: Mechanism, size: int, trials: int, *, noisy: bool
) -> tuple[float, float, float]:
    """The root mean square error, the same by the flags' formula, and the intervals' coverage.

    Each client holds `size` of the listed items, whose weights fall as 1/rank. The release noise
    is that of epsilon 1.
    """
    generator, estimator = np.random.default_rng(0), estimator_for(mechanism)
    items = np.array(estimator.listed)
    ranked = np.argsort(
        generator.exponential(1 + np.arange(len(items)), (DISTINCT_SETS, len(items)))
    )
    sets, held = items[ranked[:, :size]].tolist(), np.arange(CLIENTS) % DISTINCT_SETS
    holders = Counter(item for each in sets for item in each)
    shares = np.array([holders[item] for item in items]) / DISTINCT_SETS
    values, decay = ["|".join(each) for each in sets], math.exp(-1 / mechanism.sensitivity)
    variance = 2 * decay / (1 - decay) ** 2 * noisy
    errors, covered = [], []
    for _ in range(trials):
        cells = np.zeros(mechanism.shape, np.int64)
        mechanism.tally(mechanism.encode(values, held, SimulatedCoins(generator)), cells)
        draws = generator.geometric(1 - decay, (2, *cells.shape)) * noisy
        released = (cells + draws[0] - draws[1]).astype(np.float64)
        estimate = estimator.estimate(released, TallyNoise(variance, variance))
        errors.append(estimate.raw - shares * CLIENTS)
        covered.append(abs(errors[-1]) <= 1.96 * estimate.std_error)
    odds, listed = math.exp(mechanism.epsilon), len(items)
    formula = CLIENTS * (listed * odds / (odds - 1) ** 2 + (listed - 1) * shares * (1 - shares))
    return math.sqrt(np.mean(np.square(errors))), math.sqrt(formula.mean()), float(np.mean(covered))


def main() -> None:
    items = tuple(f"item{rank}" for rank in range(256))
    for label, mechanism, trials in (
        ("sampled_flags, 40 items, 2", SampledFlags(values=items[:40], local_epsilon=2), 50),
        (
            "set_hashing, 40 items, 2",
            SetHashing(candidates=items[:40], max_items=8, local_epsilon=2),
            20,
        ),
        ("sampled_flags, 256 items, 4", SampledFlags(values=items, local_epsilon=4), 10),
        (
            "set_hashing, 256 items, 4",
            SetHashing(candidates=items, max_items=8, local_epsilon=4),
            10,
        ),
    ):
        before, formula, _ = measure(mechanism, 8, trials, noisy=False)
        after, _, coverage = measure(mechanism, 8, trials, noisy=True)
        expected = f", formula {formula:.0f}" * isinstance(mechanism, SampledFlags)
        print(f"{label}: {before:.0f}{expected}, released {after:.0f}, covered {coverage:.1%}")


if __name__ == "__main__":
    main()
