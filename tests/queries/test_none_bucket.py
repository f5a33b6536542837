"""A histogram with default = "none", from the configuration to each way of reading results."""

import csv
import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from benchmarks.changes import START, Devices, deploy, durations, one_metric, play
from hushtally import compare, load_config, read_changes, read_results
from hushtally.base.times import DAY, format_time
from hushtally.errors import ConfigError
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.levels import levels_of
from hushtally.mechanisms.histogram import Histogram
from hushtally.privacy.ledger import Ledger
from hushtally.queries.series import Tallies, read_windows
from hushtally.results.sums import TallySum
from tests.mechanisms.contract import tally_of
from tests.support.invoking import invoke

PLAIN = (
    'mechanism = "histogram"\nminimum = 1\nmaximum = 65536\nscale = "log"\nbuckets = 16\n'
    "local_epsilon = 3\n"
)
WITH_NONE = f'{PLAIN}default = "none"\n'
EARLIER = "[[metrics.m.earlier]]\n"


def day(number):
    return format_time(START + number * DAY)


def among(numbers, without):
    """The shares of all devices, if this share of them has no number."""
    scale = (1 - without) / sum(numbers.values())
    return {value: share * scale for value, share in numbers.items()} | {"none": without}


def played(folder, fleet, days, keys=WITH_NONE):
    play(deploy(folder, one_metric(keys)), "m", fleet, range(days), seed=1)
    return folder / "hushtally.toml"


def spans(table):
    return [(row["low"], row["high"]) for row in table.to_pylist()]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """From day 4 fewer devices have a number, from day 8 it is larger, and on day 11 none has."""

    def fleet(number):
        without = 0.5 if number < 4 else 0.8 if number < 11 else 1
        return [Devices(40_000, among(durations(90 if number < 8 else 720), without))]

    return played(tmp_path_factory.mktemp("none"), fleet, 12)


def test_a_result_has_a_row_for_it(path):
    rows = read_results(path, "m", until=day(1)).to_pylist()
    assert [row["value"] for row in rows[-2:]] == ["[32800, 65536]", "none"]
    assert rows[-1]["share"] == pytest.approx(0.5, abs=0.02)


def test_the_quantiles_of_a_roll_up_leave_it_out(path):
    with pytest.warns(UserWarning, match="lacks"):
        table = read_results(path, "m", quantiles=0.5, rollup="1w", since=day(3), until=day(7))
    assert set(spans(table)) == {(64, 128)}
    assert table["estimate"].to_pylist() == pytest.approx([90] * len(table), rel=0.1)


def test_compare_tells_fewer_numbers_from_larger_ones(path):
    shares = compare(path, "m", before=day(4), until=day(8)).to_pylist()
    assert (shares[-1]["value"], shares[-1]["difference"]) == ("none", pytest.approx(0.3, abs=0.02))
    assert spans(compare(path, "m", before=day(4), until=day(8), quantiles=0.5)) == [(-64, 64)]
    [(low, _)] = spans(compare(path, "m", before=day(8), until=day(11), quantiles=0.5))
    assert low > 0
    with pytest.warns(UserWarning, match="noise alone explains"):
        compare(path, "m", before=day(11), quantiles=0.5)


def test_changes_tells_fewer_numbers_from_larger_ones(path):
    found = read_changes(path, "m").to_pylist()
    for each in found:
        each["day"] = (each["after_start"].timestamp() - START) / DAY
    assert {each["day"] for each in found if each["value"] == "none"} == {4, 11}
    [tail] = [each for each in found if each["value"].startswith(">=")]
    assert (tail["day"], tail["kind"]) == (8, "rose")
    assert tail["after"] - tail["before"] > 0.5  # of the numbers, which are a fifth of the reports


def test_the_page_lists_it_first_and_shows_no_quantile_of_no_numbers(path, tmp_path):
    def latest(*options):
        invoke("report", path, "--out", tmp_path / "page.html", *options)
        html = (tmp_path / "page.html").read_text().split("<h4>Latest window")[1]
        return " ".join(re.sub("<[^>]*>", " ", html).split())

    text = latest("--to", day(11))
    assert float(re.search(r"median ([\d.]+)", text)[1]) == pytest.approx(720, rel=0.2)
    assert text.index("none") < text.index("[1, 2)")
    assert "median unknown" in latest()


def test_the_export_has_its_row_and_quantiles_without_it(path, tmp_path):
    invoke("export", path, "--to", f"sqlite:///{tmp_path}/out.db")
    with closing(sqlite3.connect(tmp_path / "out.db")) as database:
        shares = database.execute("select share from hushtally_estimates where value = 'none'")
        assert len(shares.fetchall()) == 12
        medians = "select estimate from hushtally_quantiles where quantile = 0.5"
        first, *_ = database.execute(f"{medians} order by window_start").fetchone()
    assert first == pytest.approx(90, rel=0.1)


