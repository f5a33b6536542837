"""A detected value's `count` is not shrunk away, whatever the mechanism."""

import numpy as np
import pytest

from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.sampled_flags import SampledFlags
from hushtally.mechanisms.set_hashing import SetHashing
from hushtally.mechanisms.subset_selection import SubsetSelection
from hushtally.mechanisms.unary_encoding import UnaryEncoding
from tests.mechanisms.contract import metric_of, publish, tally_of

VALUES = tuple(map(str, range(200)))
CLIENTS = 6000
RESPONSE = RandomizedResponse(local_epsilon=3, values=VALUES)
FLAGS = SampledFlags(local_epsilon=4, values=VALUES)
OTHERS = [
    SubsetSelection(local_epsilon=3, values=VALUES),
    UnaryEncoding(local_epsilon=2, values=VALUES),
    LocalHashing(local_epsilon=2, candidates=VALUES, cohorts=64),
    CountMeanSketch(local_epsilon=2, rows=64, columns=64, candidates=VALUES),
    HadamardSketch(local_epsilon=2, rows=64, columns=64, candidates=VALUES),
    DBitFlip(local_epsilon=3, buckets=200, d=50),
    Rappor(bits=64, hashes=2, cohorts=8, f=0.25, p=0.25, q=0.75, candidates=VALUES),
    SetHashing(local_epsilon=2, max_items=1, candidates=VALUES),
    FLAGS,
]


def bias_of_a_peak(mechanism, errors, trials, segments=()):
    """The mean of `count` less `raw_count` where the peak is detected, as a share of the truth."""
    metric, generator = metric_of(mechanism, "100", segments=segments), np.random.default_rng(1)
    flat = dict.fromkeys(VALUES[1:], CLIENTS // len(VALUES))
    empty = tally_of(mechanism, flat, generator).astype(float)
    peak = round(errors * estimator_for(mechanism).estimate(empty, TallyNoise()).std_error[0])
    populations = [dict.fromkeys(flat, (CLIENTS - peak) // len(flat)) | {"0": peak}]
    populations += [flat for _ in segments[1:]]
    gaps = []
    for _ in range(trials):
        cells = np.stack([tally_of(mechanism, each, generator) for each in populations])
        result = publish(metric, cells, generator)
        counts = np.array([row.count for row in result.estimates]).reshape(-1, len(VALUES))
        assert counts.min() >= 0
        assert (
            isinstance(mechanism, SampledFlags | SetHashing)
            or counts[0].sum() <= result.noisy_total
        )
        if mechanism is RESPONSE:
            assert counts[0].sum() == pytest.approx(result.noisy_total, abs=0.01)
        if (row := result.estimates[len(VALUES) * bool(segments)]).detected:
            gaps.append(row.count - row.raw_count)
    assert len(gaps) >= trials / 5
    return np.mean(gaps) / peak


@pytest.mark.parametrize("errors", [4, 5, 8])
def test_a_detected_peak_keeps_its_size(errors):
    assert abs(bias_of_a_peak(RESPONSE, errors, 30)) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("errors", [4, 8])
@pytest.mark.parametrize("mechanism", OTHERS, ids=lambda mechanism: mechanism.name)
def test_so_it_does_under_every_mechanism(mechanism, errors):
    assert abs(bias_of_a_peak(mechanism, errors, 20)) < 0.05


@pytest.mark.parametrize(
    ("mechanism", "trials"), [(RESPONSE, 20), pytest.param(FLAGS, 120, marks=pytest.mark.slow)]
)
def test_so_does_a_peak_in_one_segment(mechanism, trials):
    assert abs(bias_of_a_peak(mechanism, 5, trials, ("w", "x", "y", "z"))) < 0.05
