"""Intervals under `one_in` and `lasting`. Run with -s to see the measured figures."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.changes import deploy, one_metric
from hushtally.base.json_text import to_json
from hushtally.changes.finding import find_changes
from hushtally.config.load import load_config
from hushtally.config.model import Generation
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.one_bit_mean import OneBitMean
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.mechanisms.subset_selection import SubsetSelection
from hushtally.privacy.ledger import Ledger
from hushtally.queries.compare import Question, compare_sides
from hushtally.queries.marginals import Breakdown
from hushtally.queries.quantiles import running_sums
from hushtally.queries.series import Tallies
from hushtally.queries.sides import Side
from hushtally.results.decode import decode, decode_sums
from hushtally.results.documents import keep_documents
from hushtally.results.model import Result
from hushtally.results.sums import sum_releases
from hushtally.text.results import notes_on
from tests.mechanisms.contract import cases_by_mechanism, metric_of
from tests.support.fleets import drafts, releases

HEADER = Result(metric="m", mechanism="", window_start="", window_end="")
YES_NO = RandomizedResponse(values=("no", "yes"), local_epsilon=3)
TABLE = SubsetSelection(
    values=("a|no", "a|yes", "b|no", "b|yes"), field_names=("arm", "won"), local_epsilon=3
)
# One case for each mechanism and kind of tally.
CASES = {
    (name, case.mechanism.tally_kind.name): case
    for name, cases in cases_by_mechanism().items()
    for case in reversed(cases)
}
# The mechanism's keys, the windows that are summed, and the share of devices replaced in each.
FLEETS = {
    "sampled": ({"one_in": 4}, 1, 0),
    "sampled_week": ({"one_in": 4}, 7, 0.3),
    "lasting_same": ({"lasting": True}, 6, 0),
    "lasting_fresh": ({"lasting": True}, 6, 1),
    "both_same": ({"lasting": True, "one_in": 3}, 10, 0),
    "both_coming_and_going": ({"lasting": True, "one_in": 3}, 10, 0.1),
}
EXACT = ("sampled", "lasting_same")  # where the errors are no mere bound


def summed(metric, populations, windows, generator, **settings):
    released, truth = releases(metric, populations, windows, generator, **settings)
    return sum_releases(metric, released), truth


def check_coverage(label, held, trials):
    """It fails once in 500 times if 95% hold, even if the intervals of a trial fail together."""
    print(f"{label}: {np.mean(held):.1%} of {len(held)} intervals in {trials} trials")
    assert np.mean(held) >= 0.95 - 2.9 * np.sqrt(0.95 * 0.05 / trials)


@pytest.mark.slow
@pytest.mark.parametrize("fleet", EXACT)
@pytest.mark.parametrize("key", CASES, ids="-".join)
def test_every_mechanism_counts_all_devices_with_honest_errors(key, fleet):
    case, (keys, windows, renewed) = CASES[key], FLEETS[fleet]
    metric = metric_of(replace(case.mechanism, **keys), "5")
    generator, held, errors = np.random.default_rng(1), [], []
    trials = 8 if key[0] in ("heavy_hitters", "rappor") else 30
    for _ in range(trials):
        sums, drawn = summed(metric, [case.population], windows, generator, renewed=renewed)
        result, truth = decode_sums(HEADER, sums), case.truth(drawn)
        assert not any("honest" in each for each in result.warnings)
        for row in result.rows:
            raw, name = (row.raw_mean, "") if result.means else (row.raw_count, row.value)
            if true := truth.get(name):
                held.append(row.low <= true <= row.high)
                errors.append((raw - true) / row.std_error)
    size = np.sqrt(np.mean(np.square(errors)))
    check_coverage(f"{key} {fleet} (errors of {size:.2f})", held, trials)
    assert 0.5 < size < 1 + 3 / np.sqrt(2 * trials)


def check_shares(fleet, trials):
    keys, windows, renewed = FLEETS[fleet]
    metric, generator, held = metric_of(replace(YES_NO, **keys), "2"), np.random.default_rng(2), []
    for trial in range(trials):
        settings = {"renewed": renewed, "offset": trial}
        sums, truth = summed(metric, [{"no": 1400, "yes": 600}], windows, generator, **settings)
        row = decode_sums(HEADER, sums).estimates[1]
        share = truth["yes"] / sum(truth.values())
        held.append((row.share_low <= share <= row.share_high, row.low <= truth["yes"] <= row.high))
    for name, own in zip(("shares", "counts"), zip(*held, strict=True), strict=True):
        check_coverage(f"{fleet} {name}", own, trials)
    return np.mean(held)


@pytest.mark.parametrize("fleet", EXACT)
def test_intervals_are_neither_too_narrow_nor_too_wide(fleet):
    assert check_shares(fleet, 200) < 0.99


@pytest.mark.slow
@pytest.mark.parametrize("fleet", FLEETS)
def test_shares_and_counts_hold(fleet):
    assert check_shares(fleet, 600) >= 0.93


@pytest.mark.parametrize("lasting", [False, True])
def test_generations_mix_by_their_weights(lasting):
    old = replace(YES_NO, lasting=lasting)
    metric = metric_of(replace(old, one_in=5), "2", earlier=(Generation(old),))
    populations = [{"no": 1500, "yes": 1500}, {"no": 900, "yes": 100}]
    generator, held, of_new = np.random.default_rng(3), [], []
    for _ in range(150):
        sums, truth = summed(metric, populations, 1 + 2 * lasting, generator)
        result = decode_sums(HEADER, sums)
        row, new = result.estimates[1], result.generations[0]
        held.append(row.share_low <= truth["yes"] / sum(truth.values()) <= row.share_high)
        of_new.append(new.low <= 0.75 <= new.high)
    check_coverage(f"two generations, lasting {lasting}", held, 150)
    check_coverage("the share of a generation", of_new, 150)
    assert [each.one_in for each in result.generations] == [5, 1]
    weighted = sum(each.one_in * each.reports for each in result.generations)
    assert result.noisy_total == pytest.approx(weighted, abs=5)
    assert weighted == pytest.approx(sum(truth.values()), rel=0.15)
    assert "counts and totals estimate all devices" in next(notes_on(result))


def test_the_means_of_generations_mix_by_their_weights():
    old = OneBitMean(maximum=100, local_epsilon=6)
    metric = metric_of(replace(old, one_in=10), "5", earlier=(Generation(old),))
    populations, generator = (
        [{"0": 0, "100": 2000}, {"0": 2000, "100": 0}],
        np.random.default_rng(4),
    )
    rows = [decode(metric, releases(metric, populations, 1, generator)[0][0]) for _ in range(150)]
    check_coverage("means", [e.means[0].low <= 50 <= e.means[0].high for e in rows], 150)


def test_a_rare_value_that_the_sample_missed_is_within_its_interval():
    metric = metric_of(replace(YES_NO, local_epsilon=12, one_in=10), "50")
    generator, held = np.random.default_rng(5), []
    for _ in range(150):
        sums, truth = summed(metric, [{"no": 985, "yes": 15}], 1, generator)
        row = decode_sums(HEADER, sums).estimates[1]
        held.append(row.share_low <= truth["yes"] / 1000 <= row.share_high)
    check_coverage("rare", held, 150)


def test_a_device_is_sampled_with_all_its_reports():
    metric = metric_of(replace(YES_NO, local_epsilon=12, one_in=4), "50", max_reports_per_client=5)
    generator, held = np.random.default_rng(6), []
    for _ in range(150):
        (release,), truth = releases(metric, [{"no": 700, "yes": 300}], 1, generator)
        row = decode(metric, replace(release, cells=release.cells * 5)).estimates[1]
        held.append(row.share_low <= truth["yes"] / 1000 <= row.share_high)
    check_coverage("five reports each", held, 150)


@pytest.mark.slow
@pytest.mark.parametrize("fleet", [*EXACT, "both_same"])
def test_the_fields_of_a_table_hold(fleet):
    keys, windows, _ = FLEETS[fleet]
    metric, generator = metric_of(replace(TABLE, **keys), "2"), np.random.default_rng(7)
    population = dict(zip(TABLE.values, (900, 300, 400, 400), strict=True))
    question, held, trials = Question(metric="m", by="won", given="arm"), [], 300
    for _ in range(trials):
        sums, truth = summed(metric, [population], windows, generator)
        result, wins = decode_sums(HEADER, sums), truth["a|yes"]
        whole = Breakdown(metric, "won", None).of(result, sums).estimates[1]
        within = Breakdown(metric, "won", "arm").of(result, sums).estimates[1]
        apart = compare_sides(metric, [Side("", Tallies(sums))], question, ["a", "b"]).rows[1]
        held.append(
            (
                whole.share_low <= (wins + truth["b|yes"]) / 2000 / windows <= whole.share_high,
                within.share_low <= wins / (wins + truth["a|no"]) <= within.share_high,
                apart.low <= 0.25 <= apart.high,
            )
        )
    for name, own in zip(("marginal", "given", "groups"), zip(*held, strict=True), strict=True):
        check_coverage(f"{fleet} {name}", own, trials)


@pytest.mark.parametrize("fleet", EXACT)
def test_a_median_at_the_edge_of_a_bucket_holds(fleet):
    keys, windows, _ = FLEETS[fleet]
    histogram = Histogram(local_epsilon=5, minimum=0, maximum=4, buckets=4, scale="linear", **keys)
    metric, generator, held = metric_of(histogram, "5"), np.random.default_rng(8), []
    for _ in range(150):
        sums, truth = summed(metric, [{"0.5": 1000, "3.5": 1000}], windows, generator)
        low, high = dict(running_sums(sums))[""].interval(0.5)
        held.append(low <= (0.5 if truth["0.5"] >= truth["3.5"] else 3.5) <= high)
    check_coverage(f"{fleet} median", held, 150)


@pytest.mark.slow
@pytest.mark.parametrize("are_the_same", [False, True])
@pytest.mark.parametrize("fleet", FLEETS)
def test_comparisons_hold(fleet, are_the_same):
    keys, windows, renewed = FLEETS[fleet]
    metric, generator, held = metric_of(replace(YES_NO, **keys), "2"), np.random.default_rng(9), []
    for trial in range(400):
        shared = [{"no": 1400, "yes": 600}], 2 * windows, generator
        first, _ = releases(metric, *shared, renewed=renewed, offset=trial)
        second = first if are_the_same else releases(metric, *shared, renewed=renewed)[0]
        halves = first[:windows], second[windows:]
        sides = [Side("", Tallies(sum_releases(metric, each))) for each in halves]
        held.append(not compare_sides(metric, sides, Question(metric="m")).rows[1].significant)
    check_coverage(f"{fleet} compared, one fleet {are_the_same}", held, 400)


def test_the_tally_and_the_limit_of_an_address_go_by_the_reports_that_arrive(tmp_path):
    unary = f'mechanism = "unary_encoding"\nvalues = {list("abcdefghijklmnop")}\nlocal_epsilon = 2'

    def settings(expected, one_in):
        keys = f"{unary}\nexpected_reports = {expected}\none_in = {one_in}"
        (path := tmp_path / "hushtally.toml").write_text(one_metric(keys))
        metric = (config := load_config(path)).metrics["m"]
        return config.address_limit(metric), metric.mechanism.tally_kind

    assert settings(4_000_000, 10_000) == settings(400, 1)
    assert settings(4_000_000, 100)[0] == 100
    assert settings(4_000_000, 10_000)[1] != settings(4_000_000, 1)[1]


LISTED = 'mechanism = "randomized_response"\nvalues = ["no", "yes"]\nlocal_epsilon = 3\n'
HASHED = 'mechanism = "local_hashing"\ncandidates = ["no", "yes"]\nlocal_epsilon = 3\n'


def changes_of(folder, keys, seed, weekly_shares, renewed, values=("no", "yes")):
    """The changes of a fleet that is replaced as a whole each week, and in part each day."""
    folder.mkdir()
    generator = np.random.default_rng(seed)
    with Ledger(deploy(folder, one_metric(keys, release_epsilon=5))) as ledger:
        metric = ledger.config.metrics["m"]
        for week, share in enumerate(weekly_shares):
            start = metric.windows.start + 7 * week * metric.windows.length
            later = replace(metric, windows=replace(metric.windows, start=start))
            population = {values[0]: 4000 - round(4000 * share), values[1]: round(4000 * share)}
            noisy, _ = drafts(later, [population], 7, generator, renewed=renewed)
            paid = ledger.charge(noisy, 0)
            keep_documents(ledger, {("m", e.window, 0): to_json(decode(metric, e)) for e in paid})
        return find_changes(ledger).found


@pytest.mark.parametrize("mechanism", [LISTED, HASHED], ids=["listed", "hashed"])
def test_changes_finds_a_real_change_and_none_before_it(tmp_path, mechanism):
    keys = mechanism + "lasting = true\none_in = 3\n"
    found = changes_of(tmp_path / "run", keys, 1, [0.3, 0.3, 0.3, 0.5], 0)
    assert found[0].window_start[:10] == "2026-01-26"
    rise = next(each for each in found if each.value == "yes")
    assert (rise.before, rise.after) == pytest.approx((0.3, 0.5), abs=0.08)


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        ('"histogram"\nminimum = 1\nmaximum = 99\nbuckets = 4\ndefault = "none"', ("2", "90")),
        ('"one_bit_mean"\nmaximum = 100', ("0", "100")),
        ('"subset_selection"\nfields = {a = ["x", "y"], b = ["p", "q"]}', ("x|p", "x|q")),
        ('"heavy_hitters"\nmax_length = 2\ncohorts = 32\nthreshold = 0.1', ("ab", "cd")),
    ],
)
def test_changes_reads_every_kind_of_series(tmp_path, keys, values):
    keys = f"mechanism = {keys}\nlocal_epsilon = 4\nlasting = true\none_in = 2\n"
    found = changes_of(tmp_path / "run", keys, 1, [0, 0.6], 0.1, values)
    assert found[0].window_start[:10] == "2026-01-12"


@pytest.mark.slow
@pytest.mark.parametrize("fleet", FLEETS)
def test_changes_keeps_its_rate_of_false_alarms(tmp_path, fleet):
    keys, _, renewed = FLEETS[fleet]
    written = LISTED + "".join(f"{key} = {str(each).lower()}\n" for key, each in keys.items())
    runs = [changes_of(tmp_path / str(n), written, n, [0.3] * 4, renewed) for n in range(20)]
    print(f"{fleet}: false alarms in {sum(map(bool, runs))} of {len(runs)} runs")
    assert sum(map(bool, runs)) <= 3
