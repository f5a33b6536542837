"""`init --relay`, and the steps that it prints."""

import json
import stat
import time
from types import SimpleNamespace

import pytest
from hushtally_client import Telemetry

from hushtally.base.times import DAY
from hushtally.cli import setting_up
from hushtally.config.load import load_config
from tests.support.invoking import invoke
from tests.support.relays import LocalRelay

URL = "https://relay.example.org/mytool"  # writing a starter contacts nothing


def test_it_asks_the_direct_starters_questions_weekly_with_a_key_of_its_own(tmp_path):
    invoke("init", tmp_path / "direct.toml")
    steps = invoke("init", path := tmp_path / "new folder/my.toml", "--relay", URL + "/").stderr
    assert "hushtally relay add FOLDER mytool" in steps
    direct, relayed = load_config(tmp_path / "direct.toml"), load_config(path)
    assert list(relayed.metrics) == list(direct.metrics)
    for name, new in relayed.metrics.items():
        old = direct.metrics[name]
        for key in ("description", "default", "segments"):
            assert getattr(new, key) == getattr(old, key)
        for key in ("domain", "lasting"):
            assert getattr(new.mechanism, key) == getattr(old.mechanism, key)
        assert (new.mechanism.relay, new.windows.length) == ("partner", 7 * DAY)
    relay, key = relayed.relay("partner"), path.with_name("my.key")
    assert (relay.url, relay.token) == (URL, "env:HUSHTALLY_RELAY_TOKEN")
    assert relay.private_key == f"file:{key}"
    assert stat.S_IMODE(key.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://relay.example.org/mytool", "https://"),
        ("relay.example.org/mytool", "is not a URL"),
        ("https://relay.example.org/", "names no project"),
    ],
)
def test_a_wrong_url_leaves_no_file(tmp_path, url, cause):
    assert cause in invoke("init", tmp_path / "my.toml", "--relay", url, exit_code=2).stderr
    assert not list(tmp_path.iterdir())


def test_it_replaces_neither_a_key_nor_a_configuration(tmp_path):
    (tmp_path / "my.key").write_text("mine")
    path = tmp_path / "my.toml"
    assert "never replaced" in invoke("init", path, "--relay", URL, exit_code=2).stderr
    assert ((tmp_path / "my.key").read_text(), path.exists()) == ("mine", False)
    invoke("init", path)
    assert "--fit --relay" in invoke("init", path, "--relay", URL, exit_code=2).stderr
    assert not (tmp_path / "ledger.db").exists()


@pytest.mark.slow
def test_the_steps_lead_from_apps_to_results(tmp_path, monkeypatch, without_noise):
    then, path = int(time.time()) - 16 * DAY, tmp_path / "my.toml"
    monkeypatch.setattr(setting_up, "time", SimpleNamespace(time=lambda: then))
    with LocalRelay(tmp_path / "partner", now=then) as relay:
        invoke("init", path, "--relay", relay.url)
        monkeypatch.setenv("HUSHTALLY_RELAY_TOKEN", relay.token)
        assert "warning" not in invoke("init", path, "--relay", relay.url).stderr
        manifest = invoke("manifest", path).stdout
        apps = [  # as many as one address may have
            Telemetry(manifest, folder=tmp_path / f"app{n}", max_wait=60, clock=lambda: relay.now)
            for n in range(70)
        ]
        for app in apps:
            app.enable()
            app.set("shell", "zsh")
        assert sum(app.flush() for app in apps) == 70  # the other metrics begin their period
        relay.move_to(then + 7 * DAY)
        for app in apps:
            app.segment("crashed", "1.5")
            app.set("crashed", "yes")
        assert sum(app.flush() for app in apps) == 4 * 70
        relay.move_to(int(time.time()))
        invoke("run", path, "--to", "now")
    results = [json.loads(e.read_bytes()) for e in (tmp_path / "releases").rglob("*.json")]
    assert sorted(each["metric"] for each in results) == sorted(2 * list(load_config(path).metrics))
    rows = [row for each in results for row in each["estimates"]]
    held = [e for e in rows if (e["segment"], e["value"]) in (("1.5", "yes"), ("", "zsh"))]
    # The devices' own noise changes 0.2 of these answers on average.
    assert sum(each["raw_count"] for each in held) == pytest.approx(210, abs=10)
