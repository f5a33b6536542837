"""An estimate beyond the possible range gets an interval, and not a point at the limit."""

import numpy as np
import pytest

from hushtally.estimators.differences import Ratios, differences
from hushtally.estimators.estimate import TallyNoise
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.results.decode import decode_cells
from hushtally.results.model import Result


def decoded(mechanism, cells):
    header = Result(metric="", mechanism=mechanism.name, window_start="", window_end="")
    return decode_cells(header, mechanism, np.array([cells]), (), [TallyNoise(2)])


def test_counts_and_shares():
    mechanism = RandomizedResponse(local_epsilon=1, values=("no", "yes"))
    no, yes = decoded(mechanism, [250, 50]).estimates
    assert yes.raw_count < -3 * yes.std_error
    margin = 1.96 * yes.std_error
    assert (yes.low, yes.high) == pytest.approx((0, margin), rel=0.02)
    assert (yes.share_low, yes.share_high) == pytest.approx((0, margin / 300), rel=0.02)
    assert (1 - no.share_low, no.share_high) == pytest.approx((margin / 300, 1), rel=0.02)


@pytest.mark.parametrize("cells", [[250, 50], [50, 250]])
def test_means(cells):
    (row,) = decoded(OneBitMean(local_epsilon=1, maximum=10), cells).means
    assert abs(row.raw_mean - row.mean) > 3 * row.std_error
    assert row.high - row.low == pytest.approx(1.96 * row.std_error, rel=0.02)


def test_differences():
    margin = np.array([0.1])
    errors = {"below": margin, "above": margin, "error": margin / 2, "total": np.array([300.0])}
    a, b = (
        Ratios(values=["v"], ratio=np.array([ratio]), is_unknown=np.array([False]), **errors)
        for ratio in (-0.2, 1.2)
    )
    assert differences(a, b).ravel() == pytest.approx([1, 1 - 0.1 * 2**0.5, 1])
