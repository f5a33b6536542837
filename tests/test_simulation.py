"""Simulated clients keep to `lasting` and `one_in`."""

from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from benchmarks.changes import one_metric
from hushtally.base.times import DAY
from hushtally.cli import main
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.privacy.tally import Reports
from hushtally.simulation import Simulation
from tests.mechanisms.contract import cases_by_mechanism, metric_of
from tests.support.deployment import START

CASES = {name: cases[0] for name, cases in cases_by_mechanism().items()}


def sent(mechanism, population, clients, day, seed=1, fleet=None):
    simulation = Simulation(metric_of(mechanism), population, seed, fleet)
    payloads = Reports.joined(list(simulation.reports(clients, START + day * DAY))).payloads
    return np.column_stack(list(vars(payloads).values())), simulation


@pytest.mark.parametrize("name", [e for e in CASES if CASES[e].mechanism.remembers_noise is False])
def test_a_lasting_client_repeats_its_report_however_many_others_there_are(name):
    mechanism, population = replace(CASES[name].mechanism, lasting=True), CASES[name].population
    first = sent(mechanism, population, 200, 0)[0]
    assert (sent(mechanism, population, 300, 5)[0][:200] == first).all()
    assert (sent(mechanism, population, 200, 5, seed=None, fleet=1)[0] == first).all()
    assert (sent(mechanism, population, 200, 0, seed=2)[0] != first).any()


def test_rappor_keeps_its_cohort_and_draws_its_instantaneous_noise_anew():
    case = CASES["rappor"]
    mechanism = replace(case.mechanism, lasting=True)
    first, second = (sent(mechanism, case.population, 200, day)[0] for day in (0, 1))
    assert (first[:, 0] == second[:, 0]).all()
    assert (first != second).any()


def test_each_client_answers_in_one_window_of_each_block():
    values = tuple(map(str, range(50)))
    mechanism = RandomizedResponse(values=values, local_epsilon=1, lasting=True)
    population = dict.fromkeys(values, 1)
    days = [sent(replace(mechanism, one_in=3), population, 6000, day) for day in range(6)]
    answers = [each[:, 1] for each, _ in days]
    assert [len(each) for each in answers] == [each.sent for _, each in days]
    assert [len(each) for each in answers] == pytest.approx([2000] * 6, abs=150)
    assert days[0][1].truth.total() == 6000
    one, other = (np.sort(np.concatenate(each)) for each in (answers[:3], answers[3:]))
    assert len(one) == 6000
    assert (one == other).all()
    assert not np.array_equal(answers[0], answers[3])


def test_the_command_says_how_many_clients_answered(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = 'mechanism = "randomized_response"\nvalues = ["a", "b"]\nlocal_epsilon = 1\none_in = 2'
    (tmp_path / "h.toml").write_text(one_metric(keys))
    (tmp_path / "p.csv").write_text("value,count\na,1\n")
    command = "simulate h.toml --metric m --population p.csv --clients 500 --seed 1 --truth t.csv"
    written = 0
    for day in ("2026-01-05", "2026-01-06"):
        said = CliRunner().invoke(main, f"{command} --at {day} --out {day}.tfrecord").output
        assert "from one in 2 of 500 clients" in said
        written += int(said.split()[1])
    assert written == 500
    assert (tmp_path / "t.csv").read_text().split() == ["value,count", "a,500"]
