"""The relay that a manifest pins, and whether its cover keeps the manifest's budget."""

from __future__ import annotations

import math
import re

from .address import Address

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_UNCOMPRESSED_POINT = r"B[A-P][A-Za-z0-9+/]{85}="  # in base64


class Relay:
    """Its `route` is the URL and the key. Consent and queued posts belong to one route."""

    def __init__(self, entry: dict[str, Any]) -> None:
        self.url: str = entry["url"]
        self.public_key: str = entry["public_key"]
        self.route = self.url, self.public_key
        self.budget: dict[str, Any] = dict(entry["budget"])
        self.epsilon, self.delta, self.per = (self.budget[k] for k in ("epsilon", "delta", "per"))
        if len(entry) > 3 or len(self.budget) > 3:
            raise ValueError("its relay needs a later hushtally-client")
        self.authority = Address(self.url, is_relay=True).authority
        if not re.fullmatch(_UNCOMPRESSED_POINT, self.public_key):
            raise ValueError("its relay's public_key is damaged")
        are_positive = all(map(is_positive, self.budget.values()))
        if not (are_positive and self.epsilon <= 1e6 and self.delta < 1 and type(self.per) is int):
            raise ValueError("its relay's budget is damaged")

    def check_cover(self, rho: float) -> None:
        """The ledger can withhold a release but not a delivery, so the device keeps this bound."""
        if not (epsilon := _epsilon_of(rho, self.delta)) <= self.epsilon * (1 + 1e-6):
            raise ValueError(f"its cover gives an epsilon of {epsilon:g}, which is over its budget")

    @property
    def changed_epsilon(self) -> float:
        """For one value in place of another: twice the most rho that the budget allows."""
        low, high = 0.0, self.epsilon + 40  # no delta below 1 allows more
        for _ in range(64):
            rho = (low + high) / 2
            if _epsilon_of(rho, self.delta) <= self.epsilon:
                low = rho
            else:
                high = rho
        return _epsilon_of(2 * high, self.delta)


def is_positive(number: Any) -> bool:
    return type(number) in (int, float) and 0 < number < math.inf


def _epsilon_of(rho: float, delta: float) -> float:
    """Every order gives a true bound. The best is where the bound's slope changes its sign."""
    low, high = 1.0, 1 / delta
    for _ in range(64):
        order = math.sqrt(low) * math.sqrt(high)
        if rho * (order - 1) * (order - 1) + math.log(delta * order) > 0:
            high = order
        else:
            low = order
    return high * rho + math.log(1 - 1 / high) - math.log(delta * high) / (high - 1)
