"""Validation and tallying, one report at a time on protobuf's own parser, as an oracle."""

import io
from collections import Counter
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from hushtally.base.times import LATEST
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.ingest.batch_ids import id_hashes
from hushtally.ingest.columns import to_batch, to_columns
from hushtally.ingest.records import read_records, to_record
from hushtally.ingest.screening import screen
from hushtally.privacy.tally import Tallier, add_up
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.support.deployment import day

CONFIG = RecordedConfig.assumed(load_config(Path(__file__).with_name("metrics.toml")))
APPENDED = day(3)


def parsed(payload):
    try:
        return ReportBatch.FromString(payload)
    except DecodeError:
        return None


def fault(report, arrival):
    if report.metric not in CONFIG.metrics:
        return "unknown_metric"
    metric = CONFIG.metrics[report.metric]
    layout = metric.mechanism.layout
    samples, sampled_from = layout.samples, layout.sampled_from
    if report.metric == "levels":
        samples, sampled_from = (1, 3) if report.cohort else (3, 9)
    faults = [
        ("wrong_fingerprint", report.fingerprint not in (0, metric.mechanism.fingerprint)),
        ("unlisted_segment", report.segment not in (metric.segments or [""])),
        ("time_before_start", report.time < metric.windows.start),
        ("time_ahead_of_arrival", report.time > arrival + CONFIG.max_clock_skew),
        ("time_after_end", report.time >= metric.windows.end != LATEST),
        ("cohort_out_of_range", report.cohort >= layout.cohorts),
        ("index_out_of_range", report.index >= layout.positions),
        ("wrong_length", len(report.bits) != layout.bytes),
        ("wrong_index_count", len(report.indexes) != samples),
        ("stray_padding", int.from_bytes(report.bits, "little") >> layout.bits),
        ("index_out_of_range", any(each >= sampled_from for each in report.indexes)),
        ("repeated_indexes", len(set(report.indexes)) < len(report.indexes)),
        ("unsorted_indexes", layout.ascending and sorted(report.indexes) != list(report.indexes)),
    ]
    return next((reason for reason, failed in faults if failed), None)


def amounts(report):
    """What a valid report adds, by position in its segment's flattened cells."""
    bits = [int.from_bytes(report.bits, "little") >> each & 1 for each in range(12)]
    signs = [2 * bit - 1 for bit in bits]
    match report.metric:
        case "a":
            return {report.index: 1}
        case "subset":
            return dict.fromkeys(report.indexes, 1)
        case "b":
            return dict(enumerate([*signs, 1], start=13 * report.cohort))
        case "levels":
            return {9 * report.cohort + index: 1 for index in report.indexes}
        case "flags":
            return {2 * report.index + bits[0]: 1}
        case "items":
            return {8 * report.cohort + report.index: 1}
        case "c":
            return {2 * bucket + bits[each]: 1 for each, bucket in enumerate(report.indexes)}
    return {4 * report.cohort + report.index: signs[0], 64: 1}


def expected(payloads):
    cells, rejected, kept = Counter(), Counter(), Counter()
    for batch in map(parsed, payloads):
        if batch is None:
            rejected["unparsable_batch"] += 1
            continue
        batch.DiscardUnknownFields()
        for report in batch.reports:
            if reason := fault(report, APPENDED):
                rejected[reason] += 1
                metric = CONFIG.metrics.get(report.metric)
                if metric and report.time <= APPENDED + CONFIG.max_clock_skew:
                    window = report.time // 86_400 * 86_400
                    report.time = window if window in metric.windows else report.time
                kept[reason, report.SerializeToString()] += 1
                continue
            segment = (CONFIG.metrics[report.metric].segments or ("",)).index(report.segment)
            window = report.time // 86_400 * 86_400
            for position, amount in amounts(report).items():
                cells[report.metric, window, segment, position] += amount
    return {key: amount for key, amount in cells.items() if amount}, rejected, kept


def actual(payloads):
    batches, tallier, cells = Batches(), Tallier(CONFIG), {}
    for payload in payloads:
        batches.add(payload, Origin(appended=APPENDED))
    screened = screen(CONFIG, batches)
    for reports in screened.accepted:
        tallier.add(reports)
    for part in tallier.drain():
        tally = add_up(CONFIG.metrics[part.metric], part.window, [part]).cells
        for where, amount in np.ndenumerate(tally.reshape(len(tally), -1)):
            if amount:
                cells[part.metric, part.window, *where] = amount
    kept = Counter(
        (rejection.reason, report.SerializeToString())
        for rejection in screened.rejections
        if rejection.reason != "unparsable_batch"
        for payload in rejection.batches
        for report in ReportBatch.FromString(payload).reports
    )
    return cells, screened.read_counts.rejected, kept


def as_in_a_file(payloads):
    """The batches as one block, with the records' framing between them."""
    file = io.BytesIO(b"".join(map(to_record, payloads)))
    return next((block.payloads for block in read_records(file, 0, None, 1 << 27)), [])


def hashes_by_position(payloads):
    hashes, positions = id_hashes(payloads)
    return dict(zip(positions.tolist(), hashes.tolist(), strict=True))


def assert_columns_agree(payloads):
    """Every field of every batch is what protobuf's parser reads, also once written again."""
    found = to_columns(payloads)
    batches = list(map(parsed, payloads))
    assert found.unparsable == [at for at, batch in enumerate(batches) if batch is None]
    read = [Report(**fields) for fields in found.reports.to_pylist()]
    hashes = hashes_by_position(payloads)
    for position, batch in enumerate(batches):
        rows = np.flatnonzero(found.batch == position)
        if batch is None:
            assert not len(rows)
            continue
        batch.DiscardUnknownFields()
        assert found.received[position] == batch.received
        # The unknown field sends the id through protobuf's parser.
        alone = ReportBatch(id=batch.id).SerializeToString() + b"\x78\x01"
        assert hashes.get(position) == hashes_by_position([alone]).get(0)
        assert (position in hashes) == bool(batch.id)
        assert [read[row] for row in rows] == list(batch.reports)
    assert found.batch.tolist() == sorted(found.batch)
    rows = np.flatnonzero(np.arange(len(read)) % 3)
    copy = to_batch(found.reports.take(rows), received=7)
    assert parsed(copy) == ReportBatch(reports=[read[row] for row in rows], received=7)
    written = ReportBatch(reports=read[1:], id=b"id", received=7).SerializeToString()
    assert to_batch(found.reports[1:], b"id", 7) == written


def assert_agreement(payloads):
    ours, theirs = actual(payloads), expected(payloads)
    assert ours == theirs, (ours, theirs)
    assert_columns_agree(payloads)
    assert_columns_agree(as_in_a_file(payloads))
