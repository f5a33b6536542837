import re
from dataclasses import replace
from decimal import Decimal

import pytest

from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.planning.forecast import noise_warning
from tests.mechanisms.contract import metric_of

WORDS = tuple(map(str, range(200)))
BLOOM = Rappor(bits=128, hashes=2, cohorts=16, f=0.5, p=0.5, q=0.75, candidates=WORDS)
MECHANISMS = [
    BLOOM,
    Rappor(values=WORDS, f=0.5, p=0.5, q=0.75),
    *(RandomizedResponse(values=("no", "yes"), local_epsilon=each) for each in (0.1, 2, 8, 100)),
]


def test_a_sound_setting_gets_no_warning():
    assert noise_warning(metric_of(BLOOM, "1"), 1_000_000) is None


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_epsilon_and_the_window_it_names_cure_the_warning(mechanism):
    for reports in (0, 1, 30, 1000, 100_000):
        for more in ({}, {"segments": ("x", "y", "z"), "max_reports_per_client": 4}):
            metric = metric_of(mechanism, "0.001", **more)
            warning = noise_warning(metric, reports)
            assert warning.startswith("m: ")
            epsilon = Decimal(re.search(r"(?:Use|or) release_epsilon = ([\d.]+)", warning)[1])
            assert noise_warning(replace(metric, release_epsilon=epsilon), reports) is None
            enough = int(re.search(r"hold ([\d,]+) reports", warning)[1].replace(",", ""))
            assert noise_warning(metric, enough) is None
            assert noise_warning(metric, enough // 2) is not None


def test_the_filter_size_it_names_cures_the_warning():
    bits = int(re.search(r"bits = (\d+)", noise_warning(metric_of(BLOOM), 100_000))[1])
    assert noise_warning(metric_of(replace(BLOOM, bits=bits)), 100_000) is None


def test_it_names_no_filter_too_small_for_the_candidates():
    crowded = replace(BLOOM, candidates=tuple(map(str, range(1500))))
    assert "bits =" not in noise_warning(metric_of(crowded), 100_000)


def test_a_window_it_names_holds_a_whole_number_of_reports():
    metric = metric_of(RandomizedResponse(values=("no", "yes"), local_epsilon=1), "0.5")
    assert re.search(r"hold \d+ reports", noise_warning(metric, 1))
