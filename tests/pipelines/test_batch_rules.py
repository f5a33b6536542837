import json
import shutil
import time
from pathlib import Path

import pytest
from apache_beam.runners.portability.prism_runner import PrismRunner
from apache_beam.utils.subprocess_server import SubprocessServer

from hushtally.base.times import DAY
from hushtally.errors import InputError, UsageError
from hushtally.ingest.records import to_record
from hushtally.inputs import scanning as inputs
from hushtally.privacy.ledger import Ledger
from hushtally.wire.batches import Origin
from tests.support.batch_site import Site, files_in
from tests.support.deployment import START, answers, day, write_config

VOUCHED = 'complete_through = "incoming/COMPLETE"'


def test_the_fourth_tenth_is_withheld_and_retried_only_with_from(tmp_path, caplog):
    site = Site(tmp_path, days=4, budget="epsilon = 0.3")
    run = ("run", site.incoming, "--to", "2026-01-05")
    assert site.command(*run).exit_code == 3
    assert "withheld crashed 2026-01-04T00:00:00Z" in caplog.text
    assert [site.result(each)["guarantee"]["budget_left"] for each in range(3)] == [0.2, 0.1, 0]
    write_config(tmp_path, budget="epsilon = 1")
    refused = site.command(*run)
    assert (refused.exit_code, "--apply" in refused.stderr) == (2, True)
    assert site.command("budget", "--apply").exit_code == 0
    assert (site.command(*run).exit_code, site.spent()) == (0, 0.3)
    assert (site.command(*run, "--from", "2026-01-04").exit_code, site.spent()) == (0, 0.4)


def test_a_late_report_changes_nothing_until_a_revision(tmp_path):
    site = Site(tmp_path, days=1)
    site.run(1)
    first = site.output()
    site.deliver("late.pb", answers(day(0), 1, 1))
    assert site.run(1).read_counts.rejected == {"late": 2}
    assert site.run(1).read_counts.rejected == {}
    assert (site.output(), site.spent()) == (first, 0.1)
    assert len(list(tmp_path.glob("rejected/*.rejected"))) == 1
    with pytest.raises(UsageError, match="needs --from"):
        site.run(1, revision=2)
    for _ in range(2):
        site.run(1, since=day(0), revision=2)
        result = site.result(0)
        assert (result["revision"], result["noisy_total"], site.spent()) == (2, 5, 0.2)
    with pytest.raises(UsageError, match="already at revision 2"):
        site.run(1, since=day(0), revision=1)
    shutil.rmtree(site.config.output)
    site.run(1)
    assert site.result(0) == result


def test_bad_reports_and_batches_never_stop_a_run(tmp_path, caplog):
    site = Site(tmp_path)
    site.deliver("a.tfrecord", answers(day(0), 1, 9, 9), b"\xff\xff", answers(day(0), 0))
    site.run(1)
    assert site.result(0)["noisy_total"] == 2
    assert "index_out_of_range: 2 report(s); crashed: expected index 0 to 1, got 9" in caplog.text
    assert "unparsable_batch: 1 batch(es)" in caplog.text
    (reasons,) = tmp_path.glob("rejected/*.json")
    assert [each["count"] for each in json.loads(reasons.read_text())] == [1, 2]
    assert to_record(b"\xff\xff") in reasons.with_suffix(".rejected").read_bytes()


def test_damaged_files_are_named_and_stop_the_run_unless_skipped(tmp_path):
    site, names = Site(tmp_path, days=1), ["cut.pb", "cut.tfrecord", "cut.tfrecord.gz"]
    for name in names:
        site.deliver(name, answers(day(0), 1), answers(day(0), 1))
        (site.incoming / name).write_bytes((site.incoming / name).read_bytes()[:-3])
    with pytest.raises(InputError, match=".*".join([*names, "--skip-corrupt"])):
        site.run(1)
    assert (site.output(), site.spent()) == ({}, 0)
    assert len(site.run(1, skip_corrupt=True).read_counts.skipped_files) == 3
    assert site.result(0)["noisy_total"] == 3


@pytest.mark.parametrize(
    ("slip", "exit_code", "message"),
    [
        ("--dryrun", 2, "no such option"),
        ("--dry_run=true", 2, "did you mean --dry-run"),
        ("--dry", 2, "no such option"),
        ("--form=2026-01-01", 2, "no such option"),
        ("--runner=FlinkRunner", 2, "postgresql://"),
        ("no-such-folder", 1, "does not exist"),
        ("no-such-*.pb", 1, "matches no report file"),
    ],
)
def test_a_slip_spends_nothing(tmp_path, slip, exit_code, message):
    site = Site(tmp_path, days=1)
    result = site.command("run", site.incoming, "--to", "2026-01-02", slip)
    assert (result.exit_code, site.spent()) == (exit_code, 0)
    assert message in result.stderr


@pytest.mark.parametrize(("content", "message"), [(None, "no ledger"), (b"junk" * 99, "damaged")])
def test_a_lost_ledger_is_not_replaced(tmp_path, content, message):
    site = Site(tmp_path, days=1)
    Path(site.config.ledger).unlink()
    if content:
        Path(site.config.ledger).write_bytes(content)
    before = files_in(tmp_path)
    result = site.command("run", site.incoming, "--to", "2026-01-02")
    assert (result.exit_code, files_in(tmp_path)) == (1, before)
    assert message in result.stderr


