"""Plans that start from a question, and their segments and days against simulation."""

import math
from dataclasses import replace

import numpy as np
import pytest

from hushtally.config.load import load_config
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.planning.plan import plan_from_config
from hushtally.planning.reach import Goal
from hushtally.privacy.noise import ReleaseNoise
from tests.mechanisms.contract import config_of, metric_of, publish, seeded_noise, tally_of
from tests.planning.test_plan import planned, rms
from tests.support.invoking import invoke

YES_NO = RandomizedResponse(values=("no", "yes"), local_epsilon=2)


def plan_of(metric, clients, **goal):
    config = config_of(metric)
    return plan_from_config(config, Goal(**goal), metric=None, clients=clients, group=1).metrics[0]


def summed_counts(metric, population, windows, generator):
    """The raw counts of so many windows of fresh reports, each with its own release noise."""
    drawn, sampler = ReleaseNoise.for_metric(metric), seeded_noise(metric, generator)
    tallies = (tally_of(metric.mechanism, population, generator) for _ in range(windows))
    cells = sum(sampler(each, drawn.scale) for each in tallies).astype(float)
    return estimator_for(metric.mechanism).estimate(cells, TallyNoise.of(drawn)).raw


@pytest.mark.parametrize(
    ("question", "best"),
    [
        ("yes-no", "randomized_response"),
        ("choice --values 3", "subset_selection"),
        ("choice --values 36", "subset_selection"),
        ("string", "local_hashing"),
        ("unknown-string --max-length 8", "heavy_hitters"),
        ("items", "sampled_flags"),
        ("open-items --max-items 3", "set_hashing"),
        ("number", "histogram"),
        ("number --minimum 0 --maximum 100", "histogram"),
        ("table --fields 4x2 --segment-share linux=5%", "subset_selection"),
    ],
)
@pytest.mark.slow
def test_each_question_gets_a_configuration_that_loads_with_its_error(tmp_path, question, best):
    numbers = ("--clients", 20_000, "--delta", "1e-6")
    [promised] = planned("--question", *question.split(), *numbers)["metrics"]
    assert promised["mechanism"] == promised["best"]["mechanism"] == best
    (path := tmp_path / "pasted.toml").write_text(promised["best"]["block"])
    metric = load_config(path).metric("planned")
    assert metric.tally == ("least_noise" if question == "string" else "open")
    assert metric.default is not None
    assert load_config(path).device_epsilon == 732
    invoke("manifest", path)
    assert planned(path)["metrics"][0]["std_error"] == promised["std_error"]


