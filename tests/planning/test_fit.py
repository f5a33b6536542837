"""`plan --fit`, and the plan of metrics that are sampled or lasting."""

import math
import tomllib
from dataclasses import replace
from itertools import permutations, product

import numpy as np
import pytest

from hushtally.config.device_total import device_total, epsilon_in_a_year
from hushtally.config.history import RecordedMetric
from hushtally.config.load import load_config
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.planning.forecast import Forecast
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.results.decode import estimate_alike
from hushtally.results.sums import sum_releases
from tests.mechanisms.contract import as_charged, metric_of, publish, seeded_noise, tally_of
from tests.planning.test_plan import planned, rms
from tests.support.invoking import invoke

TOP = """# Our tool, café edition.
start = 2026-01-05
window = "7d"
local_epsilon = 2
device_epsilon = 40
expected_reports = 200_000

[budgets.app]
epsilon = 8
delta = 1e-6
per = "365d"
reserve = 0.5
"""
METRICS = """
[metrics.crashed]  # the main question
mechanism = "randomized_response"
values = ["no", "yes"]
release_epsilon = "even"  # for a start
window = "1d"

# About commands.
[metrics.commands]
mechanism = "sampled_flags"
values = ["build", "test", "run", "fmt", "lint", "init", "add", "remove", "update", "doc"]

# About the shell.
[metrics.shell]
mechanism = "subset_selection"
values = ["bash", "zsh", "fish"]
lasting = true
"""
MORE = """
[metrics.build_ms]
mechanism = "histogram"
edges = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
default = "none"

[metrics.trial]
mechanism = "subset_selection"
[metrics.trial.fields]
arm = ["a", "b"]
converted = ["no", "yes"]

# About hosts.
[metrics.host]
mechanism = "local_hashing"
candidates = "hosts.txt"
"""


def written(folder, text=TOP + METRICS):
    (folder / "hosts.txt").write_text("\n".join(f"host{n}" for n in range(1200)))
    (path := folder / "tool.toml").write_text(text, encoding="utf-8")
    return path


def fitted(path, *options):
    """Saves the output in the file's place, and returns what was said beside it."""
    result = invoke("plan", path, "--fit", *options)
    path.write_bytes(result.stdout_bytes)
    return " ".join(result.stderr.split())


def rates(path):
    return {name: each.mechanism.one_in for name, each in load_config(path).metrics.items()}


def variance(metrics):
    return sum(Forecast.of(each).std_error(200_000, 0.01).total ** 2 for each in metrics)


def test_only_two_keys_change_and_both_bounds_are_used(tmp_path):
    path = written(tmp_path, text := TOP + METRICS + MORE)
    assert "--fit" in invoke("plan", path, exit_code=2).stderr
    said = fitted(path)
    assert said.startswith("Device total: a local epsilon of 40 in any 365 days")
    new = path.read_text(encoding="utf-8")

    def rest(text):
        lines = filter(None, text.splitlines())
        return [each for each in lines if not each.startswith(("one_in", "release_epsilon"))]

    assert rest(new) == rest(text)
    for kept in ("  # for a start\n", "\n\n# About commands.\n[", "\n\n# About hosts.\n["):
        assert kept in new
    plan = planned(path)
    assert (plan["device_total"], plan["budgets"][0]["runs_out"]) == (40, None)
    assert plan["privacy"][-1]["release"] > 7.5  # a year touches one more window than fits in it
    assert not (tmp_path / "ledger.db").exists()
    invoke("init", path)


