"""What a collector sets aside is noticed, can be inspected, and counts once when replayed."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from hushtally.collect import inbox
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.ingest.rejected import Rejection
from hushtally.ingest.report_files import read_batches
from hushtally.privacy.ledger import Ledger
from hushtally.rejections import replay
from hushtally.rejections.keeping import keep_rejected
from hushtally.wire import Report, ReportBatch
from tests.support.batch_site import Site, files_in
from tests.support.deployment import day, write_config
from tests.support.invoking import invoke


class KilledError(Exception):
    pass


def kill(*_):
    raise KilledError


def batch(*segments, time=None, received=None):
    reports = [Report(metric="crashed", time=time or day(0), segment=each) for each in segments]
    return ReportBatch(reports=reports, received=day(0) if received is None else received)


class Fleet(Site):
    def __init__(self, folder):
        super().__init__(folder, more='segments = ["v1"]')

    def mend(self, *segments, top=""):
        more = f"segments = {json.dumps(['v1', *segments])}"
        self.config = RecordedConfig.assumed(
            load_config(write_config(self.folder, top=top, more=more))
        )

    def collect(self, *batches):
        with closing(inbox.Inbox(self.incoming)) as box:
            if batches:
                box.add([inbox.Arrival(None, b.received, b.SerializeToString()) for b in batches])
            box.seal(self.config)
        (self.incoming / "COMPLETE").write_text(str(day(9)))

    def replay(self, *flags, to=None):
        return invoke("replay", self.config_path, "--to", to or self.incoming, *flags).output

    def stored(self):
        payloads = (p for path in self.folder.rglob("*.tfrecord") for p in read_batches(str(path)))
        return sorted(r.segment for p in payloads for r in ReportBatch.FromString(p).reports)


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)


@pytest.mark.slow
def test_a_loss_is_warned_of_and_a_revision_counts_each_report_once(fleet, caplog):
    fleet.collect(batch(*["v1", "v2"] * 20))
    for step in (lambda: None, lambda: fleet.run(1, dry_run=True), lambda: fleet.run(1)):
        step()
        assert "50% of the reports of crashed (20 of 40) were rejected" in caplog.text
        assert "`other_segment`. Then run `hushtally replay`" in caplog.text
        caplog.clear()
    assert fleet.result(0)["noisy_total"] == 20
    fleet.mend("v2")
    fleet.run(1, since=day(0), revision=1, dry_run=True)
    assert "has been mended since" in caplog.text
    assert "Would replay 20" in fleet.replay("--dry-run")
    assert "--revision 1" in fleet.replay()
    assert fleet.run(1).read_counts.late == {("crashed", day(0)): 20}
    shutil.rmtree(fleet.config.state)
    assert "Replayed 0" in fleet.replay()
    caplog.clear()
    fleet.run(1, since=day(0), revision=1)
    assert fleet.result(0)["noisy_total"] == 40
    assert "were rejected" not in caplog.text


def test_reports_of_an_app_that_shipped_before_its_generation_come_back(fleet):
    old = fleet.config_path.read_text()
    earlier = (
        '[[metrics.crashed.earlier]]\nmechanism = "randomized_response"\n'
        'values = ["no", "yes"]\nlocal_epsilon = 2\n'
    )
    fleet.config_path.write_text(old.replace("local_epsilon = 2", "local_epsilon = 3") + earlier)
    changed = load_config(fleet.config_path)
    reports = [
        Report(metric="crashed", time=day(0), segment="v1", fingerprint=each.fingerprint)
        for each in changed.metric("crashed").mechanisms
    ]
    fleet.collect(ReportBatch(reports=reports * 30, received=day(0)))
    fleet.config = changed
    assert "Replayed 30" in fleet.replay()
    assert "Replayed 0" in fleet.replay()
    fleet.run(1)
    assert fleet.result(0)["noisy_total"] == 60


def test_what_a_run_rejected_is_warned_of_and_never_replayed(fleet, caplog):
    fleet.deliver(
        "20260101T000000Z-00000000.tfrecord", batch(*["v1", "v2"] * 20).SerializeToString()
    )
    fleet.run(1)
    assert "(20 of 40) were rejected, mostly as unlisted_segment" in caplog.text
    fleet.mend("v2")
    assert "left 20 report(s): rejected by a run" in fleet.replay()
    assert len(fleet.stored()) == 40


def test_equal_seals_and_pieces_all_count_through_two_mendings(fleet, monkeypatch):
    monkeypatch.setattr("hushtally.wire.batches._PIECE_BYTES", 1)
    for _ in range(2):
        fleet.collect(batch("v2", "v3", "v2"), batch("v2", "v3", "v2"))
    fleet.mend("v2")
    assert "Replayed 8" in fleet.replay()
    fleet.mend("v2", "v3")
    (other := fleet.folder / "other").mkdir()
    assert "Replayed 4" in fleet.replay(to=other)
    fleet.run(1, inputs=[str(fleet.incoming), str(other)])
    assert fleet.result(0)["noisy_total"] == 12


@pytest.mark.parametrize("step", ["write_batches", "write_record", "RejectedFile.write"])
@pytest.mark.parametrize(
    ("before", "after"), [([], ["v2"]), (["v2"], []), (["v2"], ["v3"]), ([], [])]
)
def test_a_seal_repeated_under_another_configuration(fleet, monkeypatch, step, before, after):
    fleet.mend(*before)
    with monkeypatch.context() as patch:
        patch.setattr(f"hushtally.collect.inbox.{step}", kill)
        with pytest.raises(KilledError):
            fleet.collect(batch("v1", "v2", "v3"))
    fleet.mend("v2", "v3")
    fleet.replay()
    fleet.mend(*after)
    fleet.collect()
    fleet.mend("v2", "v3")
    fleet.replay()
    assert fleet.stored() == ["v1", "v2", "v3"]


@pytest.mark.parametrize("writes", [0, 1])
@pytest.mark.parametrize("has_written", [False, True])
def test_a_killed_replay_is_finished_by_one_to_another_folder(
    fleet, monkeypatch, writes, has_written
):
    fleet.collect(batch("v2", "v2"))
    fleet.mend("v2")
    real, calls = replay.write_replays, []

    def write(*arguments):
        is_fatal = len(calls) == writes
        calls.append(real(*arguments) if has_written or not is_fatal else None)
        if is_fatal:
            kill()

    with monkeypatch.context() as patch:
        patch.setattr(replay, "write_replays", write)
        with pytest.raises(KilledError):
            fleet.replay()
    (other := fleet.folder / "other").mkdir()
    for folder in (other, fleet.incoming):
        fleet.replay(to=folder)
        assert fleet.stored() == ["v2", "v2"]


def test_rival_replays(fleet):
    for _ in range(5):
        fleet.collect(batch("v2"))
    fleet.mend("v2")

    def rival(number):
        (folder := fleet.folder / str(number)).mkdir()
        with Ledger(fleet.config) as ledger:
            return replay.replay(ledger, str(folder), inbox.unsealed_names).replayed.total()

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(rival, range(4))) == 5
    assert len(fleet.stored()) == 5


def test_each_report_is_judged_by_its_own_arrival(fleet):
    fleet.collect(batch("v2", time=day(3)), batch("v2", time=day(3), received=day(3)))
    fleet.mend("v2")
    assert "left 1 report(s): still invalid (time_ahead_of_arrival)" in fleet.replay()
    assert fleet.stored() == ["v2"]


def test_retention_keeps_the_record_and_its_windows_get_nothing(fleet):
    fleet.collect(batch("v1", "v2", "v3"))
    fleet.mend("v2", top='retention = "2d"')
    fleet.replay()
    (record,) = Path(fleet.config.rejected).glob("*.replayed")
    os.utime(record, (day(0), day(0)))
    fleet.run(1)
    fleet.mend("v2", "v3", top='retention = "2d"')
    output = fleet.replay()
    assert "1 report(s): replayed before" in output
    assert "1 report(s): for windows that retention has passed" in output
    assert fleet.stored() == []


@pytest.mark.parametrize(
    ("sealed", "files", "taken"),
    [(["v1"], 1, 1), (["v1", "v2"], 1, 0), (None, 1, 0), (["v1"], 2, 0)],
)
def test_files_without_a_seal_are_taken_only_without_doubt(fleet, sealed, files, taken):
    name, payload = (
        "20260101T000000Z-0123abcd.tfrecord",
        batch("v2", received=0).SerializeToString(),
    )
    for number in range(files):
        old = Rejection("unlisted_segment", "crashed", str(number), (), 1, (name,), [payload])
        keep_rejected(fleet.config.rejected, [old])
    if sealed:
        fleet.deliver(name, batch(*sealed).SerializeToString())
    fleet.mend("v2")
    output = fleet.replay()
    assert f"Replayed {taken}" in output
    assert output.count(".rejected: ") == files - taken


def test_a_renamed_copy_is_left(fleet):
    fleet.collect(batch("v2"))
    for path in list(Path(fleet.config.rejected).iterdir()):
        shutil.copy(path, path.with_stem("0" * 24))
    fleet.mend("v2")
    assert "edited or renamed" in fleet.replay()
    assert fleet.stored() == ["v2"]


def test_inspect(fleet):
    fleet.collect(batch("v2", "\x1b[2J", *["v3.00"] * 30))
    fleet.mend("v2")
    fleet.replay()
    fleet.deliver("own.tfrecord", b"\xff", batch("v1", time=1 << 62).SerializeToString())
    (path,) = Path(fleet.config.rejected).glob("*.rejected")
    before, own = files_in(fleet.folder), fleet.incoming / "own.tfrecord"
    shown = invoke("inspect", fleet.config_path, path, own).output
    assert "\\x1b[2J" in shown
    assert "\x1b" not in shown
    assert "31 unlisted_segment, 1 valid; 12 not shown" in shown
    result = invoke("inspect", fleet.config_path, path, own, "--format", "json", "--limit", 2)
    assert [(r["verdict"], r["rejected_as"], r["replayed"]) for r in json.loads(result.stdout)] == [
        ("valid", "unlisted_segment", True),
        ("unlisted_segment", "unlisted_segment", False),
        ("unparsable_batch", None, False),
        ("time_ahead_of_arrival", None, False),
    ]
    assert files_in(fleet.folder) == before
