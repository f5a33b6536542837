"""Privacy rules 1 and 12 on a device. The conformance suite has their single cases."""

import json

import numpy as np
import pytest
from scipy import stats

from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.simulation import Simulation
from hushtally.wire import ReportBatch
from tests.mechanisms.contract import config_of, metric_of
from tests.support.deployment import day
from tests.support.devices import report_of


def test_the_cap_holds_and_the_state_stays_small_however_the_clock_jumps(app):
    app.enabled()
    for number in np.random.default_rng(0).integers(-3, 6, 150).cumsum().tolist():
        app.now = day(1000 + number)
        app.open().flush()
    times = [each.time for each in app.reports()]
    assert len(times) == len(set(times)) > 64
    state = json.loads((app.folder / "hushtally-state.json").read_text())
    assert len(state["used"]["crashed"]) <= 32


def test_only_the_randomized_fields_depend_on_what_was_recorded(app, tmp_path):
    for number, values in enumerate([[], ["no"], ["yes"], ["unlisted"], ["yes", None] * 3]):
        app.folder = tmp_path / str(number)
        telemetry = app.enabled()
        for value in values:
            telemetry.set("crashed", value)
        assert [telemetry.flush(), telemetry.flush()] == [1, 0]
    reports = app.reports()
    assert [each.index for each in reports] == [0, 0, 1, 0, 0]
    for each in reports:
        each.ClearField("index")
    assert reports == reports[:1] * 5


@pytest.mark.parametrize(
    "mechanism",
    [
        RandomizedResponse(values=("a", "b", "c"), local_epsilon=1),
        Rappor(bits=3, cohorts=2, f=0.5, p=0.25, q=0.75),
    ],
    ids=lambda mechanism: mechanism.name,
)
def test_devices_and_the_simulation_give_the_same_distribution(mechanism):
    metric = metric_of(mechanism)
    config = config_of(metric)
    real = [report_of(config, "m", "b", now=day(0)) for _ in range(3000)]
    batches = Simulation(metric, {"b": 1}, seed=0).batches(20_000, day(0))
    simulated = [report for batch in batches for report in ReportBatch.FromString(batch).reports]
    kinds = [report.SerializeToString().hex() for report in real + simulated]
    table = stats.contingency.crosstab(np.arange(len(kinds)) < len(real), kinds).count
    assert stats.chi2_contingency(table).pvalue > 1e-7
