"""Microsoft's 1BitMean, with alpha-point rounding, memoization and output flipping."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.errors import require
from hushtally.estimators.estimate import Estimate, Noise, Traits
from hushtally.mechanisms.interface import LocallyPrivate, check_maximum, check_range, numbers_in
from hushtally.mechanisms.parts.evidence import Evidence, clues_from, truth_rate
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins


@dataclass(frozen=True, kw_only=True)
class OneBitMean(LocallyPrivate):
    name = "one_bit_mean"

    maximum: float
    steps: int = 1  # equal parts of the range; a client remembers a bit for each of their ends
    gamma: float = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_maximum(self.maximum)
        check_range(self.steps, "steps", 1, 1_000_000)
        require(0 <= self.gamma < 0.4999, "gamma", f"is {self.gamma}; write 0 or more, below 0.5")

    @property
    def _lowest_rate(self) -> float:
        """Of sending 1, which is that of a client at zero."""
        return (1 - 2 * self.gamma) / (math.exp(self.local_epsilon) + 1) + self.gamma

    @property
    def epsilon(self) -> float:
        return math.log(1 / self._lowest_rate - 1)

    @property
    def lifetime_epsilon(self) -> float:
        return self.local_epsilon

    @property
    def layout(self) -> Layout:
        return Layout(bits=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return (2,)

    @property
    def sensitivity(self) -> int:
        return 1

    @property
    def mean_up_to(self) -> float:
        return self.maximum

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        fraction = numbers_in(values, self.maximum)[held] / self.maximum
        alpha = coins.remembered("alpha", [""] * len(held), 1)[:, 0]
        point = np.floor(fraction * self.steps + alpha).clip(0, self.steps).astype(np.int64)
        rounding, lying = coins.remembered("bit", point.tolist(), 2).T
        # Testing the small probability makes any rounding err towards more noise.
        lies = lying < 1 / (math.exp(self.local_epsilon) + 1)
        remembered = (rounding < point / self.steps) ^ lies
        sent = remembered ^ (coins.fresh(len(held)) < self.gamma)
        return Payloads.of(len(held), bits=sent[:, None])

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        cells += np.bincount(payloads.bits[:, 0], minlength=2)

    def estimate(self, cells: Floats, noise: Noise) -> Estimate:
        """The one count is the sum of the values, in units of the maximum."""
        total, lowest = float(cells.sum()), self._lowest_rate
        gap, reports = 1 - 2 * lowest, max(total, 0)
        rate = min(max(cells[1] / max(total, 1), lowest), 1 - lowest)
        # Clients with unequal values vary less than this, so it is an upper bound.
        sent = rate * (1 - rate)
        remembered = sent - self.gamma * (1 - self.gamma)
        local = reports * (sent + (noise.repeats - 1) * remembered) / gap**2
        return Estimate(
            values=("sum",),
            total=total,
            raw=np.array([(cells[1] - total * lowest) / gap]),
            local_variance=local,
            absent_variance=local,
            # A mean is divided by the noisy total, which cancels part of the noise.
            release_variance=noise.variance * (rate**2 + (1 - rate) ** 2) / gap**2,
            largest_weight=max(rate, 1 - rate) / gap,
            mean_up_to=self.maximum,
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """For a mean in the middle of the range."""
        gap = 1 - 2 * self._lowest_rate
        return reports / 4 / gap**2, cell_variance / 2 / gap**2

    def traits(self, repeats: int) -> Traits:
        remembered = 1 - 4 * self.gamma * (1 - self.gamma)
        return Traits(repetition=1 + (repeats - 1) * remembered)

    def evidence(self) -> Evidence:
        return Evidence(
            ("0", str(self.maximum)),
            lambda sent, value: clues_from(sent.bits[:, 0] == (value != "0")),
            truth_rate(self.epsilon),
        )