@pytest.mark.parametrize("budget", ["epsilon = 8\ndelta = 1e-6", "epsilon = 8", "epsilon = 90"])
def test_no_other_division_has_less_error(tmp_path, budget):
    top = TOP.replace("epsilon = 8\ndelta = 1e-6", budget)
    fitted(path := written(tmp_path, top + METRICS))
    metrics = list(load_config(path).metrics.values())
    least, accounting = variance(metrics), metrics[0].budget_terms.accounting

    def sampled(metric, one_in):
        return replace(metric, mechanism=replace(metric.mechanism, one_in=one_in))

    options = []
    for metric in metrics:
        others = (sampled(metric, one_in) for one_in in range(365, 0, -1))
        by_cost = {epsilon_in_a_year(each): each for each in others}
        options.append([(cost, variance([each])) for cost, each in by_cost.items()])
    totals = (np.sum(each, axis=0) for each in product(*options))
    assert least <= 1.001 * min(total for cost, total in totals if cost <= 40)

    def given(metric, units):
        windows = math.ceil(metric.budget_terms.per / metric.windows.length)
        cost = accounting.cost(metric.release_epsilon, metric.rho) + units // windows
        return replace(metric, release_epsilon=accounting.left(cost))

    step = 53 * min(accounting.cost(each.release_epsilon, each.rho) for each in metrics) // 4
    for signs in permutations((1, -1, 0)):
        moved = [given(each, sign * step) for each, sign in zip(metrics, signs, strict=True)]
        assert least <= 1.0005 * variance(moved)


def test_without_a_bound_only_the_budget_is_divided(tmp_path):
    path = written(tmp_path, TOP.replace("device_epsilon = 40\n", "") + METRICS + "one_in = 3\n")
    even = variance(load_config(path).metrics.values())
    assert "each `one_in` stays as it is" in fitted(path)
    assert rates(path) == {"crashed": 1, "commands": 1, "shell": 3}
    assert variance(load_config(path).metrics.values()) < even


def test_a_lifetime_budget_keeps_its_epsilons(tmp_path):
    metrics = METRICS.split("# About commands")[0].replace('"even"', "0.25")
    path = written(tmp_path, TOP.replace('per = "365d"', "") + metrics)
    assert "never renews" in fitted(path)
    [metric] = load_config(path).metrics.values()
    assert (metric.release_epsilon, metric.mechanism.one_in) == (0.25, 20)


def test_the_starter_keeps_every_crash_report(tmp_path):
    invoke("init", path := tmp_path / "starter.toml")
    fitted(path, "--clients", 20_000)
    assert set(rates(path).values()) == {1}


def test_a_bound_that_cannot_be_met(tmp_path):
    path = written(tmp_path, TOP.replace("= 40", "= 11.9") + METRICS)
    refused = invoke("plan", path, "--fit", exit_code=2)
    assert ("the least device total is 12." in refused.stderr, refused.stdout) == (True, "")
    fitted(path := written(tmp_path, TOP.replace("= 40", "= 12") + METRICS))
    assert device_total(load_config(path)) == 12


@pytest.mark.slow
def test_a_recorded_metric_keeps_its_generation_and_can_go_back_to_it(tmp_path):
    path = written(tmp_path, TOP.replace("= 40", "= 2000") + METRICS + MORE)
    invoke("init", path)
    before = load_config(path).metrics

    def refit(old, new):
        text = path.read_text(encoding="utf-8")
        written(tmp_path, text.replace(f"device_epsilon = {old}", f"device_epsilon = {new}"))
        return fitted(path)

    def earlier(name):
        return [each.mechanism.fingerprint for each in load_config(path).metrics[name].earlier]

    refit(2000, 60)
    refit(60, 24)  # the ledger never had the one between
    assert all(earlier(name) == [each.mechanism.fingerprint] for name, each in before.items())
    assert "\n\n# About hosts.\n[metrics.host]" in path.read_text(encoding="utf-8")
    invoke("init", path)
    between = load_config(path).metrics
    assert "an `earlier` table" in refit(24, 2000)
    assert set(rates(path).values()) == {1}
    assert all(earlier(name) == [each.mechanism.fingerprint] for name, each in between.items())
    invoke("init", path)


def test_no_window_is_withheld_after_a_span_on_another_division(tmp_path):
    top = TOP.replace("device_epsilon = 40\n", "").replace("365d", "28d")
    invoke("init", path := written(tmp_path, top.replace("2026", "2024") + METRICS))
    with Ledger(load_config(path)) as ledger:
        for metric in ledger.config.metrics.values():
            start, length = metric.windows.start, metric.windows.length
            cells = np.zeros(metric.shape, int)
            windows = range(start, start + metric.budget_terms.per, length)
            ledger.charge([draft(metric, Tally(metric.name, each, cells)) for each in windows], 0)
    assert "of budget app is divided" in fitted(path)
    [budget] = planned(path)["budgets"]
    assert (budget["from_ledger"], budget["runs_out"]) == (True, None)