@pytest.mark.slow
def test_a_small_segment_has_its_predicted_error():
    metric = replace(metric_of(YES_NO, "0.2"), segments=("linux", "mac", "windows"))
    plan = plan_of(metric, 8000, share=0.02, segment_shares={"linux": 0.05})
    assert [each.clients for each in plan.segments] == [400, 3800, 3800]
    assert [each.is_assumed for each in plan.segments] == [False, True, True]
    generator, errors = np.random.default_rng(1), []
    for _ in range(300):
        populations = ({"no": n - n // 50, "yes": n // 50} for n in (400, 3800, 3800))
        cells = np.array([tally_of(YES_NO, each, generator) for each in populations])
        rows = publish(metric, cells, generator).rows
        counts = {row.segment: row.raw_count for row in rows if row.value == "yes"}
        errors.append([counts["linux"] / 400 - 0.02, counts[""] / 8000 - 0.02])
    small, whole = map(rms, np.array(errors).T)
    print(f"segment: {plan.segments[0].std_error.total:.4f} planned, {small:.4f} simulated")
    assert plan.segments[0].std_error.total == pytest.approx(small, rel=0.12)
    assert plan.std_error.total == pytest.approx(whole, rel=0.12)
    assert small > 4 * whole


def test_segments_are_split_evenly_unless_told_otherwise():
    plan = plan_of(replace(metric_of(YES_NO), segments=("a", "b")), 1000, share=0.01)
    assert [each.clients for each in plan.segments] == [500, 500]
    text = invoke("plan", "--segment-share", "linux=5%").stdout
    assert "95% (assumed)" in text
    assert "an even split" in text


def test_a_table_shows_its_difference_four_times_in_five_after_the_planned_days():
    cells = tuple(f"{version}|{crashed}" for version in "abc" for crashed in ("no", "yes"))
    mechanism = RandomizedResponse(values=cells, field_names=("v", "crashed"), local_epsilon=2)
    metric = metric_of(mechanism, "0.05")  # so that each window's release noise matters
    _, reach = plan_of(metric, 3000, share=0.05, difference=0.1, row_share=0.3).reach
    assert reach.verdict == "in_time"
    population = dict(zip(cells, (855, 45, 765, 135, 1200, 0), strict=True))
    generator = np.random.default_rng(1)
    raw = np.array(
        [summed_counts(metric, population, reach.windows_needed, generator) for _ in range(300)]
    )
    gaps = raw[:, 3] / raw[:, 2:4].sum(axis=1) - raw[:, 1] / raw[:, :2].sum(axis=1)
    power = np.mean(gaps > 1.96 * gaps.std())
    print(f"difference: {reach.windows_needed} windows, seen {power:.3f}")
    assert 0.72 <= power <= 0.9


def test_days_add_the_release_noise_of_each_window():
    metric = metric_of(replace(YES_NO, local_epsilon=20), "0.01")
    _, reach = plan_of(metric, 10_000, share=0.5, difference=0.01).reach
    variance = 2 / 0.01**2 / 10_000**2  # of one window's share
    assert reach.windows_needed == math.ceil(2 * variance * 2.8016**2 / 0.01**2)


def test_days_do_not_average_out_remembered_noise():
    remembered = metric_of(DBitFlip(buckets=2, d=2, local_epsilon=2))
    [fresh], [stuck] = (plan_of(e, 2000, share=0.01).reach for e in (metric_of(YES_NO), remembered))
    assert (fresh.verdict, fresh.days_needed) == ("in_time", 6)
    assert (stuck.verdict, stuck.days_needed) == ("not_at_this_size", None)
    assert stuck.clients_needed_in_time == pytest.approx(stuck.clients_needed, rel=0.1)


def test_rare_error_codes_cannot_be_found_at_20000_devices():
    question = ("plan", "--question", "unknown-string", "--clients", 20_000, "--share")
    assert "Not at this size" in invoke(*question, "0.1%").stdout
    assert "One window shows a 40% share" in invoke(*question, "40%").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--question why", "yes-no"),
        ("--question yes-no --values 3", "values: is only for --question choice or"),
        ("--question table --fields 3", "such as 3x2"),
        ("--question table --fields 3,2", "write it as 3x2"),
        ("--question number --minimum 5 --maximum 1", "imum"),
        ("--difference 0", "difference: is 0"),
        ("--share 60% --difference 60%", "exceed 100%"),
        ("--days 0", "days: is 0"),
        ("--segment-share linux", "write it as linux=5%"),
        ("--segment-share linux=5", "such as 0.05 or 5%"),
        ("--segment-share a=70% --segment-share b=70%", "adds up to 140.0%"),
        ("--segment-share a=7% --segment-share a=8%", "twice"),
        ("some.toml --question items", "--question cannot be used with CONFIG"),
    ],
)
def test_a_bad_question_names_its_cause(arguments, message):
    assert message in invoke("plan", *arguments.split(), exit_code=2).stderr


def test_a_question_joins_the_starter_as_the_plan_says(tmp_path):
    path = tmp_path / "my.toml"
    invoke("init", path)
    text = invoke("plan", "--question", "yes-no").stdout
    table, advice = text[text.index("[metrics.planned]") :].split("\n\n")[:2]
    left_out = tuple(advice.split("`")[1::2])
    kept = [line for line in table.splitlines() if not line.startswith(left_out)]
    starter = path.read_text().replace("device_epsilon = 1000", "device_epsilon = 2000")
    path.write_text("\n".join([starter, *kept]))
    plan = planned(path)
    assert "planned" in [each["metric"] for each in plan["metrics"]]
    assert [each["budget"] for each in plan["budgets"]] == ["app"]
