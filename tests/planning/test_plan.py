import json
import math
import os
from dataclasses import replace

import numpy as np
import pytest

from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.parts.tally_kinds import LIST, PLAIN, TallyKind
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.unary_encoding import UnaryEncoding
from hushtally.planning.forecast import Forecast
from hushtally.planning.plan import plan_from_config
from hushtally.planning.reach import Goal
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from tests.mechanisms.contract import (
    Trials,
    config_of,
    metric_of,
    raw_and_detected,
    seeded_laplace,
    tally_of,
)
from tests.support.deployment import ROOT, START
from tests.support.invoking import invoke

TOP = 'start = 2026-01-01T00:00:00Z\nwindow = "1d"\n'
RAPPOR = """[budgets.app]
epsilon = 10
reserve = 1
[metrics."home.page"]
mechanism = "rappor"
bits = 128
hashes = 2
cohorts = 16
f = 0.5
p = 0.5
q = 0.75
candidates = ['a"b', 'c\\d', "é\\u001b"]
segments = ["x", "y"]
window = "12h"
max_reports_per_client = 3
expected_reports = 30000
budget = "app"
release_epsilon = 0.5
"""
VALUES = tuple(f"v{i}" for i in range(16))
CLIENTS = 2000
TRIALS = int(os.environ.get("PLANNING_TRIALS", "400"))
SKETCH = {"candidates": VALUES, "local_epsilon": 3, "columns": 32, "rows": 32}
SIMULATED = {
    "yes/no": metric_of(RandomizedResponse(values=VALUES[:2], local_epsilon=0.5)),
    "response": metric_of(RandomizedResponse(values=VALUES, local_epsilon=5)),
    "laplace": metric_of(RandomizedResponse(values=VALUES, local_epsilon=5), "0.05"),
    "unary": metric_of(UnaryEncoding(values=VALUES, local_epsilon=2)),
    "hashing": metric_of(LocalHashing(candidates=VALUES, cohorts=64, local_epsilon=2), "0.5"),
    "count mean sketch": metric_of(CountMeanSketch(**SKETCH, chosen_tally=PLAIN), "4"),
    "hadamard sketch": metric_of(HadamardSketch(**SKETCH, chosen_tally=PLAIN)),
    "d bit flip": metric_of(DBitFlip(buckets=16, d=4, local_epsilon=2)),
    "basic rappor": metric_of(Rappor(values=VALUES, f=0.5, p=0.25, q=0.75)),
    "rappor": metric_of(
        Rappor(
            candidates=VALUES[:8],
            bits=32,
            hashes=2,
            cohorts=4,
            f=0.25,
            p=0.25,
            q=0.75,
            decoder="least_squares",
        ),
        "2",
    ),
}


def planned(*arguments):
    return json.loads(invoke("plan", *arguments, "--format", "json").stdout)


def written(folder, text):
    path = folder / "hushtally.toml"
    path.write_text(TOP + text, encoding="utf-8")
    return path


def plan_of(metric, share=0.01):
    plan = plan_from_config(
        config_of(metric), Goal(share=share), metric=None, clients=CLIENTS, group=1
    )
    return plan.metrics[0]


@pytest.mark.parametrize("name", SIMULATED)
@pytest.mark.slow
def test_the_smallest_share_has_its_predicted_error_and_is_detected_four_times_in_five(name):
    metric = SIMULATED[name]
    share = plan_of(metric).detection.smallest_share
    holders = round(share * CLIENTS)
    population = dict(
        zip(estimator_for(metric.mechanism).listed, (holders, CLIENTS - holders), strict=False)
    )
    generator = np.random.default_rng(1)
    tallies = [tally_of(metric.mechanism, population, generator) for _ in range(TRIALS)]
    raw, detected = raw_and_detected(metric, tallies, generator)
    ratio = plan_of(metric, share).std_error.total * CLIENTS / rms(raw[:, 0] - holders)
    power = detected[:, 0].mean()
    print(f"{name}: predicted/simulated {ratio:.3f}, detected {power:.3f}")
    assert ratio == pytest.approx(1, abs=0.1)
    assert 0.74 <= power <= 0.9  # where a few holders suffice, one more adds much power


def rms(errors):
    return math.sqrt(np.mean(errors**2))


def zipf(values, clients):
    weights = 1 / np.arange(1, len(values) + 1)
    counts = np.diff((np.cumsum(weights) / weights.sum() * clients).round(), prepend=0)
    return dict(zip(values, counts.astype(int), strict=True))


