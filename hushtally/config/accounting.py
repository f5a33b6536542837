"""What a budget counts in: epsilon or, if it has a delta, the rho of zero-concentrated privacy.

Amounts are whole numbers, so they add up exactly. The conversion between rho and (epsilon, delta)
is that of Canonne, Kamath and Steinke, which OpenDP also uses. It is valid at every Renyi order,
so floating point only picks the order, and decimal arithmetic then gives the bound.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal, localcontext
from fractions import Fraction
from functools import lru_cache

from hushtally.config.epsilon import from_units, to_units

UNITS_PER_RHO = 10**18
_PRECISE = Context(prec=50)
# A limit is cut to so many digits, which is far more than the error of the arithmetic above.
_CUT = Context(prec=11, rounding=ROUND_FLOOR)


@dataclass(frozen=True)
class Accounting:
    """Converts between epsilons and a budget's units. Every rounding is against the spender."""

    delta: Decimal | None = None

    def limit(self, epsilon: Decimal) -> int:
        """The most that may be spent within this epsilon."""
        return to_units(epsilon) if self.delta is None else rho_of(epsilon, self.delta)

    def cost(self, epsilon: Decimal, rho: int | None) -> int:
        """What a release costs: a Gaussian one has a rho, and a Laplace one has none."""
        if self.delta is None:
            if rho is not None:
                raise ValueError("a Gaussian release has no pure epsilon")
            return to_units(epsilon)
        return -(-(to_units(epsilon) ** 2) // 2) if rho is None else rho

    def spent(self, units: int) -> Decimal:
        """The epsilon that this much spending reveals."""
        if self.delta is None:
            return from_units(units)
        return from_units(math.ceil(_epsilon_of(units, self.delta).scaleb(9, _PRECISE)))

    def left(self, units: int) -> Decimal:
        """The largest epsilon that this much can still pay for."""
        epsilon = self.spent(units)
        return epsilon if self.limit(epsilon) <= units else epsilon - from_units(1)


@lru_cache(maxsize=1024)
def rho_of(epsilon: Decimal, delta: Decimal) -> int:
    """The largest rho, in whole units, that is within (epsilon, delta)."""
    if not epsilon:
        return 0
    log_inverse = -math.log(delta)
    # At the best order a = 1 + x, rho is (ln(1/delta) - ln a) / x^2.
    order = _best_order(
        lambda x: (
            (log_inverse - math.log1p(x)) * (1 + 2 * x) / x**2 - math.log1p(1 / x) - float(epsilon)
        )
    )
    with localcontext(_PRECISE):
        rho = (epsilon - _overhead(order, delta)) / order
        return max(math.floor(_CUT.plus(rho) * UNITS_PER_RHO), 0)


def sigma_of(squared_sensitivity: int, rho: int) -> float:
    """The least Gaussian noise, up to a rounding, whose cost does not exceed rho."""
    exact = Fraction(squared_sensitivity * UNITS_PER_RHO, 2 * rho)
    sigma = math.sqrt(exact)
    while Fraction(sigma) ** 2 < exact:
        sigma = math.nextafter(sigma, math.inf)
    return sigma


@lru_cache(maxsize=1024)
def _epsilon_of(units: int, delta: Decimal) -> Decimal:
    if not units:
        return Decimal(0)
    log_inverse, rho = -math.log(delta), units / UNITS_PER_RHO
    order = _best_order(lambda x: log_inverse - math.log1p(x) - rho * x**2)
    with localcontext(_PRECISE):
        return max(order * units / UNITS_PER_RHO + _overhead(order, delta), Decimal(0))


def _overhead(order: Decimal, delta: Decimal) -> Decimal:
    """Epsilon is the order times rho, plus this."""
    return (1 - 1 / order).ln() - (delta * order).ln() / (order - 1)


def _best_order(excess: Callable[[float], float]) -> Decimal:
    """1 + x, for the x at which `excess` turns negative. Few digits, so that machines agree."""
    low, high = -30.0, 40.0
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if excess(math.exp(middle)) > 0 else (low, middle)
    return _PRECISE.add(1, Decimal(f"{math.exp(low):.6e}"))
