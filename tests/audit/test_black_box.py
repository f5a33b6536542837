"""`audit --client` on the Python client: as it is, and with one fault at a time."""

import json
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

from hushtally.audit.bounds import is_often_larger
from hushtally.config.load import load_config
from hushtally.mechanisms.registry import mechanism_names
from tests.support.deployment import ROOT, write_config
from tests.support.invoking import invoke

CONFIG = ROOT / "tests" / "clients" / "every_mechanism.toml"
HONEST = shlex.join([sys.executable, str(ROOT / "clients" / "python" / "driver.py")])
LEAK, WRONG = "privacy failure", "wrong estimates"


def failures(fault, metric, trials):
    driver = shlex.join([sys.executable, str(Path(__file__).with_name("faulty_driver.py")), fault])
    options = ("--metric", metric, "--trials", trials, "--format", "json")
    result = invoke("audit", CONFIG, "--client", driver, *options, exit_code=1)
    findings = json.loads(result.stdout)["findings"]
    return {each["check"]: each["detail"] for each in findings if each["verdict"] == "fail"}


@pytest.mark.slow
def test_the_python_client_passes_for_every_mechanism():
    metrics = load_config(CONFIG).metrics
    direct = set(mechanism_names()) - {"padded_set"}  # test_relayed.py has that one
    assert {each.mechanism.name for each in metrics.values()} == direct
    text = invoke("audit", CONFIG, "--client", HONEST, "--trials", 1000).stdout
    assert "No check failed." in text
    assert all(f"pass  {name}, distribution" in text for name in metrics)
    assert text.count("lifetime epsilon  ") == text.count("remembered noise: each") == 4
    assert "It measures the driver" in text


def test_metrics_without_a_default_pass_with_no_ledger(tmp_path):
    one_value = 'mechanism = "rappor"\nvalues = ["on"]\nf = 0.5\np = 0.75\nq = 0.25'
    more = f'[metrics.flag]\n{one_value}\nbudget = "app"\nrelease_epsilon = 0.1'
    config = write_config(tmp_path, more=more)
    assert (
        "No check failed." in invoke("audit", config, "--client", HONEST, "--trials", 1000).stdout
    )
    assert list(tmp_path.iterdir()) == [config]


# Each has about twice the trials at which it was always caught, or leaves nothing to chance.
@pytest.mark.parametrize(
    ("fault", "metric", "trials", "check", "words"),
    [
        ("little_noise", "crashed", 2000, "local epsilon (client)", "tells"),
        ("bad_value_unrandomized", "crashed", 2000, "local epsilon (bad values)", "null"),
        ("cohort_from_value", "home_page", 1000, "sampled fields", "the cohort is odd"),
        ("repeats", "crashed", 1000, "fresh noise", "linked"),
        ("redraws", "open_files", 1000, "lasting fields", "sampled indexes"),
        ("redraws_but_keeps_cohort", "search_engine", 2000, "remembered noise", "anew"),
        ("redraws", "minutes", 5000, "lifetime epsilon", "16 reports"),
        ("forgets_at_exit", "search_engine", 2000, "remembered noise", "anew"),
        ("one_secret", "search_engine", 2000, "remembered noise", "share noise"),
        ("one_noise_for_all_values", "search_engine", 2000, "remembered noise", "two values"),
        ("secret_for_each_value", "search_engine", 1000, "lasting fields", "cohort"),
    ],
)
@pytest.mark.slow
def test_a_leak_is_called_a_privacy_failure(fault, metric, trials, check, words):
    detail = failures(fault, metric, trials)[check]
    assert detail.startswith(LEAK)
    assert words in detail


@pytest.mark.parametrize(
    ("fault", "metric", "words"),
    [
        ("much_noise", "crashed", '"unknown"'),
        ("ascii_only", "home_page", "Cafe"),
        ("ignores_default", "crashed", "bad value null"),
    ],
)
def test_a_wrong_distribution_is_not_called_a_leak(fault, metric, words):
    failed = failures(fault, metric, 2000)
    assert words in failed["distribution"]
    assert all(detail.startswith(WRONG) for detail in failed.values())


def test_false_buckets_that_follow_the_true_one_are_caught():
    assert "the index less 1" in failures("lies_next_door", "home_page", 1000)["distribution"]


@pytest.mark.parametrize(
    ("fault", "metric", "words"),
    [
        ("unsorted", "shell", "server rejects reports as unsorted_indexes"),
        ("unsorted", "open_files", "ascending order"),
        ("no_fingerprint", "crashed", "expected the fingerprint"),
        ("long_bits", "theme", "expected 1 bytes of bits, got 2"),
        ("unknown_field", "crashed", "report.proto does not define"),
        ("one_short", "crashed", "asked for 1000 reports, got 999"),
    ],
)
def test_an_invalid_report_fails(fault, metric, words):
    assert words in failures(fault, metric, 1000)["valid reports"]


def test_only_a_larger_sample_is_often_larger():
    generator = np.random.default_rng(1)
    reference = generator.normal(size=4000)
    verdicts = [
        is_often_larger(generator.normal(mean, size=1000), reference, 1e-9) for mean in (-1, 0, 1)
    ]
    assert verdicts == [False, False, True]
