"""The kinds of question that a product asks, and a first mechanism for each."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

from hushtally.base.checks import check_choice, check_range
from hushtally.base.limits import MAX_LISTED_VALUES
from hushtally.errors import require
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.domains import JOINER, NO_NUMBER
from hushtally.mechanisms.registry import mechanism_class

# Each kind, with the settings that it takes and their defaults.
_KINDS: dict[str, dict[str, Any]] = {
    "yes-no": {},
    "choice": {"values": 10},
    "string": {"values": 100},
    "unknown-string": {"max_length": 16},
    "items": {"values": 40},
    "open-items": {"values": 100, "max_items": 8},
    "number": {"minimum": 10.0, "maximum": 60_000.0},
    "table": {"fields": (3, 2)},
}
UNKNOWN = "unknown"


@dataclass(frozen=True)
class Question:
    """A mechanism that can answer a question, and what a device sends if the app set nothing."""

    mechanism: Mechanism
    default: str | None = None


def question_of(kind: str | None, local_epsilon: float, share: float, **given: Any) -> Question:
    """The question of this kind, with made-up values. A setting of None takes its default.

    Without a kind it is one of two or more values, and says nothing of a missing answer.
    """
    if kind is not None:
        check_choice(kind, "question", tuple(_KINDS))
    defaults: dict[str, Any] = {"values": 2} if kind is None else _KINDS[kind]
    given = {key: value for key, value in given.items() if value is not None}
    for key in given:
        takers = " or ".join(name for name, keys in _KINDS.items() if key in keys)
        require(key in defaults, key, f"is only for --question {takers}; leave it out")
    sizes = defaults | given
    count = sizes.pop("values", 2)
    check_range(count, "values", 2, MAX_LISTED_VALUES)
    listed = tuple(f"value {i + 1}" for i in range(count))

    def made(name: str, **settings: Any) -> Mechanism:
        settings["local_epsilon"] = local_epsilon
        return mechanism_class(name)(**settings)

    match kind:
        case None | "yes-no":
            listed = ("no", "yes") if count == 2 else listed
            return Question(made("randomized_response", values=listed), kind and "no")
        case "choice":
            return Question(made("randomized_response", values=(UNKNOWN, *listed[:-1])), UNKNOWN)
        case "string":
            listed = (UNKNOWN, *listed[:-1])
            return Question(made("local_hashing", candidates=listed, cohorts=128), UNKNOWN)
        case "unknown-string":
            return Question(made("heavy_hitters", threshold=max(share, 1e-4), **sizes), "none")
        case "items":
            return Question(made("sampled_flags", values=listed), "")
        case "open-items":
            return Question(made("set_hashing", candidates=listed, **sizes), "")
        case "number":
            is_wide = 0 < 100 * sizes["minimum"] <= sizes["maximum"]
            scale = "log" if is_wide else "linear"
            return Question(made("histogram", scale=scale, default=NO_NUMBER, **sizes), NO_NUMBER)
        case _:
            names, cells = _table(sizes["fields"])
            return Question(made("randomized_response", values=cells, field_names=names), cells[0])


def _table(sizes: tuple[int, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    require(
        len(sizes) > 1 and min(sizes) > 1 and math.prod(sizes) <= MAX_LISTED_VALUES,
        "fields",
        "must give 2 or more values for each of two or more fields, such as 3x2, and at most "
        f"{MAX_LISTED_VALUES:,} combinations",
    )
    columns = ([UNKNOWN, *(f"value {i}" for i in range(1, size))] for size in sizes)
    names = tuple(f"field_{i + 1}" for i in range(len(sizes)))
    return names, tuple(map(JOINER.join, product(*columns)))
