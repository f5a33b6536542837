"""An app that moves from Sender or Client, beyond what tests/formats opens as it is."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from hushtally_client import carry_over

from hushtally import load_config
from hushtally.wire import Report, ReportBatch
from tests.support.deployment import ROOT, day
from tests.support.devices import batch_of, manifest_text, report_of

V1 = ROOT / "tests/formats/v1"


@pytest.fixture
def config(app):
    config = load_config(V1 / "hushtally.toml")
    app.manifest = manifest_text(config)
    return config


def flush_home_page(app, telemetry):
    telemetry.set("home_page", "a.example")
    return telemetry.flush()


def sender_state(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT state FROM client").fetchone()[0]


def queue_with(tmp_path, *waiting, stamped=()):
    """The stored queue's secret and counts, with these reports and batches in place of its own."""
    queue = shutil.copy(V1 / "queue.db", tmp_path)
    with closing(sqlite3.connect(queue)) as db, db:
        db.executescript("DELETE FROM waiting; DELETE FROM stamped")
        db.executemany("INSERT INTO waiting VALUES (NULL, '', ?)", [[each] for each in waiting])
        db.executemany("INSERT INTO stamped VALUES (NULL, ?)", [[each] for each in stamped])
    return queue


def crash(index, segment="1.4", fingerprint=None):
    """A waiting report of the metric `crashed` in the `app` fixture."""

    def serialized(app):
        own = json.loads(app.manifest)["metrics"]["crashed"]["fingerprint"]
        fields = {"index": index, "segment": segment, "fingerprint": fingerprint or own}
        return Report(metric="crashed", **fields).SerializeToString()

    return serialized


def test_the_newest_waiting_report_takes_the_windows_place_and_a_held_value_waits(app, tmp_path):
    queue = queue_with(tmp_path, crash(0)(app), crash(1)(app), b"\x0a\x7fdamaged")
    telemetry = app.enabled(sender_file=queue)
    telemetry.segment("crashed", "1.4")
    telemetry.set("crashed", "1")
    for _ in range(3):
        assert [app.enabled(sender_file=queue).flush() for _ in "12"] == [1, 0]
        app.now += 86_400
    assert app.crashes() == [1, 2, 0]


@pytest.mark.parametrize(
    ("waiting", "first"),
    [(None, 0), (crash(1), 1), (crash(1, segment="1.5"), 0), (crash(1, fingerprint=7), 0)],
    ids=["none", "usable", "another segment", "other parameters"],
)
def test_only_the_randomized_fields_show_that_a_report_waited(app, tmp_path, waiting, first):
    telemetry = app.enabled(sender_file=queue_with(tmp_path, *[waiting(app)] if waiting else []))
    telemetry.segment("crashed", "1.4")
    telemetry.segment("crashed", "1.5")
    for number in (5, 6):
        app.now = day(number)
        telemetry.flush()
    own = Report.FromString(crash(0)(app)).fingerprint
    assert [list(ReportBatch.FromString(each).reports) for each in app.server.bodies] == [
        [Report(metric="crashed", fingerprint=own, time=day(5), segment="1.4", index=first)],
        [Report(metric="crashed", fingerprint=own, time=day(6), segment="1.5")],
    ]


def test_withdrawn_consent_forgets_what_was_carried_over(app, config, tmp_path):
    queue = shutil.copy(V1 / "queue.db", tmp_path)
    assert app.enabled(sender_file=queue).disable()
    assert app.enabled(sender_file=queue).flush() == 0


def test_every_sound_batch_is_sent_although_its_window_has_closed(app, config, tmp_path):
    first, second = (batch_of([report_of(config, "theme", "dark", now=day(n))]) for n in (1, 2))
    app.now = day(300)
    app.enabled(sender_file=queue_with(tmp_path, stamped=[first, first[:9], second])).flush()
    assert app.server.bodies == [first, second]


def test_a_locked_file_is_not_taken_for_a_new_device(app, config, tmp_path, monkeypatch):
    monkeypatch.setattr(carry_over, "_PATIENCE_SECONDS", 0.01)
    queue = shutil.copy(V1 / "queue.db", tmp_path)
    with closing(sqlite3.connect(queue, isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert not app.open(sender_file=queue).enable()
    app.enabled(sender_file=queue)
    expected = carry_over.from_client(sender_state(queue), 0).secret.hex()
    assert (app.folder / "hushtally-secret").read_text() == expected


@pytest.mark.parametrize(("content", "delivered"), [(None, 1), (b"damaged" * 100, 0)])
def test_a_missing_file_is_a_new_device_and_a_damaged_one_is_not(
    app, config, tmp_path, content, delivered
):
    if content:
        (tmp_path / "queue.db").write_bytes(content)
    assert flush_home_page(app, app.enabled(sender_file=tmp_path / "queue.db")) == delivered
    assert (tmp_path / "queue.db").exists() == bool(content)


def test_a_relative_path_is_fixed_when_telemetry_is_made(app, config, tmp_path, monkeypatch):
    queue = shutil.copy(V1 / "queue.db", tmp_path)
    monkeypatch.chdir(tmp_path)
    telemetry = app.open(sender_file="queue.db")
    monkeypatch.chdir(tmp_path.parent)
    assert telemetry.enable()
    expected = carry_over.from_client(sender_state(queue), 0).secret.hex()
    assert (app.folder / "hushtally-secret").read_text() == expected


def test_a_state_stands_in_for_a_missing_file_and_a_later_one_is_refused(app, config, tmp_path):
    app.now, state = 1_767_484_800, (V1 / "client.json").read_text()
    later = state.replace('"format_version":1', '"format_version":2')
    assert not app.open(client_state=later).enable()
    assert flush_home_page(app, app.enabled(sender_file=tmp_path / "no", client_state=state)) == 0


def test_the_first_flush_after_the_move_only_begins_a_period(app, tmp_path):
    telemetry = app.enabled(begun=False, sender_file=queue_with(tmp_path, crash(1)(app)))
    telemetry.segment("crashed", "1.4")
    assert telemetry.flush() == 0
    app.now += 86_400
    assert (telemetry.flush(), app.crashes()) == (1, [1])
