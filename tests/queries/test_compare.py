"""`compare`, and the options of `query` that choose metrics, a segment and a trailing span."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pyarrow.parquet
import pytest

import hushtally
from benchmarks.difference_coverage import CASES, Setting, coverage, excess_width, simulate
from hushtally.config.load import load_config
from hushtally.errors import UsageError
from hushtally.estimators.covariances import Covariances
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.queries.query import trailing
from tests.support.deployment import day, deploy, no_noise, write_config
from tests.support.drafts import charge
from tests.support.invoking import invoke

SEGMENTS = 'segments = ["1.4", "1.5", "new"]\n'
COLUMNS = ["value", "difference", "low", "high", "significant"]
SIDES = "--segments", "1.4", "1.5"


def metric(name, mechanism, keys, segments=SEGMENTS):
    head = f'[metrics.{name}]\nmechanism = "{mechanism}"\nbudget = "app"\nrelease_epsilon = 1\n'
    return f"{head}local_epsilon = 6\n{segments}{keys}\n"


def release(ledger, name, number, *fleets):
    """Releases a day without release noise. The fleets are those of the first segments."""
    settings = ledger.config.metrics[name]
    cells, mechanism = np.zeros(settings.shape, np.int64), settings.mechanism
    coins = SimulatedCoins(np.random.default_rng(number))
    for own, fleet in zip(cells, fleets, strict=False):
        held = np.repeat(np.arange(len(fleet)), list(fleet.values()))
        mechanism.tally(mechanism.encode(list(fleet), held, coins), own)
    ledger.charge([draft(settings, Tally(name, day(number), cells), sampler=no_noise)], 1.0)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Day 2 of `shell` is withheld and day 3 is not released. Nobody is in the segment "new"."""
    folder = tmp_path_factory.mktemp("compare")
    fields = 'fields = { version = ["2.0", "2.1", "beta"], crashed = ["no", "yes"] }'
    tables = (
        metric("shell", "randomized_response", 'values = ["bash", "=zsh", "nu"]'),
        metric("minutes", "one_bit_mean", "maximum = 100"),
        metric("startup", "histogram", "minimum = 0\nmaximum = 100\nbuckets = 20"),
        metric("crashes", "subset_selection", fields),
        metric("words", "heavy_hitters", "max_length = 2\nthreshold = 0.2\ncohorts = 16", ""),
    )
    with Ledger(deploy(folder, budget="epsilon = 100", more="".join(tables))) as ledger:
        for number, moved in ((0, 0), (1, 0), (4, 1000), (5, 1000)):
            old = {"bash": 6000, "=zsh": 3000, "nu": 1000}
            new = {"bash": 2500 - moved, "=zsh": 2000 + moved, "nu": 500}
            release(ledger, "shell", number, old, new)
        charge(ledger, 2, metric="shell", epsilon=1000)
        release(ledger, "minutes", 0, {"20": 9000}, {"50": 9000})
        release(ledger, "startup", 0, {"22": 3000, "61": 1000}, {"47": 3000, "61": 1000})
        for number, crashes in enumerate((400, 800)):
            fleet = {"2.0|no": 3800, "2.0|yes": 200, "2.1|no": 4000 - crashes, "2.1|yes": crashes}
            release(ledger, "crashes", number, fleet, {"2.0|no": 4000, "2.1|no": 4000})
        release(ledger, "words", 0, {"a": 3600, "b": 400})
        release(ledger, "words", 1, {"a": 2000, "b": 2000})
    return folder / "hushtally.toml"


def compare(path, name, *options, exit_code=0):
    return invoke("compare", path, "--metric", name, *options, exit_code=exit_code)


def rows_of(path, name, *options):
    return json.loads(compare(path, name, *options, "--format", "json").stdout)


def assert_finds(rows, truth, within, widest=None):
    assert {row["value"]: row["difference"] for row in rows} == pytest.approx(truth, abs=within)
    for row in rows:
        assert row["low"] <= row["difference"] <= row["high"] <= row["low"] + (widest or 4 * within)
        assert row["significant"] == bool(truth[row["value"]])


def test_segments_in_every_format_and_in_python(site):
    rows = rows_of(site, "shell", *SIDES)
    assert list(rows[0]) == COLUMNS
    assert_finds(rows, {"bash": -0.2, "=zsh": 0.2, "nu": 0}, 0.005)
    parquet = compare(site, "shell", *SIDES, "--format", "parquet").stdout_bytes
    assert pyarrow.parquet.read_table(io.BytesIO(parquet)).to_pylist() == rows
    lines = list(csv.reader(io.StringIO(compare(site, "shell", *SIDES, "--format", "csv").stdout)))
    assert lines[2] == ["'=zsh", *(str(rows[1][name]) for name in COLUMNS[1:4]), "true"]
    printed = compare(site, "shell", *SIDES)
    assert f"{rows[1]['difference']:+.2%}" in printed.stdout
    assert "in segment '1.5', less those in segment '1.4', over 4 windows" in printed.stderr
    with pytest.warns(UserWarning, match="left out") as caught:
        assert hushtally.compare(site, "shell", segments=("1.4", "1.5")).to_pylist() == rows
    assert [str(each.message) for each in caught] == [
        "shell: left out 1 window withheld for lack of budget, starting with 2026-01-03T00:00:00Z",
        "shell: left out 1 window not yet released, between those that are",
    ]


