"""What every mechanism provides. Each lives in mechanisms/, in a file with its name."""

import math
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import ClassVar

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.limits import MAX_LISTED_VALUES
from hushtally.errors import UsageError, require
from hushtally.estimators.estimate import Estimate, Noise, Traits
from hushtally.mechanisms.parts.evidence import Evidence
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins

Parameter = int | float | str | tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Mechanism(ABC):
    """A local randomizer and its estimator. Its fields are its configuration keys."""

    name: ClassVar[str]
    # Fields that clients never see, and so are no part of the fingerprint.
    server_fields: ClassVar[tuple[str, ...]] = ("candidates", "decoder")

    @property
    @abstractmethod
    def epsilon(self) -> float:
        """The local epsilon of one report."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """Which reports validation accepts."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one segment's tally."""

    @property
    @abstractmethod
    def sensitivity(self) -> int:
        """The most that any report within the layout moves the tally, in L1."""

    @abstractmethod
    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        """One report from each client, where client i holds `values[held[i]]`."""

    @abstractmethod
    def tally(self, payloads: Payloads, cells: Ints) -> None:
        """Adds valid reports to the cells, in place."""

    @abstractmethod
    def estimate(self, cells: Floats, noise: Noise) -> Estimate:
        """Unbiased counts from a tally that carries this noise."""

    @abstractmethod
    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """The local and the release variance to expect in the count of a rare value."""

    @property
    def lifetime_epsilon(self) -> float:
        """The bound over any number of reports of one unchanged value, if noise is remembered."""
        return math.inf

    @property
    def listed(self) -> Sequence[str]:
        """The values that every result has a row for. Empty for a mean, or for a search."""
        return getattr(self, "values", ()) or getattr(self, "candidates", ())

    @property
    def mean_up_to(self) -> float | None:
        """The top of the range, if the result is a mean."""
        return None

    def traits(self, repeats: int) -> Traits:
        """For `plan`, where each client sends so many reports. The default refines nothing."""
        return Traits(repetition=repeats if math.isfinite(self.lifetime_epsilon) else 1)

    def total_variance(self, cell_variance: float) -> float:
        """The release noise in the number of reports. By default it collects every cell's."""
        return cell_variance * math.prod(self.shape)

    def evidence(self) -> Evidence | None:
        """How `audit` tells two values apart. Without it, the local epsilon is called untested."""
        return None

    def estimate_part(self, cells: Floats, noise: Noise, values: Sequence[str]) -> Estimate:
        """One segment's counts, of the values that `estimate` gave for the whole."""
        return self.estimate(cells, noise)

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        """Changes that would lessen the release noise, the mildest first."""
        return iter(())

    def check_decodable(self) -> None:
        """A server needs the candidates that a client can do without."""
        require(
            bool(getattr(self, "candidates", True)),
            "candidates",
            "is missing; name a file with one value on each line",
        )

    def parameters(self) -> dict[str, Parameter]:
        """What client and server must agree on."""
        names = (field.name for field in fields(self) if field.name not in self.server_fields)
        return {"mechanism": self.name} | {name: getattr(self, name) for name in names}

    def tally_parameters(self) -> dict[str, Parameter]:
        """What the meaning of a stored tally depends on. The ledger refuses a change."""
        return self.parameters()

    @cached_property
    def fingerprint(self) -> int:
        """The CRC-32 of the parameters, as docs/wire-format.md spells them."""
        lines = []
        for key, parameter in sorted(self.parameters().items()):
            for item in parameter if isinstance(parameter, tuple) else (parameter,):
                text = item if isinstance(item, str) else f"{item:.6f}"
                lines.append(f"{key}={text}\n")
        return zlib.crc32("".join(lines).encode()) or 1


@dataclass(frozen=True, kw_only=True)
class LocallyPrivate(Mechanism):
    """A mechanism whose noise is set by one epsilon."""

    local_epsilon: float

    def __post_init__(self) -> None:
        require(
            1e-6 <= self.local_epsilon <= 100,
            "local_epsilon",
            f"is {self.local_epsilon}; write a number from 0.000001 to 100, such as 2",
        )

    @property
    def epsilon(self) -> float:
        return self.local_epsilon


def check_maximum(maximum: float) -> None:
    require(1e-6 <= maximum <= 1e15, "maximum", f"is {maximum}; write the largest value, above 0")


def check_range(number: float, key: str, lowest: int, highest: int) -> None:
    require(
        lowest <= number <= highest,
        key,
        f"is {number}; write a number from {lowest:,} to {highest:,}",
    )


def check_choice(text: str, key: str, choices: Sequence[str]) -> None:
    require(text in choices, key, f"is {text!r}; choose one of {', '.join(choices)}")


def check_listed(values: Sequence[str], key: str, at_least: int) -> None:
    require(
        at_least <= len(values) <= MAX_LISTED_VALUES,
        key,
        f"lists {len(values):,}; list from {at_least} to {MAX_LISTED_VALUES:,} values",
    )
    seen: set[str] = set()
    for value in values:
        require(value not in seen, key, f"lists {value!r} twice; remove one")
        require("\n" not in value, key, f"lists {value!r}; remove the line break")
        seen.add(value)


def positions_in(listed: Sequence[str], values: Sequence[str]) -> Ints:
    """Where each value stands in a closed list."""
    position = {value: index for index, value in enumerate(listed)}
    try:
        return np.array([position[value] for value in values], np.int64)
    except KeyError as error:
        known = ", ".join(map(repr, listed[:5])) + (", ..." if len(listed) > 5 else "")
        raise UsageError(f"{error} is not among the metric's values ({known})") from None


def numbers_in(values: Sequence[str], maximum: float) -> Floats:
    """Values outside the range count as its ends, since not reporting them would show."""
    try:
        numbers = np.array([float(value) for value in values], np.float64)
    except ValueError as error:
        raise UsageError(f"the metric takes numbers: {error}") from None
    if np.isnan(numbers).any():
        raise UsageError("the metric takes numbers, and NaN is none")
    return numbers.clip(0, maximum)


def halvings(size: int, smallest: int) -> Iterator[int]:
    while (size := size // 2) >= smallest:
        yield size
