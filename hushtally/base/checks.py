"""Checks of one setting. Each raises a ConfigError that names the key and says what to write."""

from collections.abc import Sequence

from hushtally.base.limits import MAX_LISTED_VALUES
from hushtally.errors import require


def check_range(number: float, key: str, lowest: int, highest: int) -> None:
    """Requires a number from `lowest` to `highest`, both included."""
    require(
        lowest <= number <= highest,
        key,
        f"is {number}; write a number from {lowest:,} to {highest:,}",
    )


def check_maximum(maximum: float) -> None:
    """Requires a usable top for a range of numbers that starts at zero."""
    require(
        1e-6 <= maximum <= 1e15,
        "maximum",
        f"is {maximum}; write the largest value to report, from 0.000001 to 1e15",
    )


def check_choice(text: str, key: str, choices: Sequence[str]) -> None:
    """Requires one of the choices."""
    require(text in choices, key, f"is {text!r}; choose one of {', '.join(choices)}")


def check_listed(values: Sequence[str], key: str, at_least: int) -> None:
    """Requires a list of distinct values, each on one line, that is neither too short nor long."""
    require(
        at_least <= len(values) <= MAX_LISTED_VALUES,
        key,
        f"has a length of {len(values):,}; list from {at_least} to {MAX_LISTED_VALUES:,} values",
    )
    seen: set[str] = set()
    for value in values:
        require(value not in seen, key, f"lists {value!r} twice; remove one")
        require("\n" not in value, key, f"lists {value!r}, which has a line break; remove it")
        seen.add(value)
