"""A full disk, a folder that cannot be changed, and a lock that another process holds."""

import errno
import fcntl
import json
import os
import resource
from contextlib import contextmanager

import pytest
from hushtally_client import device


@contextmanager
def full_disk(room=0):
    """The kernel refuses to let any file grow past this size, even for root."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def locked(folder):
    with (folder / "hushtally-lock").open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(device, "_LOCK_SECONDS", 0.05)


@pytest.mark.parametrize("trouble", [lambda folder: full_disk(), locked], ids=["full", "locked"])
def test_nothing_is_sent_or_lost_while_storage_fails(app, trouble):
    telemetry = app.enabled()
    secret = (app.folder / "hushtally-secret").read_bytes()
    with trouble(app.folder):
        telemetry.set("crashed", "yes")
        delivered = telemetry.flush()
    assert (delivered, app.server.bodies) == (0, [])
    assert telemetry.flush() == 1
    assert app.crashes() == [1]
    assert (app.folder / "hushtally-secret").read_bytes() == secret


@pytest.mark.parametrize("trouble", [lambda folder: full_disk(), locked], ids=["full", "locked"])
def test_consent_can_be_withdrawn_while_storage_fails(app, trouble):
    telemetry, app.server.status = app.enabled(), 503
    assert telemetry.flush() == 0
    telemetry.set("crashed", "yes")
    with trouble(app.folder):
        telemetry.disable()
    assert not app.open().enabled
    assert not any(b"yes" in each.read_bytes() for each in app.folder.iterdir())
    app.server.status, app.now = 200, app.now + 3600
    assert app.enabled().flush() == 0
    assert len(app.server.bodies) == 1


def test_a_value_stays_if_its_report_cannot_be_counted(app, monkeypatch):
    telemetry, replace = app.enabled(), os.replace
    telemetry.set("crashed", "yes")

    def refuse_the_count(source, target):
        with open(source) as file:  # noqa: PTH123
            if '"body"' in file.read():
                raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse_the_count)
        assert telemetry.flush() == 0
    app.now += 60
    assert telemetry.flush() == 1
    assert app.crashes() == [1]


def test_a_folder_that_cannot_be_made_leaves_telemetry_off(app):
    app.folder.write_text("a file")
    telemetry = app.open()
    assert not telemetry.enable()
    telemetry.set("crashed", "yes")
    telemetry.disable()
    assert telemetry.flush() == 0
    assert telemetry.pending()["crashed"]["value"] is None
    with pytest.raises(FileExistsError):
        app.open(strict=True).enable()


def test_a_secret_that_cannot_be_read_is_not_replaced(app):
    telemetry, secret = app.enabled(), app.folder / "hushtally-secret"
    secret.rename(app.folder / "kept")
    secret.symlink_to(secret)  # fails to open, even for root
    assert telemetry.flush() == 0
    telemetry.disable()
    assert not telemetry.enable()
    assert secret.is_symlink()


@pytest.mark.parametrize("items", [0, 250])
def test_a_large_value_does_not_decide_whether_reports_leave(app, items):
    app.manifest = app.manifest_with_plugins
    telemetry = app.enabled(separate_metrics=True)
    with full_disk(room=4096):
        telemetry.set("plugins", [f"{each:0100}" for each in range(items)])
        delivered = telemetry.flush()
    assert delivered == 2


@pytest.mark.parametrize("crashes", [False, True])
def test_a_segment_that_was_not_saved_does_not_show_a_later_value(app, crashes):
    old = app.enabled()
    with locked(app.folder):
        old.segment("crashed", "1.4")
    if crashes:
        old.set("crashed", "yes")
    upgraded = app.open()
    upgraded.segment("crashed", "1.5")
    assert upgraded.flush() == 1
    assert [(each.segment, each.index) for each in app.reports()] == [("1.5", crashes)]


def test_consent_that_cannot_be_removed_is_reported_and_tried_again(app, monkeypatch):
    def refuse(path):
        raise OSError(errno.EROFS, "Read-only file system")

    telemetry = app.enabled()
    with monkeypatch.context() as patch:
        patch.setattr(os, "remove", refuse)
        assert not telemetry.disable()
        assert telemetry.flush() == 0
    assert telemetry.flush() == 0
    assert not app.open().enabled


def test_lost_files_give_no_second_report_through_disable_and_enable(app):
    telemetry = app.enabled()
    assert telemetry.flush() == 1
    for name in ("hushtally-secret", "hushtally-state.json"):
        (app.folder / name).unlink()
    assert telemetry.disable()
    assert app.enabled().flush() == 0


def test_a_lasting_value_outlives_a_file_that_cannot_be_rewritten(app, monkeypatch):
    manifest = json.loads(app.manifest)
    manifest["metrics"]["kept"] = manifest["metrics"]["crashed"] | {"lasting": True}
    app.manifest, replace = json.dumps(manifest), os.replace
    telemetry = app.enabled()
    for metric in ("crashed", "kept"):
        telemetry.set(metric, "yes")

    def refuse_the_values(source, target):
        if "values" in target:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", refuse_the_values)
        assert telemetry.flush() == 2
    for device_of_the_day in (telemetry, app.open()):
        app.now += 86_400
        assert device_of_the_day.flush() == 2
    assert [each.index for each in app.reports()] == [1, 1, 0, 1, 0, 1]
