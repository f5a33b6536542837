import pickle

import pytest
from apache_beam.io.tfrecordio import _TFRecordUtil

from hushtally.ingest import report_files
from hushtally.ingest.duplicates import identify
from hushtally.ingest.records import to_record
from hushtally.ingest.report_files import SUFFIXES, DamagedFileError, read_batches, write_batches
from hushtally.inputs import scanning as inputs
from hushtally.inputs.input_files import list_inputs
from hushtally.wire import ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.support.deployment import START, answers

BATCH = answers(START, 0, 1, 1, batch_id=b"0123456789abcdef")


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".PB.GZ"])
def test_what_is_written_is_read(tmp_path, suffix):
    path = str(tmp_path / f"reports{suffix}")
    write_batches(path, [BATCH])
    assert list(read_batches(path)) == [BATCH]


def test_records_are_the_same_as_beams(tmp_path):
    with (tmp_path / "beam.tfrecord").open("wb") as file:
        for payload in (BATCH, b"", BATCH):
            _TFRecordUtil.write_record(file, payload)
    assert list(read_batches(str(tmp_path / "beam.tfrecord"))) == [BATCH, b"", BATCH]


@pytest.mark.parametrize("suffix", [".tfrecord", ".tfrecord.gz", ".pb.gz"])
def test_every_cut_is_noticed(tmp_path, suffix):
    path = tmp_path / f"reports{suffix}"
    write_batches(str(path), [BATCH])
    whole = path.read_bytes()
    for length in range(1, len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(DamagedFileError, match=path.name):
            inputs.scan(inputs.Piece(Origin(str(path))))


def test_every_changed_byte_of_a_record_is_noticed(tmp_path):
    path = tmp_path / "reports.tfrecord"
    write_batches(str(path), [BATCH])
    whole = path.read_bytes()
    for position, byte in enumerate(whole):
        path.write_bytes(whole[:position] + bytes([byte ^ 1]) + whole[position + 1 :])
        with pytest.raises(DamagedFileError):
            inputs.scan(inputs.Piece(Origin(str(path))))


@pytest.mark.parametrize("block_bytes", [1, 13, 40, 100, 1 << 20])
def test_records_are_read_whole_across_blocks_up_to_the_damage(tmp_path, monkeypatch, block_bytes):
    monkeypatch.setattr(report_files, "_SMALL_BLOCK_BYTES", block_bytes)
    path, payloads = tmp_path / "a.tfrecord", [bytes([size]) * size for size in range(30)]
    write_batches(str(path), payloads)
    assert list(read_batches(str(path))) == payloads
    assert list(read_batches(str(path), 16, 16 + 17 + 18)) == payloads[1:3]

    path.write_bytes(path.read_bytes().replace(payloads[20], bytes(20)))
    read = []
    with pytest.raises(DamagedFileError, match="the record at byte 510 fails its checksum"):
        read.extend(read_batches(str(path)))
    assert read == payloads[:20]


def test_a_sound_file_is_read_as_one_block_and_any_changed_bit_is_noticed(tmp_path):
    path, payloads = tmp_path / "a.tfrecord", [b"", b"a", b"abc", b"", b"abcde"]
    write_batches(str(path), payloads)
    assert [list(each.payloads) for each in report_files.read_blocks(str(path))] == [payloads]
    whole = int.from_bytes(content := path.read_bytes())
    for bit in range(8 * len(content)):
        path.write_bytes((whole ^ 1 << bit).to_bytes(len(content)))
        with pytest.raises(DamagedFileError):
            list(read_batches(str(path)))


@pytest.mark.parametrize("tail", [bytes(64), to_record(BATCH)[:-1] + b"?"], ids=["zeros", "sum"])
def test_the_records_before_damage_come_as_one_block(tmp_path, tail):
    """A scan has a fixed cost for each block, which is far more than that of a record."""
    path, blocks = tmp_path / "a.tfrecord", []
    path.write_bytes(to_record(BATCH) * 100 + tail)
    size = len(to_record(BATCH))
    with pytest.raises(DamagedFileError, match=f"at byte {100 * size:,}"):
        blocks.extend(report_files.read_blocks(str(path)))
    ((payloads, ends),) = blocks
    assert list(payloads) == [BATCH] * 100
    assert ends.tolist() == [size * count for count in range(1, 101)]


def test_the_same_change_in_two_records_does_not_cancel_out(tmp_path):
    path, record = tmp_path / "a.tfrecord", to_record(BATCH)
    for position, byte in enumerate(record):
        changed = record[:position] + bytes([byte ^ 1]) + record[position + 1 :]
        path.write_bytes(changed * 2)
        with pytest.raises(DamagedFileError):
            list(read_batches(str(path)))


def test_payloads_read_from_a_file_slice_like_a_list(tmp_path):
    path, payloads = str(tmp_path / "a.tfrecord"), [b"a", b"", b"bc", b"def"]
    write_batches(path, payloads)
    (read,) = inputs.read_piece(inputs.Piece(Origin(path)))
    for part in (slice(1), slice(1, None), slice(None, None, -2), slice(9, None), -1):
        assert read.payloads[part] == payloads[part]
    assert list(read.payloads) == payloads
    assert list(pickle.loads(pickle.dumps(read)).payloads) == payloads


def test_gathering_batches_leaves_them_unchanged(tmp_path):
    write_batches(path := str(tmp_path / "a.tfrecord"), [BATCH])
    (read,) = inputs.read_piece(inputs.Piece(Origin(path)))
    for element in (read, Batches([BATCH], [Origin(path)], read.size)):
        gathered = Batches()
        gathered.extend(element)
        gathered.extend(element)
        gathered.add(b"", Origin())
        assert gathered.payloads == [BATCH, BATCH, b""]
        assert (list(element.payloads), element.origins) == ([BATCH], [Origin(path)])


def test_the_parts_of_a_large_file_hold_each_batch_once(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_PIECE_BYTES", 10_000)
    path, batches = str(tmp_path / "a.tfrecord"), [answers(START, 1) for _ in range(2000)]
    write_batches(path, batches)
    numbers = []
    scans = [
        inputs.scan(part, lambda _, more: numbers.extend(more))
        for part in inputs.split(Origin(path))
    ]
    assert len(scans) > 3
    assert numbers == list(range(2000))
    groups = [each for scan in scans for piece in scan.pieces for each in inputs.read_piece(piece)]
    assert [payload for group in groups for payload in group.payloads if payload] == batches


def test_the_pieces_of_a_file_hold_each_batch_once(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_PIECE_BYTES", 100)
    path, batches = str(tmp_path / "a.tfrecord"), [answers(START, 1) for _ in range(9)]
    write_batches(path, batches)
    pieces = inputs.scan(inputs.Piece(Origin(path))).pieces
    read = [
        (payload, origin.duplicate)
        for piece in pieces
        for part in inputs.read_piece(piece, {7: None})
        for payload, origin in zip(part.payloads, part.origins, strict=True)
        if payload
    ]
    assert len(pieces) > 2
    assert read == [(batch, number == 7) for number, batch in enumerate(batches)]


def test_a_batchs_identity_is_its_id_and_its_reports():
    def digest(*indexes, batch_id=b"id", **options):
        return identify(answers(START, *indexes, batch_id=batch_id, **options))[0]

    assert digest(1) == digest(1, received=START)
    assert len({digest(1), digest(0), digest(1, 1), digest(1, batch_id=b"other")}) == 4
    assert identify(ReportBatch(received=START).SerializeToString()) is None


@pytest.mark.parametrize("name", ["b-00000-of-00002", "b.tfrecords", "b.pb.zst"])
def test_a_file_that_looks_like_reports_is_not_passed_over_in_silence(tmp_path, caplog, name):
    for each in ("a.pb", "COMPLETE", "c.pb.tmp", name):
        (tmp_path / each).write_bytes(BATCH)
    assert len(list_inputs([str(tmp_path)])) == 1
    assert "1 file(s)" in caplog.text
    assert name in caplog.text