def test_before_and_after_leave_out_the_window_that_holds_both(site):
    options = "--before", "2026-01-02T12:00", "--segment", "1.5"
    # Sampling 5,000 and 10,000 reports makes the widest interval 0.033 wide.
    truth = {"bash": -0.2, "=zsh": 0.2, "nu": 0}
    assert_finds(rows_of(site, "shell", *options), truth, 0.005, widest=0.035)
    said = compare(site, "shell", *options).stderr
    assert "left out 1 window partly before and partly after --before" in said
    assert "(1 window from 2026-01-01T00:00:00Z to 2026-01-02T00:00:00Z)" in said
    last = rows_of(site, "shell", *SIDES, "--last", "2d")
    assert_finds(last, {"bash": -0.3, "=zsh": 0.3, "nu": 0}, 0.005, widest=0.025)


def test_means_and_quantiles_are_in_the_numbers_unit(site):
    assert_finds(rows_of(site, "minutes", *SIDES), {"mean": 30}, 2)
    quantiles = rows_of(site, "startup", *SIDES, "--quantiles", "0.5,0.9")
    assert [(row["value"], row["low"], row["high"]) for row in quantiles] == [
        ("0.5", 20, 30),
        ("0.9", -5, 5),
    ]


def test_fields_of_a_table(site):
    within = "--by", "crashed", "--given", "version"
    versions = rows_of(site, "crashes", *within, "--segments", "2.0", "2.1", "--segment", "1.4")
    assert_finds(versions, {"no": -0.1, "yes": 0.1}, 0.01)
    marginal = rows_of(site, "crashes", "--by", "crashed", *SIDES)
    assert_finds(marginal, {"no": 0.1, "yes": -0.1}, 0.01)
    rows = rows_of(site, "crashes", *within, "--before", "2026-01-02")
    assert [row["given"] for row in rows] == ["2.0", "2.0", "2.1", "2.1", "beta", "beta"]
    assert_finds(rows[:2], {"no": 0, "yes": 0}, 0.01)
    assert_finds(rows[2:4], {"no": -0.05, "yes": 0.05}, 0.01)
    assert [(row["low"], row["high"]) for row in rows[4:]] == [(-1, 1)] * 2


def test_a_string_found_on_one_side_is_counted_on_the_other(site):
    first_day = hushtally.read_results(site, "words", until="2026-01-02", rollup="1d")
    assert first_day["value"].to_pylist() == ["a"]
    assert_finds(rows_of(site, "words", "--before", "2026-01-02"), {"a": -0.4, "b": 0.4}, 0.05)


@pytest.mark.parametrize("question", [["shell"], ["minutes"], ["startup", "--quantiles", "0.5"]])
def test_a_side_without_reports_is_unknown(site, question):
    printed = compare(site, *question, "--segments", "1.4", "new", "--format", "json")
    assert {row["significant"] for row in json.loads(printed.stdout)} == {False}
    assert "noise alone explains the number of reports in segment 'new'" in printed.stderr


def test_generations_are_compared_on_the_values_that_both_could_report(tmp_path):
    old, new = 'values = ["a", "b"]', 'values = ["b", "a", "c"]'
    config = deploy(tmp_path, more=metric("m", "randomized_response", old, ""))
    with Ledger(config) as ledger:
        release(ledger, "m", 0, {"a": 3000, "b": 1000})
    earlier = '\n[[metrics.m.earlier]]\nmechanism = "randomized_response"\nlocal_epsilon = 6\n'
    ended = f"{new}{earlier}{old}\nend = 2026-01-02"
    path = write_config(tmp_path, more=metric("m", "randomized_response", ended, ""))
    invoke("budget", path, "--apply")
    with Ledger(load_config(path)) as ledger:
        settings = ledger.config.metrics["m"].at(day(1))
        tally = Tally("m", day(1), np.array([[1000, 2000, 1000]]))
        ledger.charge([draft(settings, tally, sampler=no_noise)], 1.0)
    printed = compare(path, "m", "--before", "2026-01-02", "--format", "json")
    assert_finds(json.loads(printed.stdout), {"a": -0.25, "b": 0}, 0.01, widest=0.045)
    assert "left out c, which only one side could report" in printed.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("shell", "either --segments A B or --before TIME"),
        ("shell --segments 1.4 1.5 --before 2026-01-02", "either --segments"),
        ("shell --segments 1.4 1.4", "two different names"),
        ("shell --segments 1.4 1.6", "no segment '1.6'; choose one of: 1.4, 1.5, new"),
        ("shell --segments 1.4 1.5 --segment new", "leave --segment out"),
        ("shell --segments 1.4 1.5 --from 2027-01-01", "no window of shell has been released"),
        ("shell --segments 1.4 1.5 --quantiles 0.5", "--quantiles does not apply"),
        ("shell --before 2026-01-01T06:00", "no released window before 2026-01-01T06"),
        ("shell --before 2026-02-01", "no released window after 2026-02-01"),
        ("crashes --segments 2.0 2.1", "write --by crashed --given version"),
        ("crashes --segments 2.0 3 --by crashed --given version", "from: 2.0, 2.1, beta; or"),
    ],
)
def test_a_question_without_an_answer_says_why(site, arguments, message):
    assert message in compare(site, *arguments.split(), exit_code=2).stderr


