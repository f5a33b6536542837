"""The parser gives what protobuf's gives, and has it rewrite only the unusual batches."""

import io
from random import Random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hushtally.ingest import columns
from hushtally.ingest.records import read_records, to_record
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Outline
from tests.hostile.odd_batches import batch
from tests.hostile.reference import as_in_a_file, assert_columns_agree

EXAMPLES = [
    Report(metric="crashed", time=1_767_225_600, index=1),
    Report(metric="m", time=5, cohort=2**32 - 1, index=300, bits=b"\x0a\xff\x80", fingerprint=9),
    Report(metric="é", segment="linux", indexes=[0, 127, 5]),
    Report(metric="m", indexes=[3, 128, 300, 70_000, 2**32 - 1]),
    Report(metric="m" * 10, bits=bytes(130)),
]
# Mostly bytes that look like the start of a report, or like another field's tag.
MISLEADING = st.lists(st.sampled_from(b"\x0a\x0a\x0a\x00\x02\x05\x12\x18\x80"), max_size=12).map(
    bytes
)
NUMBERS = st.integers(0, 2**32 - 1)
REPORTS = st.builds(
    Report,
    metric=st.text(min_size=1, max_size=12),
    time=st.integers(-(2**63), 2**63 - 1),
    cohort=NUMBERS,
    index=NUMBERS,
    bits=MISLEADING | st.binary(min_size=120, max_size=140),
    fingerprint=st.sampled_from([0, 1, 0x000A0000, 0x0A0A0A0A, 2**32 - 1]),
    segment=st.text(max_size=3),
    indexes=st.lists(NUMBERS, max_size=3),
)
BATCHES = st.builds(
    ReportBatch, reports=st.lists(REPORTS, max_size=4), id=MISLEADING, received=NUMBERS
).map(ReportBatch.SerializeToString)


def which_are_usual(payloads):
    assert_columns_agree(payloads)
    with patch.object(columns, "rewrite", wraps=columns.rewrite) as rewrite:
        columns.to_columns(payloads)
    return rewrite.call_args.args[1].tolist() if rewrite.called else [True] * len(payloads)


def batch_of(*reports):
    return ReportBatch(reports=reports, id=b"id", received=1_767_225_601).SerializeToString()


@settings(max_examples=40)
@given(st.lists(BATCHES, min_size=1, max_size=4))
def test_bytes_that_look_like_reports_mislead_nothing(payloads):
    assert_columns_agree(payloads)


def test_the_examples_are_read_fast_alone_and_together():
    for reports in [*([each] * 3 for each in EXAMPLES), EXAMPLES]:
        assert which_are_usual([batch_of(*reports), b"", batch_of(*reports)]) == [True] * 3


@pytest.mark.parametrize("example", EXAMPLES[:4])
def test_a_batch_with_any_bit_changed_is_never_misread(example):
    whole, outcomes = batch_of(example, example), set()
    for at, byte in enumerate(whole):
        changed = [whole[:at] + bytes([byte ^ 1 << bit]) + whole[at + 1 :] for bit in range(8)]
        outcomes.update(which_are_usual([whole, *changed, whole]))
    assert outcomes == {True, False}


def test_framing_that_looks_like_a_report_is_not_read():
    payloads = [batch_of(Report(metric="m" * size, index=size)) for size in range(1, 600)]
    for block in (payloads, [each[:-10] for each in payloads]):  # with an id, and without
        assert sum(which_are_usual(as_in_a_file(block))) > 590


def test_the_part_of_a_record_that_ends_a_block_is_not_read():
    record = to_record(batch_of(*EXAMPLES * 9))
    block = next(read_records(io.BytesIO(record * 9), 0, None, 3 * len(record) - 99))
    assert which_are_usual(block.payloads) == [True, True]


def test_a_cut_batch_does_not_reach_into_the_next():
    whole = batch_of(*EXAMPLES[:4])
    halves = [half for cut in range(len(whole)) for half in (whole[:cut], whole[cut:])]
    assert which_are_usual([*halves, whole])[-1]


def test_odd_encodings_are_read_rightly_or_left():
    payloads = [batch(Random(seed)) for seed in range(600)]
    assert 20 < sum(which_are_usual(payloads)) < 400


@pytest.mark.parametrize(
    "reports",
    [[b"\x0a\x01\xc3", b"\x0a\x01\xa9"], [b"\x0a\x01m\x42\x01\x80", b"\x0a\x01m\x42\x01\x01"]],
)
def test_a_character_or_an_index_cannot_span_two_reports(reports):
    assert which_are_usual([Outline(reports=reports).SerializeToString()]) == [False]


@pytest.mark.parametrize(
    "report",
    [
        b"\x0a\x01\xff",
        b"\x0a\x01m\x3a\x02a\xc3",
        b"\x0a\x01m\x42\x01\x80",
        b"\x0a\x01m\x42\x0b" + b"\x80" * 10 + b"\x01",
    ],
)
def test_bad_text_or_a_bad_index_does_not_slow_its_neighbours(report):
    usual, bad = batch_of(EXAMPLES[0], EXAMPLES[3]), Outline(reports=[report]).SerializeToString()
    assert which_are_usual([usual, bad, usual, bad]) == [True, False, True, False]


@pytest.mark.parametrize("step", [1, 5, 12, 13])
def test_indexes_are_the_same_when_read_in_steps(monkeypatch, step):
    monkeypatch.setattr(columns, "_INDEX_BYTES_PER_STEP", step)
    assert which_are_usual([batch_of(*EXAMPLES, *EXAMPLES[3:1:-1])] * 2) == [True, True]


def test_an_id_or_a_time_that_was_appended_again_is_read_fast():
    usual, later = batch_of(*EXAMPLES), [b"\x12\x03new", b"\x12\x00", b"\x18\x07", b"\x18\x00"]
    payloads = [usual + first + second for first in later for second in later]
    assert all(which_are_usual(payloads))


def test_an_unusual_batch_does_not_slow_its_neighbours():
    usual, unknown_field = batch_of(*EXAMPLES), b"\x78\x01"
    payloads = [usual, usual + unknown_field, batch_of(Report(time=5)), b"\xff", usual]
    assert which_are_usual(payloads) == [True, False, False, False, True]


@pytest.mark.parametrize("size", [2**7, 2**14, 2**21])
def test_rewritten_reports_are_found_on_both_sides_of_a_longer_length(size):
    reports = [Report(bits=bytes(size - less)) for less in range(7)]
    assert which_are_usual([batch_of(*EXAMPLES), batch_of(*reports, Report())]) == [True, False]


def test_numbers_of_every_length_are_read():
    times = [sign * 2**bits for bits in range(63) for sign in (1, -1)] + [-(2**63), 2**63 - 1]
    assert all(which_are_usual([batch_of(Report(metric="m", time=time)) for time in times]))


def test_no_batches_give_no_reports():
    assert which_are_usual([]) == []


def test_a_long_chain_of_false_reports_is_left():
    assert which_are_usual([batch_of(Report(metric="m", bits=b"\x0a\x00" * 100))]) == [False]
