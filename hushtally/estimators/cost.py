"""What decoding takes at most. benchmarks/decoding_limits.py checks these figures."""

from dataclasses import dataclass

MOST_CACHED_COUNTS = 8192  # a fit of more holds one square matrix instead of two
_FEWEST_ROUNDS, _MOST_ROUNDS, _WORK = 5, 25, 4e11


def most_rounds(side: int) -> int:
    """How often a fit may invert a matrix of this side.

    It depends on sizes alone, never on the clock, so that a tally always decodes the same.
    """
    return int(min(max(_WORK / side**3, _FEWEST_ROUNDS), _MOST_ROUNDS))


@dataclass(frozen=True, kw_only=True)
class DecodingCost:
    """The cost of estimating from one segment's tally, whatever the reports hold."""

    memory: float  # bytes at the peak, beyond the stored tally and the result
    seconds: float  # of one core
    rows: int  # in the result
    value_bytes: int  # of all those rows' values together
    cure: str  # which keys to change for a lower cost
    part_seconds: float | None = None  # for each segment, if that is less than for the whole
