"""`query --by` and `--given`, and the errors of sums of a table's cells."""

import csv
import io
import json
from collections import Counter
from decimal import Decimal
from functools import cache
from itertools import product, repeat

import numpy as np
import pyarrow.parquet
import pytest

from hushtally import read_results
from hushtally.base.times import format_time
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.levels import conditional_intervals, levels_of
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.value_sums import member_matrix, sum_values
from hushtally.mechanisms.parts.tally_kinds import TallyKind
from hushtally.mechanisms.registry import mechanism_class
from hushtally.privacy.noise import ReleaseNoise
from hushtally.queries.marginals import Breakdown
from hushtally.results.decode import decode_sums
from hushtally.results.model import Result
from hushtally.results.sums import TallySum
from tests.mechanisms.contract import metric_of, seeded_noise, tally_of
from tests.support.deployment import day, write_config
from tests.support.invoking import invoke

VALUES = tuple(map("|".join, product("abc", ("no", "yes"), "xy")))
POPULATION = dict(zip(VALUES, (900, 500, 80, 20, 300, 300, 250, 150, 0, 0, 0, 0), strict=True))
RAPPOR = {"f": 0.2, "p": 0.1, "q": 0.9}
SETTINGS = {
    "subset_selection": ("subset_selection", {"local_epsilon": 1.3}, "plain", "0.4"),
    "randomized_response": ("randomized_response", {"local_epsilon": 2}, "plain", "0.15"),
    "unary_encoding": ("unary_encoding", {"local_epsilon": 2}, "plain", "1"),
    "unary_encoding_clipped": ("unary_encoding", {"local_epsilon": 2}, "clipped:2", "0.5"),
    "rappor": ("rappor", RAPPOR, "plain", "1"),
    "rappor_clipped": ("rappor", RAPPOR, "clipped:3", "0.5"),
}


def metric_for(setting, delta=None):
    name, keys, tally, epsilon = SETTINGS[setting]
    mechanism = mechanism_class(name)(values=VALUES, field_names=("v", "crashed", "os"), **keys)
    return metric_of(mechanism.with_tally(TallyKind.parse(tally)), epsilon, delta=delta)


@cache
def releases(setting, delta):
    """Each release's estimate and covariances, and the noise that they all carry."""
    metric, generator = metric_for(setting, delta), np.random.default_rng(0)
    drawn, estimator = ReleaseNoise.for_metric(metric), estimator_for(metric.mechanism)
    sampler, noise, found = seeded_noise(metric, generator), TallyNoise.of(drawn), []
    for _ in range(500):
        cells = sampler(tally_of(metric.mechanism, POPULATION, generator), drawn.scale)
        estimate = estimator.estimate(cells * 1.0, noise)
        found.append(estimate.with_total_noise(estimator.total_variance(noise.variance)))
    return found, estimator.covariances(noise), noise


def sums_of(case, members):
    estimates, covariances, _ = releases(*case)
    matrix = member_matrix(members, len(estimates[0].raw))
    return [sum_values(each, covariances, [""] * len(members), matrix) for each in estimates]


CASES = [*product(SETTINGS, [None]), ("subset_selection", Decimal("1e-6"))]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_the_stated_variance_of_a_sum_is_its_real_one(case):
    for members in (np.arange(12).reshape(2, 6), np.arange(9)[None]):
        found = sums_of(case, members)
        stated = np.mean([each.std_error for each in found], axis=0)
        assert np.std([each.raw for each in found], axis=0) == pytest.approx(stated, rel=0.12)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_intervals_hold_the_true_shares(case):
    truth, noise = np.array(list(POPULATION.values())), releases(*case)[2]
    part = np.array([[2, 3], [6, 7], [0, 4], [2, 6]])
    rest = np.array([[0, 1], [4, 5], [1, 5], [3, 7]])
    whole = np.hstack([part, rest])
    parts, rests, wholes = (sums_of(case, each) for each in (part, rest, whole))

    def coverage(intervals, shares):
        return np.mean([(low <= shares) & (shares <= high) for low, high, *_ in intervals])

    sizes = truth[whole].sum(axis=1)
    marginal = coverage((levels_of(each, noise).interval() for each in wholes), sizes / truth.sum())
    intervals = map(conditional_intervals, parts, rests, wholes, repeat(noise))
    conditional = coverage(intervals, truth[part].sum(axis=1) / sizes)
    print(f"\n{case}: marginal {marginal:.1%}, conditional {conditional:.1%}")
    assert 0.93 <= marginal <= 0.98
    assert 0.93 <= conditional <= 0.98


