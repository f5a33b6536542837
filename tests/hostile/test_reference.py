from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.hostile.odd_batches import batch
from tests.hostile.reference import CONFIG, actual, assert_agreement, expected

# Both claim a length of 2^64 - 1.
HUGE_FIELD = bytes.fromhex("0a0b22ffffffffffffffffff01")
HUGE_ID = bytes.fromhex("12ffffffffffffffffff01")


@settings(max_examples=100)
@given(st.lists(st.randoms(use_true_random=True).map(batch), min_size=1, max_size=3))
def test_the_parser_agrees_with_the_reference(payloads):
    assert_agreement(payloads)


def test_odd_batches_reach_every_mechanism_and_every_reason():
    payloads = [batch(Random(seed)) for seed in range(1000)]
    cells, rejected, _ = expected(payloads)
    assert {metric for metric, *_ in cells} == set(CONFIG.metrics)
    assert len(rejected) == 14
    assert_agreement(payloads)


@pytest.mark.parametrize("payload", [HUGE_FIELD, HUGE_ID])
def test_huge_lengths_are_set_aside(payload):
    assert actual([payload])[1] == {"unparsable_batch": 1}
    assert_agreement([batch(Random(0)), payload, batch(Random(1))])
