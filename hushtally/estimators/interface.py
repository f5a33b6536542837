"""What every estimator provides. `estimator_for` in registry.py finds a mechanism's estimator."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from hushtally.base.arrays import Floats
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.covariances import Covariances
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.quantiles import RunningSums
from hushtally.mechanisms.interface import Mechanism

AnyMechanism = TypeVar("AnyMechanism", bound=Mechanism)


class Estimator(ABC, Generic[AnyMechanism]):
    """Turns one mechanism's noisy tallies into estimates, and predicts their errors.

    An estimator sees only the configuration and the cells that it is given, so it cannot weaken
    the privacy of a release. It draws no random numbers: one tally always gives one estimate.
    Only `estimate` and `variances` are required.
    """

    def __init__(self, mechanism: AnyMechanism) -> None:
        self.mechanism = mechanism

    @abstractmethod
    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        """Unbiased counts and their variances, from a tally that carries this noise."""

    @abstractmethod
    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """The local and the release variance to expect in the count of a rare value."""

    def estimate_part(self, cells: Floats, noise: TallyNoise, values: Sequence[str]) -> Estimate:
        """One segment's counts of the values that `estimate` gave for all segments together."""
        return self.estimate(cells, noise)

    @property
    def listed(self) -> Sequence[str]:
        """The values that every result has a row for. Empty for a mean, or for a search."""
        return getattr(self.mechanism, "values", ()) or getattr(self.mechanism, "candidates", ())

    @property
    def mean_up_to(self) -> float | None:
        """The top of the range if the result is a mean, and None if it is counts."""
        return None

    @property
    def is_ordered(self) -> bool:
        """Whether the listed values are the buckets of a number, from the lowest."""
        return False

    @property
    def decodes_quickly(self) -> bool:
        """Whether counts are read straight off the cells, with no fit to candidates or search."""
        is_fitted = getattr(self.mechanism, "candidates", ())
        return not is_fitted and bool(self.listed or self.mean_up_to)

    def running_sums(self, cells: Floats, noise: TallyNoise) -> RunningSums:
        """What quantiles are read from. An estimator must define this if it `is_ordered`."""
        raise NotImplementedError

    def decoding_cost(self) -> DecodingCost:
        """The most that `estimate` takes. By default it makes a few passes over the cells."""
        cells, listed = math.prod(self.mechanism.shape), self.listed
        return DecodingCost(
            # The prior on counts, a table for each value, is learned once the cells are read.
            memory=max(24 * cells + 300 * len(listed), 1000 * len(listed)),
            seconds=5e-8 * cells,
            rows=max(len(listed), 1),
            value_bytes=len("".join(listed).encode()),
            cure="list fewer `values`",
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        """Each sign that honest clients cannot have sent this tally, which gave this estimate.

        Build the tests from plausibility.py, which keeps false alarms below one in a million.
        """
        return iter(())

    def error_profile(self, repeats: int) -> ErrorProfile:
        """Refines the forecast of `plan`, for clients that each send `repeats` reports.

        By default every value has the error of a rare one, and values do not collide.
        """
        return ErrorProfile(
            repetition=repeats if math.isfinite(self.mechanism.lifetime_epsilon) else 1
        )

    def covariances(self, noise: TallyNoise) -> Covariances:
        """How the counts' errors go together. A mechanism that takes `values` must define it."""
        raise NotImplementedError(f"{self.mechanism.name} cannot estimate a sum of values")

    def total_variance(self, cell_variance: float) -> float:
        """The release variance of the number of reports, by default the sum of all cells."""
        return cell_variance * math.prod(self.mechanism.shape)

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        """Changes to the configuration that would lessen the release noise, the mildest first."""
        return iter(())


def halvings(size: int, smallest: int) -> Iterator[int]:
    """Half of `size`, a quarter of it and so on, down to `smallest`."""
    while (size := size // 2) >= smallest:
        yield size