@pytest.mark.parametrize(
    "metrics",
    [
        '[metrics]\nm = { mechanism = "randomized_response", values = ["a", "b"] }\n',
        '[metrics]\nm.mechanism = "randomized_response"\nm.values = ["a", "b"]\n',
        '[metrics.m]\r\nmechanism = "randomized_response"\r\nvalues = ["a", "b"] # no end',
        '[metrics.m]\nmechanism = "subset_selection"\nfields.a = ["x"]\nfields.b = ["y", "z"]\n',
        '[metrics.m]\nmechanism="one_bit_mean"\nmaximum=9\nbudget="app"\n[budgets.b]\nepsilon=1',
        '[metrics.m]\nmechanism = "subset_selection"\nbudget = "app"\n[budgets.b]\nepsilon = 1\n'
        '[metrics.m.fields]\na = ["x"]\nb = ["y", "z"]\n',
    ],
    ids=["inline", "dotted", "windows", "dotted fields", "budget last", "split"],
)
def test_any_way_to_write_a_metric(tmp_path, metrics):
    invoke("init", written(tmp_path, TOP.replace("= 40", "= 200") + metrics))
    fitted(path := written(tmp_path, "\ufeff" + TOP + metrics))
    [metric] = load_config(path).metrics.values()
    assert [each.one_in for each in metric.mechanisms] == [3, 1]
    assert "release_epsilon" in tomllib.loads(path.read_text(encoding="utf-8"))["metrics"]["m"]
    invoke("init", path)


@pytest.mark.parametrize("options", ["", "a.toml --metric m", "a.toml --format json"])
def test_it_takes_a_whole_configuration(options):
    assert "give CONFIG" in invoke("plan", "--fit", *options.split(), exit_code=2).stderr


def test_one_sentence_names_what_cannot_be_answered_and_one_warning_the_noise(tmp_path):
    top = TOP.replace("device_epsilon = 40\n", "").replace("delta = 1e-6\n", "")
    result = invoke("plan", written(tmp_path, top + METRICS), "--clients", 8000, "--share", "3%")
    assert result.stdout.startswith("Device total: a local epsilon of 846 ")
    assert "cannot be answered: commands. " in " ".join(result.stdout.split())
    assert result.stderr.count("warning") == 1
    assert "crashed, commands" in result.stderr


def test_a_better_mechanism_keeps_how_the_metric_is_asked(tmp_path):
    metric = """[metrics.m]\nmechanism = "unary_encoding"\nvalues = ["a", "b", "c"]
    lasting = true\none_in = 4\ndescription = "Which?"\n"""
    block = planned(written(tmp_path, TOP + metric))["metrics"][0]["best"]["block"]
    new = tomllib.loads(block)["metrics"]["m"]
    assert new["description"] == "Which?"
    assert [(each["lasting"], each["one_in"]) for each in (new, *new["earlier"])] == [(True, 4)] * 2