@pytest.mark.parametrize(
    "mechanism",
    [
        LocalHashing(cohorts=32, local_epsilon=3),
        CountMeanSketch(columns=16, rows=32, local_epsilon=6, chosen_tally=PLAIN),
        CountMeanSketch(columns=16, rows=32, local_epsilon=6, chosen_tally=TallyKind(LIST)),
        HadamardSketch(columns=16, rows=16, local_epsilon=4, chosen_tally=PLAIN),
        HadamardSketch(columns=16, rows=16, local_epsilon=4, chosen_tally=TallyKind(LIST)),
    ],
    ids=lambda each: f"{each.name} {each.tally_kind}",
)
def test_collisions_are_predicted_for_the_population_that_the_plan_names(mechanism):
    generator, clients, errors = np.random.default_rng(1), 20_000, []
    for trial in range(TRIALS // 20):
        values = tuple(f"{trial} {rank}" for rank in range(100))  # other names, other hashes
        metric = metric_of(replace(mechanism, candidates=values), "10")
        population = zipf(values, clients)
        tally = tally_of(metric.mechanism, population, generator)
        errors.append(raw_and_detected(metric, [tally], generator)[0] - list(population.values()))
    ratio = Forecast(metric, 100).errors(clients, 0.005).total / rms(np.array(errors))
    print(f"collisions, {mechanism.name} {mechanism.tally_kind}: {ratio:.3f}")
    assert ratio == pytest.approx(1, abs=0.1)
    assert "100 values whose counts fall as 1/rank" in plan_of(metric).assumption


def test_heavy_hitters_are_planned_for_a_string_of_full_length():
    mechanism = HeavyHitters(max_length=3, threshold=0.1, cohorts=32, local_epsilon=3)
    population = {"abc": 400, "x": 400} | zipf([f"{rank:03}" for rank in range(30)], 1200)
    generator, noise = np.random.default_rng(1), TallyNoise.of(ReleaseNoise(1))
    tallies = (tally_of(mechanism, population, generator) for _ in range(TRIALS))
    noisy = (seeded_laplace(generator)(each, 1).astype(float) for each in tallies)
    raw = np.array(
        [estimator_for(mechanism).estimate_part(each, noise, ["abc", "x"]).raw for each in noisy]
    )
    plan = plan_of(metric_of(mechanism), 400 / CLIENTS)
    full, short = (plan.std_error.total * CLIENTS / rms(each - 400) for each in raw.T)
    print(f"heavy hitters: {full:.3f}, and {short:.3f} for one byte")
    assert full == pytest.approx(1, abs=0.1)
    assert short > 1.5
    assert "a string of all 3 bytes" in plan.assumption


def test_the_error_of_a_mean_is_in_its_unit():
    metric = metric_of(OneBitMean(maximum=3600, local_epsilon=1), "0.05")
    plan = plan_of(metric)
    ratio = plan.std_error.total / rms(Trials(metric, {"1800": CLIENTS}, TRIALS, {"": 1800}).error)
    print(f"mean: {ratio:.3f}")
    assert ratio == pytest.approx(1, abs=0.1)
    assert (plan.mean_up_to, plan.detection, plan.best) == (3600, None, None)


def test_a_million_clients_at_a_tenth_cannot_see_one_in_a_hundred():
    numbers = ("--local-epsilon", 0.1, "--clients")
    assert "A 1% share cannot be seen." in invoke("plan", *numbers, 2**20).stdout
    [metric] = planned(*numbers, 2**20)["metrics"]
    error = math.exp(0.05) / math.expm1(0.1) / 2**10
    assert metric["std_error"]["total"] == pytest.approx(error, rel=1e-3)
    assert metric["detection"]["smallest_share"] == pytest.approx(2.4865 * error, rel=0.01)
    needed = metric["detection"]["clients_needed"]
    assert "A 1% share can be seen." in invoke("plan", *numbers, needed).stdout
    assert "cannot be seen" in invoke("plan", *numbers, needed - 1).stdout


def test_eight_twice_a_day():
    plan = planned("--local-epsilon", 8, "--reports-per-day", 2, "--group", 3)
    assert [list(each.values()) for each in plan["privacy"]] == [
        ["day", 32, 2, 96, 6, 30, 90, None],
        ["week", 128, 8, 384, 24, 30, 90, None],
        ["year", 5856, 366, 17568, 1098, 390, 1170, None],
    ]
    assert plan["metrics"][0]["lifetime_epsilon"] is None


@pytest.mark.parametrize(
    ("values", "release", "best"),
    [(2, 1, "randomized_response"), (30, 100, "subset_selection"), (5000, 1, "local_hashing")],
)
def test_the_pasted_block_loads_and_has_the_promised_error(tmp_path, values, release, best):
    numbers = ("--values", values, "--release-epsilon", release, "--reports-per-day", 2)
    [promised] = planned(*numbers, "--local-epsilon", 0.5)["metrics"]
    assert promised["mechanism"] == promised["best"]["mechanism"] == best
    assert promised["std_error"]["total"] == pytest.approx(
        min(promised["best"]["std_errors"].values())
    )
    (tmp_path / "planned.txt").write_text("".join(f"v{i}\n" for i in range(values)))
    pasted = planned(written(tmp_path, promised["best"]["block"]))
    assert pasted["metrics"][0]["std_error"] == promised["std_error"]
    assert pasted["budgets"][0]["runs_out"] is None


def test_a_configuration_without_a_ledger(tmp_path):
    path = written(tmp_path, RAPPOR)
    plan = planned(path)
    assert list(tmp_path.iterdir()) == [path]
    [metric] = plan["metrics"]
    assert metric["clients"] == 10_000
    assert metric["lifetime_epsilon"] == pytest.approx(4.3944, abs=1e-4)
    assert "value changes" in metric["lifetime_note"]
    assert plan["privacy"][1]["local"] == pytest.approx(15 * 3 * 1.0743, abs=0.01)
    assert plan["budgets"][0]["runs_out"] == "2026-01-10T00:00:00Z"
    [old] = load_config(path).metrics.values()
    pasted = RAPPOR[: RAPPOR.index("[metrics.")] + metric["best"]["block"]
    [new] = load_config(written(tmp_path, pasted)).metrics.values()
    assert new.earlier[0].mechanism.fingerprint == old.mechanism.fingerprint
    assert new.mechanism.candidates == old.mechanism.candidates
    assert replace(new, earlier=(), mechanism=old.mechanism) == old
    forgetful = written(tmp_path, RAPPOR.replace("f = 0.5", "f = 0"))
    assert "f = 0 no noise is remembered" in invoke("plan", forgetful).stdout


def test_the_ledger_is_read_and_left_as_it_was(tmp_path):
    path = written(tmp_path, RAPPOR.replace("release_epsilon = 0.5", "release_epsilon = 5"))
    config = RecordedConfig.assumed(load_config(path))
    Ledger.create(config)
    [metric] = config.metrics.values()
    with Ledger(config) as ledger:
        ledger.charge([draft(metric, Tally(metric.name, START, np.zeros(metric.shape, int)))], 0)
    before = (tmp_path / "ledger.db").read_bytes()
    [budget] = planned(written(tmp_path, RAPPOR))["budgets"]
    assert (budget["runs_out"], budget["from_ledger"]) == ("2026-01-05T12:00:00Z", True)
    refused = planned(written(tmp_path, RAPPOR.replace("bits = 128", "bits = 32")))
    assert "assumes that nothing is spent" in refused["notes"][0]
    assert (tmp_path / "ledger.db").read_bytes() == before


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples/mechanisms").glob("*.toml")), ids=lambda path: path.stem
)
def test_every_mechanism_can_be_planned(path):
    text = invoke("plan", path).stdout
    assert f": {path.stem}, local epsilon" in text
    assert ("Hash collisions" in text) == path.stem.endswith(("hashing", "sketch", "hitters"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--clients 0", "clients: is 0"),
        ("--share nan", "share: is nan"),
        ("--share 5", "such as 0.01 or 1%"),
        ("--share x%", "is not a number"),
        ("--local-epsilon nan", "local_epsilon: is nan"),
        ("--release-epsilon 0", "release_epsilon: is 0"),
        ("--release-epsilon 1e8", "release_epsilon: is 1E+8; write a number above 0 and at most"),
        ("--release-epsilon 1e10", "at most 10,000,000,"),
        ("--values 1", "values: is 1"),
        ("--group 0", "group: is 0"),
        ("--metric m", "give CONFIG too"),
        ("some.toml --values 3", "--values cannot be used with CONFIG"),
    ],
)
def test_bad_usage_names_its_cause(arguments, message):
    assert message in invoke("plan", *arguments.split(), exit_code=2).stderr
