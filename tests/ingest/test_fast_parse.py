"""Reading by shape gives what protobuf's parser gives, or declines."""

from random import Random

import pyarrow as pa
import pytest
from google.protobuf.message import DecodeError

from hushtally.ingest import columns
from hushtally.ingest.fast_parse import read_by_shape
from hushtally.wire import Report
from hushtally.wire.batches import Outline
from tests.hostile.odd_batches import report
from tests.hostile.reference import by_shape_at_any_cost

EXAMPLES = [
    Report(metric="crashed", time=1_767_225_600, index=1),
    Report(metric="m", time=-5, cohort=2**32 - 1, index=300, bits=b"\x0a\xff\x80", fingerprint=9),
    Report(metric="é", segment="linux", indexes=[0, 127, 5]),
    Report(cohort=1),
    Report(metric="m", indexes=[3, 128, 300, 70_000, 2**28 - 1]),
]


def parsed(serialized):
    try:
        message = Report.FromString(serialized)
    except DecodeError:
        return None
    fields = {each.name: getattr(message, each.name) for each in Report.DESCRIPTOR.fields}
    return fields | {"indexes": list(message.indexes)}


def is_read(reports):
    with by_shape_at_any_cost():
        found = read_by_shape(pa.array(reports, pa.binary()), columns._report_type())
    if found:
        assert sorted(found[1]) == list(range(len(reports)))
        assert found[0].to_pylist() == [parsed(reports[each]) for each in found[1]]
    return bool(found)


@pytest.mark.parametrize("example", [each.SerializeToString() for each in EXAMPLES])
def test_a_report_with_any_bit_changed_is_never_misread(example):
    outcomes = {
        is_read([example, example[:at] + bytes([byte ^ 1 << bit]) + example[at + 1 :], example])
        for at, byte in enumerate(example)
        for bit in range(8)
    }
    assert outcomes == {True, False}


def test_subsets_of_a_long_list_are_read_by_shape():
    subsets = (sorted(Random(seed).sample(range(20_000), 5)) for seed in range(300))
    assert is_read([Report(metric="m", indexes=each).SerializeToString() for each in subsets])


def test_odd_encodings_are_read_rightly_or_declined():
    reports = [report(Random(seed)) for seed in range(400)]
    readable = [each for each in reports if is_read([each, each])]
    assert 50 < len(readable) < 350
    assert is_read(readable)


def test_many_batches_are_read_by_shape_and_keep_their_reports():
    def batch(number):
        reports = [Report(metric="m", time=number, cohort=each % 200) for each in range(3000)]
        return Outline(reports=[each.SerializeToString() for each in reports]).SerializeToString()

    found = columns._read_alike([batch(1), b"\xff", batch(3), batch(4)])
    assert found.unparsable == [1]
    assert found.reports.field("time").to_pylist() == (found.batch + 1).tolist()
    assert sum(found.reports.field("cohort").to_pylist()) == 3 * 15 * sum(range(200))


@pytest.mark.parametrize(
    "odd", [[Report(bits=bytes(length)) for length in range(1, 40)], [Report(metric="m" * 300)]]
)
def test_a_few_odd_reports_cannot_make_it_slow(odd):
    usual, kind = [EXAMPLES[0].SerializeToString()] * 100_000, columns._report_type()
    assert read_by_shape(pa.array(usual), kind)
    assert not read_by_shape(pa.array(usual + [each.SerializeToString() for each in odd]), kind)