def test_a_population_may_hold_it_and_a_bad_value_counts_as_it(path, tmp_path):
    (tmp_path / "in.csv").write_text("value,count\n100,1\nnone,2\nslow,1\n")
    options = "--population", tmp_path / "in.csv", "--truth", tmp_path / "truth.csv", "--seed", 1
    where = "--at", day(0), "--out", tmp_path / "reports.pb"
    invoke("simulate", path, "--metric", "m", "--clients", 4000, *options, *where)
    truth = dict(csv.reader((tmp_path / "truth.csv").read_text().split()[1:]))
    assert list(truth) == ["none", "100.0"]
    assert int(truth["none"]) == pytest.approx(3000, abs=100)


def test_the_forecast_is_the_error_of_an_empty_bucket(path):
    options = "--metric", "m", "--clients", 40_000, "--format", "json"
    [plan] = json.loads(invoke("plan", path, *options).stdout)["metrics"]
    errors = read_results(path, "m", until=day(1))["std_error"].to_pylist()
    assert plan["std_error"]["total"] == pytest.approx(np.mean(errors[-5:-1]) / 40_000, rel=0.2)


@pytest.mark.parametrize(
    ("old", "new"), [(PLAIN, WITH_NONE), (WITH_NONE, PLAIN)], ids=["on", "off"]
)
def test_adding_or_removing_it_starts_a_generation(tmp_path, old, new):
    def devices(keys, number, generation):
        numbers = {number: 1}
        if keys == PLAIN:
            return Devices(10_000, numbers, generation=generation)
        return Devices(40_000, among(numbers, 0.75), generation=generation)

    path = played(tmp_path, lambda _: [devices(old, "100", 0)], 1, old)
    path.write_text(one_metric(new))
    with pytest.raises(ConfigError) as refusal:
        read_results(path, "m")
    printed = str(refusal.value)
    table = printed[printed.index(EARLIER) :].split("\n\n")[0]
    assert ('default = "none"' in table) == (old == WITH_NONE)
    path.write_text(one_metric(f"{new}\n{table}"))
    config = load_config(path)
    with Ledger(config) as ledger:
        ledger.enroll(apply=True)
    play(config, "m", lambda _: [devices(new, "3000", 0), devices(old, "100", 1)], [1], seed=2)
    with pytest.warns(UserWarning, match="generation"):
        table = read_results(path, "m", quantiles=[0.35, 0.65], since=day(1))
    assert spans(table) == [(64, 128), (2050, 4100)]
    with pytest.warns(UserWarning, match="generation"):
        rows = read_results(path, "m", since=day(1)).to_pylist()
    [row] = [each for each in rows if each["value"] == "none"]
    assert row["partial"]
    assert row["count"] == pytest.approx(30_000, rel=0.03)


def test_the_local_noise_of_a_share_above_an_edge_includes_that_of_the_total():
    mechanism = Histogram(local_epsilon=1, minimum=0, maximum=9, buckets=9, default="none")
    cells = tally_of(mechanism, {"2": 500, "9": 2000, "none": 8000}, np.random.default_rng(1))
    tallies = Tallies([TallySum(mechanism, {"": cells}, {"": TallyNoise()}, 1)])
    levels = levels_of(tallies.upper_tails, tallies.noise)
    share = (levels.count / levels.total).clip(0, 1)
    whole = levels.variance - 2 * share * levels.covariance + share**2 * levels.total_variance
    assert levels.local == pytest.approx(whole)  # there is no release noise


@pytest.mark.parametrize("without", [0, 0.5, 0.9, 0.98])
@pytest.mark.slow
def test_the_shares_above_each_edge_and_the_quantiles_are_within_their_intervals(tmp_path, without):
    numbers = {str(1.5 * 2**bucket): 1 for bucket in range(3, 13)}
    fleet = [Devices(round(20_000 * e), {value: 1}) for value, e in among(numbers, without).items()]
    path = played(tmp_path, lambda _: [each for each in fleet if each.count], 300)
    truth, held = (np.arange(12, -3, -1) / 10).clip(0, 1), []
    with Ledger(load_config(path)) as ledger:
        for window, _ in read_windows(ledger, ledger.config.metrics["m"], 0, START + 300 * DAY):
            tallies = window.tallies[""]
            low, high = levels_of(tallies.upper_tails, tallies.noise).interval()
            held.append((low <= truth + 1e-9) & (truth - 1e-9 <= high))
    assert np.mean(held) >= 0.93
    assert np.mean(held, axis=0).min() >= 0.9  # 4 standard errors below 95%
    for quantile, value in ((0.5, 192), (0.9, 3072)):  # the hardest: exactly so many lie below
        low, high = np.transpose(spans(read_results(path, "m", quantiles=quantile)))
        assert ((low <= value) & (value <= high)).mean() >= 0.93
