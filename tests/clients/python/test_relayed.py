"""What the conformance suite cannot see of a relayed client."""

import json
import logging
import subprocess
import sys
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hushtally_client import Telemetry, randomizers, sealing
from hushtally_client.coins import Coins
from hushtally_client.manifest import read_manifest
from scipy.stats import chi2_contingency

from hushtally.manifest.document import manifest_of
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.wire.relay_pb2 import Post
from tests.clients.conformance.generate import suite_config
from tests.support.deployment import ROOT

DAY = 86_400


@pytest.fixture(scope="module")
def config():
    return suite_config("relayed.toml")


@pytest.fixture
def relay(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "clients/conformance")
    from runner.collector import Collector

    with closing(Collector()) as started:
        yield started


@pytest.fixture
def manifest(config, relay):
    whole = manifest_of(config)
    whole["relay"]["url"] = f"http://127.0.0.1:{relay.port}/project"
    return whole | {"metrics": {"crashed": whole["metrics"]["crashed--relayed"]}}


@pytest.fixture
def crashed(app, manifest):
    """A device whose next flush reports a crash."""
    telemetry = Telemetry(manifest, folder=app.folder, max_wait=60, clock=lambda: app.now)
    telemetry.enable()
    telemetry.flush()
    telemetry.set("crashed", True)
    app.now += DAY
    return telemetry


def posts(relay):
    return [each.body for each in relay.take_requests() if each.method == "POST"]


def test_a_failure_to_seal_uses_up_nothing(app, relay, crashed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sealing, "_SUITE", None)
        assert crashed.flush() == 0
    assert posts(relay) == []
    assert crashed.pending()["crashed"]["value"] == "yes"
    assert crashed.flush() == 1
    [body] = posts(relay)
    assert Post.FromString(body).SerializeToString() == body
    assert Post.FromString(body).parts[0].window == app.now // DAY * DAY


@pytest.mark.parametrize(("reason", "logged"), [("no_crowd", "no_crowd"), ("\x1b[2J", "no reason")])
def test_a_refused_part_is_logged(relay, crashed, caplog, reason, logged):
    relay.answers.append({"refused": {"crashed": reason, "another": "no_crowd"}})
    with caplog.at_level(logging.WARNING, "hushtally_client"):
        assert crashed.flush() == 0
    assert caplog.messages == [f"the relay refused crashed: {logged}"]


def without_cryptography(manifest, *arguments):
    program = "import sys, hushtally_client; hushtally_client.Telemetry(*sys.argv[1:], app='a')"
    command = [sys.executable, "-S", "-E", "-c", program, json.dumps(manifest), *arguments]
    return subprocess.run(command, cwd=ROOT / "clients/python", capture_output=True, text=True)


def test_only_a_relayed_app_needs_the_extra(app, manifest):
    assert "install hushtally-client[relay]" in without_cryptography(manifest).stderr
    assert without_cryptography(json.loads(app.manifest), app.server.url).returncode == 0


@pytest.mark.parametrize(
    ("name", "value", "text"),
    [
        ("kept_number--relayed", 25, "25"),
        ("kept_items--relayed", ["b"], "b"),
        ("kept_items--relayed", ["e", "a", "d", "b"], "a|b|d|e"),
    ],
)
def test_the_cells_are_distributed_as_the_servers(config, monkeypatch, name, value, text):
    metric, random, count = read_manifest(manifest_of(config)).metrics[name], np.random, 10_000
    metric.lasting = False
    monkeypatch.setattr(randomizers, "FRESH", Coins(random.default_rng(1).random))
    sent = (randomizers.randomize(metric, value, bytes(32)) for _ in range(count))
    own = Counter(tuple(each.indexes) or (each.position,) for each in sent)
    coins = SimulatedCoins(random.default_rng(2))
    encoded = config.metrics[name].mechanism.encode([text], np.zeros(count, int), coins)
    rows = encoded.indexes if metric.kind == "set" else encoded.index[:, None]
    servers = Counter(map(tuple, rows.tolist()))
    assert chi2_contingency([[own[each], servers[each]] for each in own | servers]).pvalue > 1e-4
