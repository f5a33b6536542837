"""The ways in which one mechanism's reports can be summed. Devices never see the difference."""

from dataclasses import dataclass
from typing import Self

CLIPPED, COUNTED, LIST = "clipped", "counted", "list"
SIZES = (1, 2, 3, 4, 6, 9, 14, 19, 29, 49, 99)  # that a count cell or a list is tried with
_TYPICAL_SHARE = 1 / 4  # of a common value, whose share the noise of the total also moves


@dataclass(frozen=True)
class TallyKind:
    """With the mechanism's parameters, this says all that a stored tally's cells mean.

    Ledgers hold its text, so a kind that has been released must keep its meaning for ever.
    """

    name: str
    size: int = 0  # the kind's one number, such as the weight at which reports are clipped

    @classmethod
    def parse(cls, text: str) -> Self:
        name, _, size = text.partition(":")
        return cls(name, int(size or 0))

    def __str__(self) -> str:
        return f"{self.name}:{self.size}" if self.size else self.name

    @property
    def fixes_list(self) -> bool:
        """Whether there is a cell for each candidate, so that the list cannot change."""
        return self.name == LIST


PLAIN = TallyKind("plain")


@dataclass(frozen=True, kw_only=True)
class TallyGoal:
    """All that the choice of a kind may depend on. It comes from the configuration alone."""

    may_fix_list: bool
    is_gaussian: bool
    # The variance of a cell's noise, per squared unit of one report's sensitivity: in L2 for
    # Gaussian noise and in L1 for Laplace noise. It includes the cap and the sum over segments.
    unit_variance: float
    reports: int  # expected in a window
    most_cells: int  # in one segment

    def cell_variance(self, sensitivity: float, squared_sensitivity: float) -> float:
        """The variance of a cell's noise in a tally with these sensitivities, in L1 and L2."""
        return self.unit_variance * (squared_sensitivity if self.is_gaussian else sensitivity**2)

    def error(self, count_variance: float, total_variance: float) -> float:
        """What a choice makes least: the variance of a share, in squared reports."""
        return count_variance + _TYPICAL_SHARE**2 * total_variance
