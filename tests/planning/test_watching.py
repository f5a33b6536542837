"""What `plan` says of a watch, against the real watch on simulated releases."""

import tomllib

import numpy as np
import pytest

from benchmarks import watches as study
from benchmarks.changes import deploy, one_metric
from hushtally.changes.significance import BASELINE
from hushtally.cli import config_demo
from hushtally.cli.starter import write_relayed_starter, write_starter
from hushtally.config.load import load_config
from hushtally.planning.conversion import load_draft
from hushtally.planning.watching import GROWTH
from tests.planning.test_plan import planned
from tests.support.invoking import invoke

PAIR = 'segments = ["old", "new"]\n'
YES_NO = 'mechanism = "randomized_response"\nvalues = ["no", "yes"]\nlocal_epsilon = 2\n'
TABLE = (
    'mechanism = "randomized_response"\nlocal_epsilon = 2\n'
    'fields = { arm = ["a", "b"], won = ["no", "yes"] }\n'
)
NUMBER = 'mechanism = "histogram"\nminimum = 10\nmaximum = 1e5\nscale = "log"\nbuckets = 16\n'


def watched(keys, figure, across, bad="higher"):
    watch = f'watch = {{ {figure}, bad = "{bad}", across = "{across}" }}'
    return one_metric(f"{keys}{watch}", "delta = 1e-6", 0.3)


def said(path, *options):
    return " ".join(invoke("plan", path, *options).stdout.split())


@pytest.fixture
def starter(tmp_path):
    write_starter(str(path := tmp_path / "my.toml"), "2026-01-05")
    return path


def test_the_plan_says_how_long_a_watch_takes_or_that_it_cannot(starter):
    change = 'a rise in the share of "yes" from 1% to 3% between 1.4 and 1.5, which have 33.3%'
    assert f"The watch on crashed takes 6 days to name, in 90% of cases, {change}" in said(starter)
    small = said(starter, "--clients", 2000)
    assert f"crashed cannot be relied on, with 2,000 clients, to name {change}" in small
    assert "A watch on the median needs fewer." in small
    [watch] = planned(starter, "--clients", 2000, "--metric", "crashed")["metrics"][0]["watches"]
    assert watch["days_needed"] is None
    [enough] = planned(starter, "--clients", watch["clients_needed_in_time"])["metrics"][0][
        "watches"
    ]
    assert enough["days_needed"] == 30
    assert "from 2% to 12%" in said(starter, "--share", "2%", "--difference", "10%")


@pytest.mark.parametrize(
    ("keys", "figure", "across", "expected"),
    [
        (YES_NO + 'segments = ["1.4"]\n', 'value = "yes"', "segments", "nothing to compare"),
        (
            'mechanism = "one_bit_mean"\nmaximum = 100\nlocal_epsilon = 2\n',
            'field = ""',
            "time",
            "a rise in the mean from 50 to 65 after 28 steady windows",
        ),
        (
            'mechanism = "histogram"\nedges = [-100, -60, -30]\nlocal_epsilon = 2\n',
            "quantile = 0.5",
            "time",
            "a rise in the median from -60 to -48",
        ),
        (
            'mechanism = "local_hashing"\ncandidates = ["a", "b"]\nlocal_epsilon = 2\n',
            'value = "a"',
            "time",
            'a rise in the share of "a" from 1% to 3%',
        ),
    ],
)
def test_every_kind_of_watch_is_planned(tmp_path, keys, figure, across, expected):
    deploy(tmp_path, watched(keys, figure, across).replace('field = "", ', ""))
    assert expected in said(tmp_path / "hushtally.toml")


@pytest.mark.parametrize("options", [(), ("--relay",)])
def test_a_fit_keeps_the_watches(starter, options):
    text = invoke("plan", starter, "--fit", *options).stdout
    before, after = load_config(starter), load_draft(str(starter), text)
    assert [len(each.watches) for each in after.metrics.values()] == [1, 0, 1, 0]
    assert [e.watches for e in after.metrics.values()] == [
        e.watches for e in before.metrics.values()
    ]


def test_a_demo_of_a_configuration_keeps_the_watches(starter):
    moved = config_demo._moved(load_config(starter), starter.parent / "demo")
    assert [len(each.watches) for each in moved.metrics.values()] == [1, 0, 1, 0]


def test_both_starters_have_the_same_watches(starter):
    write_relayed_starter(
        str(path := starter.with_name("r.toml")), "2026-01-05", "https://r.test/a"
    )
    direct, relayed = (
        [metric.get("watch") for metric in tomllib.loads(each.read_text())["metrics"].values()]
        for each in (starter, path)
    )
    assert direct == relayed
    assert "The watch on startup_ms takes" in said(path)


def fleet_for(metric, plan, clients):
    """The change that the plan states, and how many steady windows come before it."""
    before, after = (study.crash_shares(plan[each]) for each in ("before", "after"))
    if plan["watch"]["quantile"]:
        before, after = (study.bucket_shares(metric.mechanism, 1000 * e) for e in (1, GROWTH))
    if plan["watch"]["across"] == "time":
        return BASELINE, lambda n: {"": (clients, before if n < BASELINE else after)}
    if metric.segments:
        return 0, lambda _: {"old": (clients // 2, before), "new": (clients // 2, after)}
    return 0, lambda _: {"": (clients, np.concatenate([before, after]) / 2)}


@pytest.mark.parametrize(
    ("settings", "windows"),
    [
        pytest.param(watched(YES_NO + PAIR, 'value = "yes"', "segments"), 4, id="segments"),
        *(
            pytest.param(settings, windows, id=name, marks=pytest.mark.slow)
            for name, settings, windows in [
                ("table", watched(TABLE, 'field = "won", value = "yes"', "arm", "lower"), 4),
                ("time", watched(YES_NO, 'value = "yes"', "time"), 2),
                (
                    "quantile",
                    watched(NUMBER + PAIR + "local_epsilon = 2\n", "quantile = 0.9", "segments"),
                    4,
                ),
            ]
        ),
    ],
)
@pytest.mark.slow
def test_the_planned_fleet_names_the_change_and_a_third_of_it_does_not(tmp_path, settings, windows):
    config, path, runs = deploy(tmp_path, settings), tmp_path / "hushtally.toml", 30
    [plan] = planned(path, "--days", windows)["metrics"][0]["watches"]

    def named(clients):
        steady, fleet = fleet_for(config.metrics["m"], plan, clients)
        found = (study.firings(config, "m", fleet, steady + windows, e) for e in range(runs))
        return sum(any(at >= steady and kind == "worse" for at, kind in e) for e in found)

    needed = plan["clients_needed_in_time"]
    counts = named(needed), named(needed // 3)
    # At 90% and 35%, each count misses its bound for under 1% of seeds.
    assert counts[0] >= 23
    assert counts[1] <= 17


@pytest.mark.slow
def test_the_starter_names_a_tripled_crash_rate_within_ten_days():
    assert study.SCENARIOS["crashes"].rate(20_000, range(20)) >= 0.9