def test_versions_must_be_text(site):
    with pytest.raises(UsageError, match="each as text"):
        hushtally.compare(site, "shell", segments=(1.4, 1.5))


def test_a_query_of_one_segment_and_the_trailing_span(site):
    options = "--metric", "shell", "--segment", "1.5", "--last", "2d"
    results = json.loads(invoke("query", site, *options, "--format", "json").stdout)
    assert [each["window_start"][:10] for each in results] == ["2026-01-05", "2026-01-06"]
    assert {row["segment"] for each in results for row in each["estimates"]} == {"1.5"}
    total = hushtally.read_results(site, "shell", segment="", last="1d", until="2026-01-04")
    assert [row["window_start"].day for row in total.to_pylist()] == [2] * 3
    with Ledger(load_config(site)) as ledger:
        assert trailing(ledger, ["minutes", "crashes"], 86_400) == day(1)
        assert trailing(ledger, ["crashed"], 86_400) == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_query_without_a_metric_takes_those_that_its_options_suit(site):
    def found(**options):
        table = hushtally.read_results(site, until="2026-01-02", **options)
        return set(table["metric"].to_pylist()), set(table["segment"].to_pylist())

    assert found(segment="") == ({"shell", "minutes", "startup", "crashes", "words"}, {""})
    assert found(segment="1.4", rollup="1w")[0] == {"shell", "minutes", "startup", "crashes"}
    assert found(segment="1.5", quantiles=0.5) == ({"startup"}, {"1.5"})
    assert found(segment="1.5", by="crashed") == ({"crashes"}, {"1.5"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--segment 1.6", "no metric has the segment '1.6'; choose one of: 1.4, 1.5, new"),
        ("--metric words --segment 1.4", "it has no `segments` at all"),
        ("--last 1d --from 2026-01-01", "--last and --from both"),
        ("--last 1h", "shorter than one window, so it holds none; try 1d"),
    ],
)
def test_a_query_without_an_answer_says_why(site, arguments, message):
    assert message in invoke("query", site, *arguments.split(), exit_code=2).stderr


def test_the_covariance_of_two_sums_follows_from_three_variances():
    table = Covariances(
        absent=3, held=5, neither_held=-0.2, one_held=-1, release_variance=9, release_covariance=-2
    )
    one, other = np.array([[1.0, 1, 0, 0], [0, 0, 1, 0]])
    both, first, second = (
        table.local_of_sum(size, np.array(holders), 100) + table.release_of_sum(size)
        for size, holders in ((3, 60), (2, 30), (1, 30))
    )
    found = table.of_disjoint_sums(one, other, np.array([10.0, 20, 30, 40]), 100)
    assert found == pytest.approx((both - first - second) / 2)


@pytest.mark.parametrize(
    ("name", "reports", "windows", "devices", "is_gaussian"),
    [
        ("randomized_response", 100, 1, "segments", False),
        ("rappor, basic", 500, 3, "different", True),
    ],
)
def test_intervals_hold_and_are_no_wider_than_they_need_be(
    name, reports, windows, devices, is_gaussian
):
    setting = Setting(reports=reports, windows=windows, devices=devices, is_gaussian=is_gaussian)
    rows = simulate(CASES[name], setting, 120)
    assert coverage(rows) >= 0.93
    assert excess_width(rows) < 1.15


@pytest.mark.slow
def test_two_versions_of_a_table_allow_for_their_covariance():
    """Taking the two groups as independent would make these intervals 13% narrower."""
    case = replace(CASES["table, two versions"], shares=[(0.49, 0.01, 0.49, 0.01)] * 2)
    setting = Setting(reports=2000, windows=1, devices="different", is_gaussian=False)
    truth, estimate, low, high = (rows := simulate(case, setting, 800)).T
    assert coverage(rows) >= 0.93
    assert np.mean(high - low) / 2 == pytest.approx(1.96 * np.std(estimate - truth), rel=0.06)
