import numpy as np
import pytest

from hushtally.mechanisms.parts.payloads import Payloads


@pytest.mark.parametrize("rate", [0.5, 1])
@pytest.mark.parametrize(
    ("reports", "cohorts", "bits"),
    [(0, 2, 8), (1, 1, 1), (3000, 3, 77), (600, 1, 128), (500, 300, 9)],
)
def test_signs_add_up_as_they_do_one_by_one(reports, cohorts, bits, rate):
    generator = np.random.default_rng(0)
    cohort, sent = (
        generator.integers(cohorts, size=reports),
        generator.random((reports, bits)) < rate,
    )
    cells, expected = np.ones((2, cohorts, bits + 1), np.int64)
    Payloads.of(reports, cohort=cohort, bits=sent).add_signs(cells)
    for row, report in zip(cohort, sent, strict=True):
        expected[row] += [*(2 * report.astype(int) - 1), 1]
    assert (cells == expected).all()