@pytest.mark.parametrize(
    ("lasting", "one_in", "windows"),
    [(False, 4, 1), (False, 4, 8), (True, 1, 8), (True, 4, 2), (True, 4, 12)],
)
def test_the_error_of_sampled_and_lasting_windows(lasting, one_in, windows):
    """At this epsilon, the sampling and the two noises are all of a size."""
    mechanism = RandomizedResponse(
        values=("no", "yes"), local_epsilon=2.5, lasting=lasting, one_in=one_in
    )
    metric, generator, errors = metric_of(mechanism, "0.2"), np.random.default_rng(1), []
    drawn, sampler = ReleaseNoise.for_metric(metric), seeded_noise(metric, generator)
    for _ in range(500):
        held = np.arange(2000) < 600
        if not lasting:  # an event befalls other devices in each window
            held = generator.permuted(np.tile(held, (windows, 1)), axis=1)
        flips = generator.random((1 if lasting else windows, 2000)) < 1 / (1 + math.exp(2.5))
        sent = np.broadcast_to(held ^ flips, (windows, 2000))
        turns = generator.integers(one_in, size=(-(-windows // one_in), 2000))
        cells = np.zeros(2)
        for window in range(windows):
            heard = sent[window, turns[window // one_in] == window % one_in]
            cells += sampler(np.bincount(heard, minlength=2), drawn.scale)
        estimate = estimator_for(mechanism).estimate(cells, TallyNoise.of(drawn))
        errors.append(estimate.raw[1] / estimate.total - 0.3)
    promised = Forecast(metric, 2, windows).std_error(2000, 0.3).total
    if lasting and one_in > 1:  # a roll-up must allow for blocks that begin anywhere
        assert 0.65 * promised < rms(np.array(errors)) < promised
    else:
        assert rms(np.array(errors)) == pytest.approx(promised, rel=0.12)


def simulated_error(metric, clients, trials, generator):
    """Of published counts, as a share of the clients, over the values that 1% of them hold."""
    metric, mechanism = RecordedMetric.assumed(metric), metric.mechanism
    listed = estimator_for(mechanism).listed
    values = (mechanism.bucket_edges[:-1] if mechanism.name == "histogram" else listed)[:30]
    holders = dict.fromkeys(map(str, values), clients // 100)
    holders[str(values[0])] += clients - sum(holders.values())
    errors = []
    for _ in range(trials):
        heard = {value: generator.binomial(n, 1 / mechanism.one_in) for value, n in holders.items()}
        if len(listed) == 2:  # two million reports would take long, and their sum is binomial
            counts = np.array(list(heard.values()))
            flipped = generator.binomial(counts, 1 / (1 + math.exp(mechanism.epsilon)))
            cells = (counts - flipped + flipped[::-1]).reshape(mechanism.shape)
        else:
            cells = tally_of(mechanism, heard, generator)
        rows = publish(metric, np.stack([cells, *[0 * cells] * (metric.shape[0] - 1)]), generator)
        raw = {row.value: row.raw_count for row in rows.estimates if not row.segment}
        errors += (raw[value] / clients - 0.01 for value in listed[1 : len(values)])
    return rms(np.array(errors))


@pytest.mark.slow
def test_two_million_devices_have_the_fitted_errors(tmp_path):
    path = written(tmp_path, TOP.replace("= 40", "= 24") + METRICS + MORE.split("# About hosts")[0])
    fitted(path, "--clients", 2_000_000)
    metrics, generator = load_config(path).metrics, np.random.default_rng(1)
    for plan in planned(path, "--clients", 2_000_000)["metrics"]:
        metric = metrics[plan["metric"]]
        # About 300 errors give their size to within 4%.
        trials = 300 // (len(estimator_for(metric.mechanism).listed) - 1)
        error = simulated_error(metric, 2_000_000, trials, generator)
        assert error == pytest.approx(plan["std_error"]["total"], rel=0.15), metric.name


@pytest.mark.parametrize("windows", [1, 2, 4, 5, 6, 12])
def test_the_error_of_a_lasting_sampled_sum_is_the_one_that_its_result_states(windows):
    mechanism = RandomizedResponse(values=("no", "yes"), local_epsilon=1, lasting=True, one_in=4)
    metric, generator = metric_of(mechanism), np.random.default_rng(1)
    releases = []
    for number in range(windows):
        cells = tally_of(mechanism, {"no": 4950, "yes": 50}, generator)[None]
        tally = Tally("m", metric.windows.start + number * metric.windows.length, cells)
        releases.append(as_charged(draft(metric, tally, sampler=seeded_noise(metric, generator))))
    [decoded] = estimate_alike([sum_releases(metric, releases)])
    promised = Forecast(metric, 2, windows).errors(20_000, 0.01).total
    assert decoded.estimate.std_error[1] == pytest.approx(promised, rel=0.03)
