"""Every client passes the conformance suite, whose values are the server's."""

import shlex
import subprocess
import sys

import pytest

from tests.clients.conformance.generate import DATA, generated
from tests.clients.languages import MARKED_LANGUAGES, built_driver
from tests.support.deployment import ROOT

FAULTY = [sys.executable, ROOT / "tests/clients/conformance/faulty_driver.py"]


def run_suite(driver, *options):
    runner = [sys.executable, "-E", ROOT / "clients/conformance/run.py"]
    command = [*runner, *options, shlex.join(map(str, driver))]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_data_is_what_the_server_gives():
    stored = {file.name: file.read_text() for file in DATA.glob("*.json")}
    del stored["debug.json"]  # which is not generated
    assert stored == generated(), "run python -m tests.clients.conformance.generate"


@pytest.mark.slow
@pytest.mark.parametrize("language", MARKED_LANGUAGES)
def test_the_client_conforms(language, monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    done = run_suite([built_driver(language)])
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("fault", "cases", "message"),
    [
        ("counts cohorts from one", "hashes: example", 'expected {"hash": 36}, got {"hash": 55}'),
        ("draws its noise anew", "reports: page,", "sent [cohort, index, bits, indexes]"),
        ("turns numbers into text", "reports: home", 'the value 5, which counts as ["unknown"]'),
        ("ignores disable", "consent: withdrawn", "pending().enabled: expected false, got true"),
        ("ignores separate_metrics", "separate_metrics", 'got [["crashed", "linted", "shell"]]'),
        ("rounds its clock", "waits for the next window", "step 8, at 86399.999 s of day 0"),
        ("draws its noise anew", "lasting: kept_subset, b", "sent [cohort, index, bits, indexes]"),
        ("seals for another window", "envelopes: ", "an envelope does not open"),
        ("swaps a count", "debug: each call", 'expected "hushtally: counter: recorded 1" in'),
        ("declines with debug", "unchanged/count: a bad amount", "step 3 with debug"),
        ("ends", "no backlog", "the driver ended; its log ends:\nout of memory"),
        ("prints", "no backlog", "which is no JSON object"),
    ],
)
def test_a_faulty_driver_fails(fault, cases, message):
    done = run_suite([*FAULTY, fault], "-k", cases)
    assert message in done.stdout, done.stdout + done.stderr
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("options", "message"), [((), "cannot start"), (("-k", "nothing at all"), "no case has")]
)
def test_a_run_that_would_test_nothing_is_an_error(options, message, tmp_path):
    done = run_suite([tmp_path / "absent"], *options)
    assert message in done.stderr
    assert done.returncode == 2
