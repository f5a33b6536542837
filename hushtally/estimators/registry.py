"""Which estimator belongs to which mechanism. Importing this does not import SciPy."""

from functools import lru_cache
from typing import Any

from hushtally.estimators.count_mean_sketch import CountMeanSketchEstimator
from hushtally.estimators.d_bit_flip import DBitFlipEstimator
from hushtally.estimators.hadamard_sketch import HadamardSketchEstimator
from hushtally.estimators.heavy_hitters import HeavyHittersEstimator
from hushtally.estimators.histogram import HistogramEstimator, RelayedHistogramEstimator
from hushtally.estimators.interface import Estimator
from hushtally.estimators.local_hashing import HashingEstimator
from hushtally.estimators.one_bit_mean import OneBitMeanEstimator
from hushtally.estimators.padded_set import PaddedSetEstimator
from hushtally.estimators.parts.clipped import ClippedEstimator
from hushtally.estimators.parts.counted import CountedEstimator
from hushtally.estimators.parts.lasting import LastingEstimator
from hushtally.estimators.parts.listed import ListEstimator
from hushtally.estimators.rappor import RapporEstimator
from hushtally.estimators.sampled_flags import SampledFlagsEstimator
from hushtally.estimators.set_hashing import SetHashingEstimator
from hushtally.estimators.subset_selection import SubsetSelectionEstimator
from hushtally.estimators.unary_encoding import UnaryEncodingEstimator
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.padded_set import PaddedSet
from hushtally.mechanisms.parts.tally_kinds import CLIPPED, COUNTED, LIST, PLAIN
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.sampled_flags import SampledFlags
from hushtally.mechanisms.set_hashing import SetHashing
from hushtally.mechanisms.subset_selection import SubsetSelection
from hushtally.mechanisms.unary_encoding import UnaryEncoding

ESTIMATORS: dict[type[Mechanism], type[Estimator[Any]]] = {
    CountMeanSketch: CountMeanSketchEstimator,
    DBitFlip: DBitFlipEstimator,
    HadamardSketch: HadamardSketchEstimator,
    HeavyHitters: HeavyHittersEstimator,
    Histogram: HistogramEstimator,
    LocalHashing: HashingEstimator,
    OneBitMean: OneBitMeanEstimator,
    PaddedSet: PaddedSetEstimator,
    RandomizedResponse: SubsetSelectionEstimator,
    Rappor: RapporEstimator,
    SampledFlags: SampledFlagsEstimator,
    SetHashing: SetHashingEstimator,
    SubsetSelection: SubsetSelectionEstimator,
    UnaryEncoding: UnaryEncodingEstimator,
}
_BY_TALLY: dict[str, type[Estimator[Any]]] = {CLIPPED: ClippedEstimator, LIST: ListEstimator}


@lru_cache(maxsize=4)
def _histogram_estimator(mechanism: Histogram) -> HistogramEstimator:
    """Working out a histogram's weights takes far longer than decoding a tally with them."""
    return (RelayedHistogramEstimator if mechanism.relay else HistogramEstimator)(mechanism)


def estimator_for(mechanism: Mechanism) -> Estimator[Any]:
    """The estimator of the reports that were received. `Sampling` weights its estimates."""
    own = _of_tally(mechanism)
    return LastingEstimator(own) if mechanism.repeats_whole_reports else own


def _of_tally(mechanism: Mechanism) -> Estimator[Any]:
    """The estimator of the mechanism's class, or else of its nearest base class that has one.

    A tally of a kind with a size has an estimator of its own, which several mechanisms share.
    """
    tally = mechanism.tally_kind
    if tally.name == COUNTED:
        return CountedEstimator(mechanism, _of_tally(mechanism.with_tally(PLAIN)))
    if tally.size:
        return _BY_TALLY[tally.name](mechanism)
    if type(mechanism) is Histogram:
        return _histogram_estimator(mechanism)
    for kind in type(mechanism).__mro__:
        if kind in ESTIMATORS:
            return ESTIMATORS[kind](mechanism)
    raise LookupError(f"{type(mechanism).__name__} has no estimator. Add one to ESTIMATORS.")
