"""The real command passes each client library, and catches a fault planted in its source."""

import json
import shlex
import shutil
import subprocess

import pytest

from tests.audit.test_relayed import ALL
from tests.clients.languages import LANGUAGES
from tests.support.covers import relayed_config
from tests.support.deployment import ROOT, hushtally

pytestmark = pytest.mark.clients

CONFIG = ROOT / "tests" / "clients" / "every_mechanism.toml"
# A source file in clients/LANGUAGE, a text that it holds once, and the text to put in its place.
# The fault must make randomized response lie at most about half as often as it should.
PLANTED_FAULTS = {
    "python": (
        "hushtally_client/randomizers.py",
        "if coins.chance((choices - 1) / (math.exp(epsilon) + choices - 1)):",
        "if coins.chance(1 / (math.exp(epsilon) + choices - 1)):",
    ),
    "typescript": (
        "src/randomizers.ts",
        "chance((choices - 1) / (Math.exp(epsilon) + choices - 1))",
        "chance(1 / (Math.exp(epsilon) + choices - 1))",
    ),
    "go": (
        "internal/randomizers/randomizers.go",
        "if coins.Chance(others / (math.Exp(epsilon) + others)) {",
        "if coins.Chance(1 / (math.Exp(epsilon) + others)) {",
    ),
    "java": (
        "src/main/java/hushtally/client/Randomizer.java",
        "if (chance((choices - 1) / (odds() + choices - 1))) {",
        "if (chance(1 / (odds() + choices - 1))) {",
    ),
}


def audit(folder, *options, config=CONFIG):
    """Builds the client in this folder. Returns the audit's exit code and its findings."""
    built = subprocess.run(["make", "-C", folder, "build"], capture_output=True, text=True)
    assert built.returncode == 0, built.stdout + built.stderr
    driver = shlex.quote(str(folder / "conformance-driver"))
    done = hushtally("audit", config, "--client", driver, "--format", "json", *options)
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)["findings"]


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_client_passes_for_every_mechanism(language):
    code, findings = audit(ROOT / "clients" / language, "--trials", 2000)
    assert [each for each in findings if each["verdict"] != "pass"] == []
    assert code == 0
    bounds = [each["low"] for each in findings if each["check"] == "local epsilon (client)"]
    assert len(bounds) == CONFIG.read_text(encoding="utf-8").count("[metrics.")
    assert sum(bounds) > 5  # the attack has power


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_client_passes_for_the_relayed_mechanisms(language, tmp_path):
    relayed_config(tmp_path, ALL, local_epsilon=1)
    config = tmp_path / "hushtally.toml"
    code, findings = audit(ROOT / "clients" / language, "--trials", 1000, config=config)
    assert [each for each in findings if each["verdict"] != "pass"] == []
    assert code == 0
    assert sum(each["check"] == "distribution" for each in findings) == 3


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_client_keeps_to_its_device_total(language):
    config = CONFIG.with_name("lasting_and_sampled.toml")
    code, findings = audit(ROOT / "clients" / language, "--trials", 1000, config=config)
    assert [each for each in findings if each["verdict"] != "pass"] == []
    assert code == 0
    assert {"lasting reports", "one_in", "device total"} <= {each["check"] for each in findings}


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_fault_planted_in_the_client_is_caught(language, tmp_path):
    file, right, wrong = PLANTED_FAULTS[language]
    copy = shutil.copytree(ROOT / "clients" / language, tmp_path / language, symlinks=True)
    source = (copy / file).read_text(encoding="utf-8")
    assert source.count(right) == 1
    (copy / file).write_text(source.replace(right, wrong), encoding="utf-8")
    code, findings = audit(copy, "--metric", "crashed", "--trials", 20_000)
    assert code == 1
    (epsilon,) = (each for each in findings if each["check"] == "local epsilon (client)")
    assert epsilon["verdict"] == "fail"
