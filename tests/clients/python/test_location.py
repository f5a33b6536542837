"""Which folder a device uses, and when it uses none."""

import logging
import os
import sys

import pytest
from hushtally_client import Telemetry
from hushtally_client.location import folder_path


def use(telemetry):
    was_enabled = telemetry.enable()
    telemetry.segment("crashed", "1.5")
    telemetry.set("crashed", "yes")
    return was_enabled, telemetry.consent, telemetry.flush()


def test_a_relative_folder_stores_nothing_and_says_why(app, tmp_path, monkeypatch, caplog):
    (working := tmp_path / "working").mkdir()
    monkeypatch.chdir(working)
    app.folder = "telemetry"
    assert use(app.open()) == (False, "declined", 0)
    assert app.open().disable()
    assert list(working.iterdir()) == []
    assert (caplog.records[0].levelno, "is relative" in caplog.text) == (logging.WARNING, True)
    with pytest.raises(ValueError, match="is relative"):
        app.open(strict=True)


@pytest.mark.parametrize("home", ["", "relative", "{}/absent"])
@pytest.mark.parametrize("place", [{"app": "mytool"}, {"folder": "~/telemetry"}])
def test_without_a_home_even_a_strict_app_runs_on(app, tmp_path, monkeypatch, home, place):
    (working := tmp_path / "working").mkdir()
    monkeypatch.chdir(working)
    monkeypatch.setenv("HOME", home.format(working))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    telemetry = Telemetry(app.manifest, app.server.url, strict=True, **place)
    assert use(telemetry) == (False, "declined", 0)
    assert list(working.iterdir()) == []


@pytest.mark.parametrize(
    ("platform", "variable", "base"),
    [
        ("linux", None, ".local/state"),
        ("linux", "XDG_STATE_HOME", "named"),
        ("darwin", "XDG_STATE_HOME", "Library/Application Support"),
        ("win32", "LOCALAPPDATA", "named"),
    ],
)
def test_an_app_gets_the_platforms_folder(tmp_path, monkeypatch, platform, variable, base):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "named"))
    monkeypatch.setattr(sys, "platform", platform)
    assert folder_path(None, "mytool", strict=True) == str(tmp_path / base / "mytool/hushtally")


@pytest.mark.parametrize(
    ("folder", "name"), [(None, None), ("/a", "b"), ("", None), (None, ".."), (None, "a/b")]
)
def test_an_unclear_place_is_refused_at_once(folder, name):
    with pytest.raises(ValueError, match=r"app|empty"):
        folder_path(folder, name, strict=False)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's files")
@pytest.mark.parametrize("has_agreed", [True, False])
def test_a_run_under_sudo_leaves_the_owners_files_as_they_are(app, tmp_path, has_agreed):
    def files():
        return {each: each.is_file() and each.read_bytes() for each in home.rglob("*")}

    (home := tmp_path / "home").mkdir()
    app.folder = home / "app/telemetry"
    if has_agreed:
        app.enabled()
    for each in (home, *files()):
        os.chown(each, 54321, 54321)
    before = files()
    assert use(app.open()) == (False, "declined", 0)
    assert app.open().disable() != has_agreed
    assert files() == before