@pytest.mark.parametrize("setting", SETTINGS)
def test_any_two_of_three_fields_from_two_kinds_of_tally(setting):
    metric, generator, sums = metric_for(setting), np.random.default_rng(0), []
    people = {value: 20 * count for value, count in POPULATION.items()}
    for mechanism in (metric.mechanism, metric.mechanism.with_tally(TallyKind.parse("plain"))):
        sums.append(TallySum(mechanism))
        sums[-1].add("", tally_of(mechanism, people, generator), TallyNoise())
    result = decode_sums(Result(metric="m", mechanism="", window_start="", window_end=""), sums)
    for by, given, key, share in (
        ("crashed", "v", ("b", "yes"), 0.4),
        ("v", "crashed", ("no", "a"), 0.7),
        ("v", "os", ("x", "b"), 55 / 153),
    ):
        rows = Breakdown(metric, by, given).of(result, sums).estimates
        (row,) = (row for row in rows if (row.given, row.value) == key)
        assert row.share == pytest.approx(share, abs=0.04)
        assert 0 < row.share_high - row.share_low < 0.12


TABLE = """
[metrics.m]
mechanism = "subset_selection"
fields = { version = ["1.4", "1.5", "old"], crashed = ["no", "yes"] }
segments = ["mac", "linux"]
local_epsilon = 1
budget = "app"
release_epsilon = 1
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    people = folder / "people.csv"
    people.write_text("value,count\n1.4|no,54\n1.4|yes,6\n1.5|no,24\n1.5|yes,16\n")
    path = write_config(folder, more=TABLE)
    invoke("init", path)
    for number in range(2):
        flags = ("--population", people, "--clients", 60_000, "--seed", number)
        out = ("--at", format_time(day(number)), "--out", folder / f"in/{number}.pb")
        invoke("simulate", path, "--metric", "m", *flags, *out)
    invoke("run", path, folder / "in", "--to", format_time(day(2)), "--allow-empty")
    return path


def query(path, *flags, **options):
    return invoke("query", path, "--metric", "m", *flags, **options)


@pytest.mark.parametrize("rollup", [None, "1w"])
@pytest.mark.parametrize(("by", "place"), [("version", 0), ("crashed", 1)])
def test_marginals_add_up_to_the_table(path, by, place, rollup, recwarn):
    table = Counter()
    for row in read_results(path, "m", rollup=rollup).to_pylist():
        table[row["window_start"], row["segment"], row["value"].split("|")[place]] += row["count"]
    rows = read_results(path, "m", rollup=rollup, by=by).to_pylist()
    found = {(row["window_start"], row["segment"], row["value"]): row["count"] for row in rows}
    assert found == pytest.approx(table, abs=1e-5)


def test_a_crash_rate_by_version_in_every_format(path, recwarn):
    flags = ("--by", "crashed", "--given", "version", "--rollup", "1w")
    rows = read_results(path, "m", by="crashed", given="version", rollup="1w").to_pylist()
    rates = {row["given"]: row for row in rows if (row["segment"], row["value"]) == ("", "yes")}
    assert rates["1.4"]["share"] == pytest.approx(0.1, abs=0.05)
    assert rates["1.5"]["share"] == pytest.approx(0.4, abs=0.05)
    assert rates["1.4"]["share_high"] < rates["1.5"]["share_low"]
    assert (rates["old"]["share_low"], rates["old"]["share_high"]) == (0, 1)

    parquet = query(path, *flags, "--format", "parquet").stdout_bytes
    assert pyarrow.parquet.read_table(io.BytesIO(parquet)).to_pylist() == rows
    (document,) = json.loads(query(path, *flags, "--format", "json").stdout)
    lines = csv.DictReader(io.StringIO(query(path, *flags, "--format", "csv").stdout))
    expected = [(row["given"], row["value"], row["share"]) for row in rows]
    for found in (document["estimates"], lines):
        assert [(row["given"], row["value"], float(row["share"])) for row in found] == expected
    shown = query(path, *flags)
    headings = [each.splitlines()[0] for each in shown.stdout.split("\n\n")]
    groups = dict.fromkeys((row["segment"], row["given"]) for row in rows)
    assert [each.split(", ")[-1] for each in headings] == [f"version {e}" for _, e in groups]
    assert all("(2 of 7 windows)" in each for each in headings)
    assert "the shares within version 'old' are unknown" in shown.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--by os", "choose from version, crashed"),
        ("--by crashed --given os", "--given is 'os'"),
        ("--given version", "--given needs --by"),
        ("--by version --given version", "two different fields"),
        ("--by version --metric crashed", "has no `fields`"),
    ],
)
def test_a_wrong_field_is_explained(path, flags, message):
    assert message in query(path, *flags.split(), exit_code=2).stderr


def test_the_dashboard_names_the_fields(path):
    invoke("report", path, "--out", path.with_name("page.html"))
    assert "version: 1.5, crashed: yes" in path.with_name("page.html").read_text(encoding="utf-8")
