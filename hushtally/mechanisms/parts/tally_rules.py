"""For mechanisms that can sum their reports in several ways, with a rule for each."""

from abc import ABC, abstractmethod
from functools import cached_property

from hushtally.base.arrays import Ints
from hushtally.mechanisms.parts.payloads import Payloads


class TallyRule(ABC):
    """One way to sum reports. Its members mean what those of `Mechanism` do."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def sensitivities(self) -> tuple[int, int]:
        """The sensitivity in L1, and the square of that in L2."""

    @abstractmethod
    def add(self, payloads: Payloads, cells: Ints) -> None: ...

    @property
    def reports_per_tally(self) -> int:
        return 1


class TalliedByRule(ABC):
    """Takes a mechanism's tally and its sensitivities from one rule, so that they agree."""

    @property
    @abstractmethod
    def _rule(self) -> TallyRule:
        """The rule for the mechanism's `tally_kind`."""

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self._rule.shape

    @property
    def sensitivity(self) -> int:
        return self._rule.sensitivities[0]

    @property
    def squared_sensitivity(self) -> int:
        return self._rule.sensitivities[1]

    @cached_property
    def reports_per_tally(self) -> int:
        return self._rule.reports_per_tally

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        self._rule.add(payloads, cells)
