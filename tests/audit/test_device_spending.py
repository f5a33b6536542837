"""The checks of `lasting`, `one_in`, "none" and the device total, each with a fault to catch."""

import json
import random
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from hushtally.audit import library
from hushtally.audit.device_spending import audit_device_total, spent_in_a_year
from hushtally.audit.python_client import hashing, randomizers
from hushtally.audit.sampling import audit_sampling
from hushtally.config import device_total
from hushtally.config.load import load_config
from tests.support.deployment import ROOT
from tests.support.invoking import invoke

CONFIG = ROOT / "tests" / "clients" / "lasting_and_sampled.toml"
FAULTY = Path(__file__).with_name("faulty_driver.py")
LASTING = {"lasting reports", "local epsilon (devices)", "truth rate (devices)", "noise by value"}


def audited(*options, exit_code, config=CONFIG):
    """The findings by verdict, and then by subject and check."""
    result = invoke("audit", config, *options, "--format", "json", exit_code=exit_code)
    found = {"pass": {}, "fail": {}, "note": {}}
    for each in json.loads(result.stdout)["findings"]:
        found[each["verdict"]][each["subject"], each["check"]] = each["detail"]
    return found


def with_fault(fault, metric, trials=1000, exit_code=1):
    driver = shlex.join([sys.executable, str(FAULTY), fault])
    return audited("--client", driver, "--metric", metric, "--trials", trials, exit_code=exit_code)


@pytest.mark.parametrize(
    "options",
    [(), ("--client", shlex.join([sys.executable, str(ROOT / "clients/python/driver.py")]))],
    ids=["server", "client"],
)
@pytest.mark.slow
def test_the_python_library_passes_each_check(options):
    passed = audited(*options, "--trials", 2000, exit_code=0)["pass"]
    lasting = ("shell", "editor", "features", "memory")
    assert {key for key in passed if key[1] in LASTING} == {
        (e, c) for e in lasting for c in LASTING
    }
    assert {name for name, check in passed if check == "one_in"} == {"editor", "startup_ms"}
    assert "1,140" in passed["devices", "device total"]


def test_a_library_that_redraws_fails_the_audit(monkeypatch):
    monkeypatch.setattr(hashing.Memory, "coins", lambda *_: randomizers.FRESH)
    failed = audited("--metric", "editor", "--trials", 2000, exit_code=1)["fail"]
    assert set(failed) == {("editor", "lasting reports"), ("editor", "one_in")}


def test_a_library_that_sends_none_without_noise_fails_the_audit(monkeypatch):
    def randomize(metric, value, secret):
        while True:
            sent = randomizers.randomize(metric, value, secret)
            if value != "none" or (20, 5)[sent.cohort] in sent.indexes:
                return sent

    monkeypatch.setattr(library, "randomize", randomize)
    failed = audited("--metric", "startup_ms", "--trials", 40_000, exit_code=1)["fail"]
    assert ("startup_ms", "truth rate (client)") in failed


@pytest.mark.parametrize(
    ("fault", "metric", "trials", "check", "words"),
    [
        ("redraws", "shell", 1000, "lasting reports", "new noise"),
        ("forgets_at_exit", "shell", 1000, "lasting reports", "new noise"),
        ("secret_for_each_value", "memory", 1000, "lasting reports", "counts as the same"),
        ("new_stand_in", "editor", 1000, "lasting reports", "null"),
        ("one_secret", "shell", 1000, "truth rate (devices)", "devices share it"),
        ("no_lasting_noise", "shell", 6000, "local epsilon (devices)", "not the mechanism's"),
        ("one_noise_for_all_values", "shell", 4000, "noise by value", "not independent"),
        ("none_unrandomized", "startup_ms", 4000, "local epsilon (client)", '"none"'),
        ("answers_always", "startup_ms", 1000, "one_in", "7 windows of 7"),
        ("ignores_bound", "shell", 1000, "device total", "takes a manifest"),
    ],
)
@pytest.mark.slow
def test_a_faulty_client_is_caught(fault, metric, trials, check, words):
    failed = {key[1]: each for key, each in with_fault(fault, metric, trials)["fail"].items()}
    assert failed[check].startswith("privacy failure")
    assert words in failed[check]


def test_a_driver_that_cannot_say_its_windows_gets_a_note():
    assert list(with_fault("cannot_choose", "startup_ms", exit_code=0)["note"]) == [
        ("startup_ms", "one_in")
    ]


def seeded(*parts):
    return random.Random(repr(parts))


@pytest.mark.parametrize(
    ("place", "words"),
    [
        (lambda secret, block: seeded(secret, block).randrange(7), "at random"),
        (lambda secret, block: seeded(secret, block).randrange(8), "in no window"),
        (lambda secret, block: seeded(secret, block).randrange(6), "favour some windows"),
        (lambda secret, block: seeded(secret).randrange(7), "tells its window in the next"),
        (lambda secret, block: random.randrange(7), "chooses anew"),
    ],
)
def test_each_wrong_choice_of_windows_is_named(place, words):
    def chosen(secret, times):
        places = [place(secret, block) for block in range(len(times) // 7)]
        return [at % 7 == places[at // 7] for at in range(len(times))]

    finding = audit_sampling(load_config(CONFIG).metrics["startup_ms"], [chosen], 1000, 1e-9)
    assert words in finding.detail
    assert (finding.verdict == "pass") == (words == "at random")


def test_the_device_total_is_that_worked_out_by_hand():
    metrics = load_config(CONFIG).metrics
    reports = {"shell": 3, "editor": 123, "features": 16, "memory": 8}
    reports |= {"startup_ms": 54, "minutes": 366}
    assert {name: spent_in_a_year(each, 1) / 2 for name, each in metrics.items()} == reports
    assert [spent_in_a_year(metrics[name], 3) / 2 for name in ("shell", "startup_ms")] == [3, 162]


def test_a_total_over_the_bound_fails_the_audit(tmp_path):
    over = tmp_path / "hushtally.toml"
    over.write_text(CONFIG.read_text().replace("device_epsilon = 1140", "device_epsilon = 1139"))
    failed = audited("--metric", "shell", "--trials", 1000, exit_code=1, config=over)["fail"]
    assert list(failed) == [("devices", "device total")]
    assert "1,140 in 365 days, and device_epsilon is 1,139" in failed["devices", "device total"]


def test_an_understated_total_is_caught(monkeypatch):
    config = replace(load_config(CONFIG), device_epsilon=None)
    assert audit_device_total(config).verdict == "pass"
    monkeypatch.setattr(
        device_total, "windows_touched", lambda length, span=365 * 86_400: span // length
    )
    assert "the stated total is" in audit_device_total(config).detail
