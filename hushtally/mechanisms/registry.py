"""The mechanisms that a configuration may name."""

from hushtally.base.checks import check_choice
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.padded_set import PaddedSet
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.sampled_flags import SampledFlags
from hushtally.mechanisms.set_hashing import SetHashing
from hushtally.mechanisms.subset_selection import SubsetSelection
from hushtally.mechanisms.unary_encoding import UnaryEncoding

_KINDS: tuple[type[Mechanism], ...] = (
    CountMeanSketch,
    DBitFlip,
    HadamardSketch,
    HeavyHitters,
    Histogram,
    LocalHashing,
    OneBitMean,
    PaddedSet,
    RandomizedResponse,
    Rappor,
    SampledFlags,
    SetHashing,
    SubsetSelection,
    UnaryEncoding,
)
MECHANISMS = {kind.name: kind for kind in _KINDS}


def mechanism_names() -> list[str]:
    """The values that the `mechanism` key accepts."""
    return list(MECHANISMS)


def mechanism_class(name: str) -> type[Mechanism]:
    """The class with this name. Raises a ConfigError that lists the names if there is none."""
    check_choice(name, "mechanism", mechanism_names())
    return MECHANISMS[name]