def test_an_empty_window_stops_the_whole_run_unless_vouched_for(tmp_path):
    site = Site(tmp_path, days=1)
    site.deliver("invalid.pb", answers(day(1), 9))
    with pytest.raises(InputError, match=r"2026-01-02T00:00:00Z.*--allow-empty"):
        site.run(2)
    assert (site.output(), site.spent()) == ({}, 0)
    site.run(2, allow_empty=True)
    assert (site.result(1)["noisy_total"], site.spent()) == (0, 0.2)


def test_complete_through_bounds_a_run_and_vouches_after_init(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: day(1) + 1)
        site = Site(tmp_path, top=VOUCHED)
    (site.incoming / "COMPLETE").write_text("2026-01-04T05:59:59Z\n")
    with pytest.raises(InputError, match="window from 2026-01-01T00:00:00Z,"):
        site.run(9)
    assert site.run(9, since=day(1)).released == [("crashed", day(1))]
    (site.incoming / "COMPLETE").write_bytes(b"\xef\xbb\xbf2026-01-04T06:00:00Z\r\n")
    assert site.run(9, since=day(1)).released == [("crashed", day(2))]


@pytest.mark.parametrize("text", [None, "", "now", "soon", f"{START}000"])
def test_complete_through_must_hold_a_time(tmp_path, text):
    site = Site(tmp_path, days=1, top=VOUCHED)
    if text is not None:
        (site.incoming / "COMPLETE").write_text(text)
    with pytest.raises(InputError, match="COMPLETE"):
        site.run(1)
    assert site.spent() == 0


def test_an_open_window_is_never_released(tmp_path):
    site, today = Site(tmp_path), int(time.time() - START) // DAY
    released = site.run(today + 5, since=day(today - 2), allow_empty=True).released
    assert released[0] == ("crashed", day(today - 2))
    assert released[-1][1] + DAY + 6 * 3600 <= time.time()


def test_a_metric_added_later_is_not_charged_for_the_past(tmp_path):
    site = Site(tmp_path, days=2)
    text = site.config_path.read_text()
    site.config_path.write_text(text + text[text.index("[metrics.") :].replace("crashed", "later"))
    for until, spent in (("2026-01-02", 0.1), ("2026-01-03", 0.2)):
        assert (site.command("run", site.incoming, "--to", until).exit_code, site.spent()) == (
            0,
            spent,
        )


def test_a_dry_run_shows_the_cost_warns_of_noise_and_changes_nothing(tmp_path, caplog):
    site = Site(tmp_path, days=2, budget="epsilon = 0.1")
    site.deliver("bad.pb", answers(day(0), 9))
    before = files_in(tmp_path)
    preview = site.run(3, dry_run=True).preview
    assert files_in(tmp_path) == before
    rows = [line.split()[2:-1] for line in preview.splitlines() if line.startswith("crashed")]
    assert rows == [["release", "3"], ["withhold", "3"], ["stop:", "empty", "0"]]
    assert "Would charge 0.1 to budget app" in preview
    assert "swamps the signal" in caplog.text


@pytest.mark.parametrize("flags", [(), ("--runner=DirectRunner",), ("--runner", "direct")])
def test_the_direct_runner_downloads_and_starts_nothing(tmp_path, monkeypatch, flags):
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise RuntimeError("no engine may be fetched")

    monkeypatch.setattr(PrismRunner, "run_pipeline", refuse)
    monkeypatch.setattr(SubprocessServer, "start", refuse)
    assert len(Site(tmp_path, days=1).run(1, *flags).released) == 1
    assert attempts == []


def test_reports_reach_the_output_and_the_ledger_only_through_the_noise(tmp_path, monkeypatch):
    """With a sampler that forgets its input, different reports must leave the same traces."""
    traces, now = [], time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    for name, indexes in (("few", [0]), ("many", [1] * 500 + [9] * 30)):
        site = Site(tmp_path / name)
        site.deliver(f"{name}.tfrecord", *[answers(day(0), *indexes, batch_id=b"x")] * len(name))
        site.run(1, sampler=lambda cells, scale: cells * 0 + 40)
        with Ledger(site.config) as ledger:
            stored = Path(site.config.ledger).read_bytes().replace(ledger.id.encode(), b"")
        traces.append((site.output(), stored))
    assert traces[0] == traces[1]


def test_a_file_scanned_in_parts_is_counted_once_or_left_out_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "_PIECE_BYTES", 100)
    monkeypatch.setattr("hushtally.ingest.records._SKIMMED_BYTES", 20)
    monkeypatch.setattr("hushtally.ingest.id_tables._IDS_PER_STEP", 2)
    monkeypatch.setattr("hushtally.transforms.read.has_one_worker", lambda _: False)
    site, batches = Site(tmp_path), [answers(day(0), 1) for _ in range(30)]
    site.deliver("a.tfrecord", *batches, batches[0], batches[17])
    site.deliver("b.pb", batches[1])
    path = site.incoming / "a.tfrecord"
    assert len(inputs.split(Origin(str(path)))) > 5
    read_counts = site.run(1, dry_run=True).read_counts
    assert (read_counts.accepted.total(), read_counts.duplicate_batches) == (30, 3)

    whole = path.read_bytes()
    for damaged in (whole[:-3], whole[:999] + bytes(40) + whole[1039:]):
        path.write_bytes(damaged)
        read_counts = site.run(1, dry_run=True, skip_corrupt=True).read_counts
        assert (read_counts.accepted.total(), list(read_counts.skipped_files)) == (1, [str(path)])
