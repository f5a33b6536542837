"""An app that moves from Sender or Client, with the files that the first release wrote."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from hushtally_client import carry_over

from hushtally import Client, load_config
from hushtally.manifest.document import manifest_of
from tests.support.deployment import ROOT

FIRST_RELEASE = ROOT / "tests/formats/v1"
DAY = 86_400


@pytest.fixture
def config(app):
    config = load_config(FIRST_RELEASE / "hushtally.toml")
    app.manifest = json.dumps(manifest_of(config, strict=False))
    return config


def flush_home_page(app, telemetry):
    telemetry.set("home_page", "a.example")
    return telemetry.flush()


def sender_state(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("SELECT state FROM client").fetchone()[0]


@pytest.mark.parametrize("source", ["sender_file", "client_state"])
def test_the_noise_and_the_counts_carry_over(app, config, tmp_path, source):
    queue = shutil.copy(FIRST_RELEASE / "queue.db", tmp_path)
    client = Client(config, sender_state(queue))
    app.now = 1_800_000_000
    old = client.report("home_page", "a.example", now=app.now)  # p = 0 and q = 1 add no noise
    with closing(sqlite3.connect(queue)) as db, db:
        db.execute("UPDATE client SET state = ?", [client.state])
    telemetry = app.enabled(**{source: queue if source == "sender_file" else client.state})
    assert flush_home_page(app, telemetry) == 0
    app.now += DAY
    assert flush_home_page(app, app.open()) == 1
    (new,) = app.reports()
    assert (new.cohort, new.bits, new.time) == (old.cohort, old.bits, old.time + DAY)


def test_a_window_whose_count_was_forgotten_stays_full(app, config):
    app.now = 1_767_484_800
    telemetry = app.enabled(client_state=(FIRST_RELEASE / "client.json").read_text())
    assert flush_home_page(app, telemetry) == 0
    app.now += DAY
    assert flush_home_page(app, telemetry) == 1


def test_a_locked_file_is_not_taken_for_a_new_device(app, config, tmp_path, monkeypatch):
    monkeypatch.setattr(carry_over, "_PATIENCE_SECONDS", 0.01)
    queue = shutil.copy(FIRST_RELEASE / "queue.db", tmp_path)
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
    queue = shutil.copy(FIRST_RELEASE / "queue.db", tmp_path)
    monkeypatch.chdir(tmp_path)
    telemetry = app.open(sender_file="queue.db")
    monkeypatch.chdir(tmp_path.parent)
    assert telemetry.enable()
    expected = carry_over.from_client(sender_state(queue), 0).secret.hex()
    assert (app.folder / "hushtally-secret").read_text() == expected


def test_a_state_stands_in_for_a_missing_file_and_a_later_one_is_refused(app, config, tmp_path):
    app.now, state = 1_767_484_800, (FIRST_RELEASE / "client.json").read_text()
    later = state.replace('"format_version":1', '"format_version":2')
    assert not app.open(client_state=later).enable()
    assert flush_home_page(app, app.enabled(sender_file=tmp_path / "no", client_state=state)) == 0
