"""The forecast of relayed metrics, and the plan's two ways side by side."""

import numpy as np
import pytest

from hushtally.config.cover import configured_sigma
from hushtally.config.history import RecordedMetric
from hushtally.config.load import load_config
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.planning.forecast import Forecast, noise_warning
from tests.mechanisms.contract import tally_of
from tests.planning.test_conversion import FEW, KEY, TOP, converted, written
from tests.planning.test_plan import planned, rms
from tests.support.invoking import invoke

RELAY = f"""[relays.partner]\nurl = "https://relay.example.org/t"\npublic_key = "{KEY}"
private_key = "env:KEY"\ntoken = "env:TOKEN"\n"""


def listed(count):
    return f"values = {[f'v{n}' for n in range(count)]}"


CHOICE = f'mechanism = "randomized_response"\n{listed(20)}'
PLUGINS = f'mechanism = "padded_set"\nmax_items = 8\n{listed(100)}'
ERRORS = f'mechanism = "padded_set"\nmax_items = 3\n{listed(30)}'
NUMBER = f'mechanism = "histogram"\nedges = {list(range(21))}\ndefault = "none"'


def relayed_file(folder, *questions, epsilon=8):
    top = 'relay = "partner"\n' + TOP.replace("local_epsilon = 2", f"local_epsilon = {epsilon}")
    metrics = "".join(f"[metrics.m{n}]\n{each}\n" for n, each in enumerate(questions))
    return written(folder, top + RELAY + metrics)


def first_metric(folder, question, metrics, epsilon=8):
    path = relayed_file(folder, *[question] * metrics, epsilon=epsilon)
    return RecordedMetric.assumed(load_config(path).metrics["m0"])


@pytest.mark.parametrize(
    ("metrics", "question", "devices", "epsilon", "reference"),
    [
        *((4, CHOICE, 2000, *each) for each in ((4, 21), (6, 16), (8, 14))),
        *((4, CHOICE, 20_000, *each) for each in ((4, 34), (6, 18), (8, 15))),
        *((20, CHOICE, 20_000, *each) for each in ((4, 53), (6, 35), (8, 32))),
        (20, PLUGINS, 20_000, 8, 95),
        (20, ERRORS, 20_000, 8, 55),
    ],
    ids=lambda each: str(each)[13:24] or each,
)
def test_the_errors_of_an_independent_simulation(
    tmp_path, metrics, question, devices, epsilon, reference
):
    forecast = Forecast.of(first_metric(tmp_path, question, metrics, epsilon))
    assert forecast.errors(devices, 0.05).total == pytest.approx(reference, rel=0.06)


@pytest.mark.parametrize("question", [CHOICE, ERRORS, NUMBER], ids=["choice", "set", "number"])
@pytest.mark.parametrize("epsilon", [4, 8])
def test_the_error_of_the_real_encoder_and_estimator(tmp_path, question, epsilon):
    metric, generator = first_metric(tmp_path, question, 4, epsilon), np.random.default_rng(1)
    estimator, sigma = estimator_for(metric.mechanism), configured_sigma(metric)
    held = map(str, range(20)) if question == NUMBER else estimator.listed[:20]
    population, errors = dict.fromkeys(held, 100), []
    for _ in range(60):
        cells = tally_of(metric.mechanism, population, generator)
        noisy = cells + generator.normal(0, sigma, (2, len(cells))).sum(axis=0)
        errors += list(estimator.estimate(noisy, TallyNoise(2 * sigma**2)).raw[:20] - 100)
    promised = Forecast.of(metric).errors(2000, 0.05).total
    assert rms(np.array(errors)) == pytest.approx(promised, rel=0.08)


def test_only_an_error_that_matters_gets_a_warning(tmp_path):
    metric = first_metric(tmp_path, CHOICE, 4)
    assert noise_warning(metric, 2000) is None
    assert "swamps" in noise_warning(metric, 200)


def test_the_relayed_column_is_the_plan_of_the_converted_file(tmp_path):
    direct = planned(path := written(tmp_path, f"{TOP}{FEW}[metrics.n]\n{NUMBER}"))
    converted(path)
    lines = path.read_text(encoding="utf-8").splitlines()
    path.write_bytes("\n".join(e for e in lines if "release_epsilon" not in e).encode())
    for plan, way in ((direct, "direct"), (planned(path), "relayed")):
        column = direct["ways"][way]
        assert column["device_total"] == plan["device_total"]
        for each in plan["metrics"]:
            assert column["metrics"][each["metric"]]["std_error"] == each["std_error"]["total"]
    assert direct["ways"]["direct"]["operator_epsilon"] == direct["device_total"]
    assert direct["ways"]["relayed"]["operator_epsilon"] == 8


def test_a_relayed_plan_names_every_party_and_the_floor(tmp_path):
    result = invoke("plan", relayed_file(tmp_path, CHOICE, ERRORS, NUMBER))
    text = " ".join(result.stdout.split())
    assert "operator learns in a year 324 8 " in text  # 54 weeks of 3 metrics at epsilon 2
    assert "the operator and the readers learn at most epsilon 8 " in text
    assert "learns at most epsilon 12.06" in text
    assert "collude, only the local noise is left: epsilon 2,160 " in text
    assert "a small fleet wants few metrics and weekly windows" in text
    assert "whoever holds the reports" not in text
    assert "warning" not in result.stderr


@pytest.mark.parametrize("kind", ["yes-no", "string", "open-items", "table"])
def test_a_question_is_planned_both_ways(kind):
    ways = planned("--question", kind, "--clients", 20_000)["ways"]
    assert [ways[way]["operator_epsilon"] for way in ("direct", "relayed")] == [732, 8]
    direct, relayed = (ways[way]["metrics"]["planned"] for way in ("direct", "relayed"))
    assert relayed["std_error"] < direct["std_error"] / 2


def test_a_question_that_cannot_be_relayed_says_what_can():
    text = " ".join(invoke("plan", "--question", "unknown-string").stdout.split())
    assert "heavy_hitters has no relayed form" in text


def test_the_fit_gives_a_set_more_of_the_budget_and_lowers_the_error(tmp_path):
    before = planned(path := relayed_file(tmp_path, CHOICE, PLUGINS))["metrics"]
    path.write_bytes(invoke("plan", path, "--fit").stdout_bytes)
    choice, plugins = load_config(path).metrics.values()
    assert plugins.rho / choice.rho == pytest.approx(8**0.5, rel=0.05)
    old, new = (
        [e["std_error"]["total"] for e in each] for each in (before, planned(path)["metrics"])
    )
    assert np.hypot(*new) < 0.92 * np.hypot(*old)
