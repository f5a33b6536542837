import base64
import json
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from scipy import stats

from hushtally.client.client import Client, make_batch
from hushtally.config.load import load_config
from hushtally.errors import CapReachedError, UsageError
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.simulation import Simulation
from hushtally.wire import ReportBatch
from tests.mechanisms.contract import config_of, metric_of
from tests.support.deployment import day, write_config

ANSWERS = RandomizedResponse(values=("a", "b", "c"), local_epsilon=1)
# With no instantaneous noise, a report shows the permanent bits.
PERMANENT = config_of(metric_of(Rappor(bits=64, hashes=2, cohorts=64, f=0.5, p=0, q=1)))


def capped(cap):
    return config_of(metric_of(ANSWERS, max_reports_per_client=cap))


def test_a_client_loads_neither_beam_nor_scipy(tmp_path):
    more = '[metrics.page]\nmechanism = "rappor"\nbits = 16\nf = 0.5\np = 0.5\nq = 0.75\n'
    more += 'candidates = ["a"]\nbudget = "app"\nrelease_epsilon = 1'
    program = """
import sys
from hushtally import Client, load_config, make_batch
client = Client(load_config(sys.argv[1]))
make_batch([client.report("crashed", "yes"), client.report("page", "a")])
print(*sys.modules)
"""
    command = [sys.executable, "-c", program, write_config(tmp_path, more=more)]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "hushtally.mechanisms.rappor" in loaded
    assert not loaded & {"apache_beam", "scipy", "opendp"}


def test_the_cap_holds_across_saved_state_and_renews_with_the_window():
    client = Client(capped(2))
    assert client.report("m", "a", now=day(0) + 500).time == day(0)
    client = Client(capped(2), client.state)
    client.report("m", "b", now=day(0) + 600)
    for each in (client, Client(capped(2), client.state)):
        with pytest.raises(CapReachedError):
            each.report("m", "a", now=day(1) - 1)
    assert client.report("m", "a", now=day(1)).time == day(1)


def test_a_clock_set_back_does_not_renew_the_cap():
    client = Client(capped(1))
    for number in range(50):
        client.report("m", "a", now=day(number))
    client = Client(capped(1), client.state)
    for number in range(50):
        with pytest.raises(CapReachedError):
            client.report("m", "a", now=day(number))


@pytest.mark.parametrize("ahead", [45, 5000])
def test_a_clock_that_ran_ahead_neither_silences_the_device_nor_renews_the_cap(ahead):
    client, wrong = Client(capped(2)), range(ahead, ahead + 50)
    for number in [*range(5), *wrong, *range(5, 45)]:
        client = Client(capped(2), client.state)
        assert [client.report("m", "a", now=day(number)).time for _ in "12"] == [day(number)] * 2
    for number in [*range(45), *wrong]:
        with pytest.raises(CapReachedError):
            client.report("m", "a", now=day(number))


def test_the_cap_holds_and_the_state_stays_small_however_the_clock_jumps():
    config, stamped = capped(2), Counter()
    client, report = Client(config), Client(config).randomize("m", "a")
    for number in np.random.default_rng(0).integers(-3, 4, 3000).cumsum().tolist():
        client = Client(config, client.state)
        with suppress(CapReachedError):
            stamped[client.stamp(report, now=day(1000 + number)).time] += 1
    assert (max(stamped.values()), len(stamped) > 100) == (2, True)
    assert len(client.state) < 1000


def test_the_cap_holds_when_an_upgrade_lengthens_the_window(tmp_path):
    hourly = Client(load_config(write_config(tmp_path, more='window = "1h"')))
    hourly.report("crashed", "no", now=day(0) + 7200)
    daily = Client(load_config(write_config(tmp_path)), hourly.state)
    with pytest.raises(CapReachedError):
        daily.report("crashed", "no", now=day(0) + 9000)


def test_a_report_from_other_parameters_does_not_use_the_cap():
    client = Client(capped(1))
    with pytest.raises(UsageError, match="have changed"):
        client.stamp(Client(PERMANENT).randomize("m", "a"), now=day(0))
    assert client.report("m", "a", now=day(0)).time == day(0)


def test_only_a_stamped_report_counts_against_the_cap():
    client = Client(capped(1))
    with pytest.raises(UsageError, match="not among"):
        client.report("m", "unlisted", now=day(0))
    waiting = [client.randomize("m", "a") for _ in range(3)]
    assert client.stamp(waiting[0], now=day(0)).time == day(0)


def test_cohort_and_remembered_noise_survive_saved_state():
    client = Client(PERMANENT)
    first = client.randomize("m", "a")
    restored = Client(PERMANENT, client.state)
    assert restored.randomize("m", "a") == first
    assert restored.randomize("m", "b").cohort == first.cohort
    assert restored.randomize("m", "b").bits != first.bits
    assert Client(PERMANENT).randomize("m", "a").bits != first.bits


def test_what_a_secret_derives_never_changes():
    """A change would redraw the remembered noise of every device that has saved its state."""
    secret = base64.b64encode(bytes(range(32))).decode()
    state = json.dumps({"format_version": 1, "secret": secret, "sent": {}})
    report = Client(PERMANENT, state).randomize("m", "example.org")
    assert (report.cohort, report.bits.hex()) == (46, "9462144240900a04")


@pytest.mark.parametrize("state", ["", "{}", '{"format_version": 1, "secret": "", "sent": {}}'])
def test_damaged_state_is_refused(state):
    with pytest.raises(UsageError, match="damaged"):
        Client(PERMANENT, state)


def test_each_batch_has_its_own_id():
    assert len({ReportBatch.FromString(make_batch([])).id for _ in range(3)}) == 3


@pytest.mark.parametrize(
    "mechanism",
    [ANSWERS, Rappor(bits=3, cohorts=2, f=0.5, p=0.25, q=0.75)],
    ids=lambda mechanism: mechanism.name,
)
def test_clients_and_the_simulation_give_the_same_distribution(mechanism):
    metric = metric_of(mechanism)
    config = config_of(metric)
    real = [Client(config).report("m", "b", now=day(0)) for _ in range(3000)]
    batches = Simulation(metric, {"b": 1}, seed=0).batches(20_000, day(0))
    simulated = [report for batch in batches for report in ReportBatch.FromString(batch).reports]
    kinds = [report.SerializeToString().hex() for report in real + simulated]
    table = stats.contingency.crosstab(np.arange(len(kinds)) < len(real), kinds).count
    assert stats.chi2_contingency(table).pvalue > 1e-7
