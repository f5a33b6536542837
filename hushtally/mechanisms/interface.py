"""What every mechanism provides: what a device sends, and how the server sums it."""

import math
import sys
import zlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

from hushtally.base.arrays import Ints
from hushtally.errors import require
from hushtally.mechanisms.parts.domains import (
    JOINER,
    AnyText,
    Choice,
    Domain,
    ItemSet,
    Range,
    Table,
)
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins
from hushtally.mechanisms.parts.tally_kinds import PLAIN, TallyGoal, TallyKind

Parameter = int | float | str | tuple[str, ...] | tuple[float, ...]
DERIVED_FIELDS = ("chosen_tally", "field_names")
# The keys that every mechanism has. At these defaults they are in no fingerprint and no ledger.
REPORTING_DEFAULTS: dict[str, Parameter] = {"lasting": False, "one_in": 1, "relay": ""}
_MOST_COUNTED_ITEMS = 30


@dataclass(frozen=True, kw_only=True)
class Mechanism(ABC):
    """A local randomizer and its tally. Its fields are its configuration keys.

    Both privacy guarantees rest on this class: `encode` must satisfy `epsilon`, and no report
    within `layout` may move the tally by more than `sensitivity`. Everything after the release
    noise belongs to the mechanism's Estimator.
    """

    name: ClassVar[str]
    # Fields that clients never see, and so are no part of the fingerprint.
    server_fields: ClassVar[tuple[str, ...]] = ("candidates", "decoder")
    remembers_noise: ClassVar[bool] = False  # in a way of its own, which `lasting` leaves alone
    can_be_relayed: ClassVar[bool] = False  # a report is then `envelopes` different cells

    chosen_tally: TallyKind | None = None  # no key of its own: the metric's `tally` decides it
    field_names: tuple[str, ...] = ()  # if `values` are the combinations of the key `fields`
    lasting: bool = False  # a setting: the device keeps its value, and remembers its noise
    one_in: int = 1  # a device answers in one window of every so many
    relay: str = ""  # the name of the relay that its reports go through, if any

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Beam unpickles a copy for each step of a job. They share the strings of a long list."""
        vars(self).update(state)
        if "candidates" in state:
            vars(self)["candidates"] = tuple(map(sys.intern, map(str, state["candidates"])))

    @property
    @abstractmethod
    def epsilon(self) -> float:
        """The local epsilon of one report."""

    @property
    @abstractmethod
    def layout(self) -> Layout:
        """The reports that validation accepts."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of one segment's tally."""

    @property
    @abstractmethod
    def sensitivity(self) -> int:
        """The most that any report within the layout moves the tally, in L1."""

    @property
    def squared_sensitivity(self) -> int:
        """The square of the same in L2. The default is safe, but too large for most tallies."""
        return self.sensitivity**2

    @property
    def envelopes(self) -> int:
        """How many envelopes one report is, if it is relayed."""
        return 1

    @abstractmethod
    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        """One report from each client, where client i holds `values[held[i]]`."""

    @abstractmethod
    def tally(self, payloads: Payloads, cells: Ints) -> None:
        """Adds valid reports to the cells, in place."""

    @property
    def reports_per_tally(self) -> int:
        """How many reports are worth holding back for one call of `tally`, if calls are costly."""
        return 1

    @cached_property
    def domain(self) -> Domain:
        """The values that `encode` takes. By default they are the `values`, or else any text."""
        values = getattr(self, "values", ())
        if not self.field_names:
            return Choice(values) if values else AnyText()
        columns = zip(*(value.split(JOINER) for value in values), strict=True)
        choices = (Choice(tuple(dict.fromkeys(column))) for column in columns)
        return Table(dict(zip(self.field_names, choices, strict=True)))

    @property
    def takes_sets(self) -> bool:
        """Whether a report holds any number of items, so that their shares do not add up to 1."""
        return isinstance(self.domain, ItemSet)

    @property
    def answer(self) -> str:
        """What the results are. Only generations with the same kind of answer can be added up."""
        if isinstance(self.domain, Range):
            return "a number's distribution"
        return "sets of items" if self.takes_sets else "single values"

    @property
    def lifetime_epsilon(self) -> float:
        """The bound over any number of reports of one unchanged value, if noise is remembered."""
        return self.epsilon if self.lasting else math.inf

    @property
    def repeats_whole_reports(self) -> bool:
        """Whether `lasting` fixes every coin, so that one value always gives the same report."""
        return self.lasting and not self.remembers_noise

    @property
    def possible_values(self) -> int | None:
        """How often a lasting metric can spend `epsilon`, which is once for each value.

        None if there is no such bound, or only a huge one.
        """
        values = len(getattr(self, "values", ()))
        if self.takes_sets:
            return 1 << values if 0 < values <= _MOST_COUNTED_ITEMS else None
        return values or None

    @property
    def identifies_device(self) -> bool:
        """Whether one device's reports share something lasting, such as remembered noise."""
        return math.isfinite(self.lifetime_epsilon)

    def parameters(self) -> dict[str, Parameter]:
        """The settings that client and server must agree on."""
        return {"mechanism": self.name} | self._own_parameters() | self.reporting()

    def _own_parameters(self) -> dict[str, Parameter]:
        left_out = (*self.server_fields, *DERIVED_FIELDS, *REPORTING_DEFAULTS)
        names = (field.name for field in fields(self) if field.name not in left_out)
        return {name: getattr(self, name) for name in names}

    def reporting(self) -> dict[str, Parameter]:
        """`lasting`, `one_in` and `relay`, each only if it is not at its default."""
        written = {key: getattr(self, key) for key in REPORTING_DEFAULTS}
        return {key: value for key, value in written.items() if value != REPORTING_DEFAULTS[key]}

    @property
    def tally_kind(self) -> TallyKind:
        """The kind that `shape`, the sensitivities and `tally` describe."""
        return self.chosen_tally or PLAIN

    def with_tally(self, kind: TallyKind) -> Self:
        return self if kind == self.chosen_tally else replace(self, chosen_tally=kind)

    def least_noise_tally(self, goal: TallyGoal) -> TallyKind:
        """The kind of tally whose release adds least to the error."""
        return PLAIN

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
        check_local_epsilon(self.local_epsilon)

    @property
    def epsilon(self) -> float:
        return self.local_epsilon


def check_local_epsilon(epsilon: float) -> None:
    cure = f"is {epsilon}; write a number from 0.000001 to 100, such as 2"
    require(1e-6 <= epsilon <= 100, "local_epsilon", cure)
