import json

import numpy as np
import pytest

from benchmarks import changes as study
from benchmarks.changes import START, Devices, crashes, durations, one_metric, play, yes
from hushtally import read_changes, read_results
from hushtally.base.times import DAY, format_time
from hushtally.changes.finding import find_changes
from hushtally.changes.pairs import Pair, edge_at
from hushtally.changes.significance import Counts, compare_runs
from hushtally.changes.watches import watch_states
from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import add_up
from hushtally.serve.gauges import released_gauges
from tests.serve.serving import serving
from tests.support.covers import relayed_config
from tests.support.invoking import invoke

VERSIONS = 'segments = ["1.4", "1.5", "other"]\nother_segment = "other"\n'
CRASHED = study.YES_NO + VERSIONS
TABLE = (
    'mechanism = "subset_selection"\nlocal_epsilon = 2\n'
    'fields = { version = ["1.4", "1.5", "other"], crashed = ["no", "yes"] }\n'
)


def watch(figure='value = "yes",', across="segments", bad="higher"):
    return f'\nwatch = {{ {figure} bad = "{bad}", across = "{across}" }}\n'


def day(number):
    return START + number * DAY


def played(folder, keys, fleet, days, seed=1):
    config = study.deploy(folder, one_metric(keys))
    play(config, "m", fleet, range(days), seed)
    return config


def fired(config, *arguments, **options):
    with Ledger(config) as ledger:
        return [e for e in find_changes(ledger, None, *arguments, **options).found if e.is_watched]


def states(config):
    with Ledger(config) as ledger:
        return watch_states(ledger, ledger.config.metrics["m"])


def rollout(old, new, count=8000):
    def fleet(number):
        moved = min(count * number // 20, count * 3 // 4)
        return [Devices(count - moved, old, "1.4"), Devices(moved, new, "1.5")]

    return fleet


@pytest.fixture(scope="module")
def bad_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    played(folder, CRASHED + watch(), rollout(yes(0.01), yes(0.05)), 45)
    return folder / "hushtally.toml"


def test_a_bad_version_is_named_once_with_its_figures(bad_release):
    config = load_config(bad_release)
    [change], [state] = fired(config), states(config)
    assert (change.kind, change.segment, change.against) == ("worse", "1.5", "1.4")
    assert change.window_start == format_time(state.fired) < format_time(day(8))
    assert state.verdict == "worse"
    assert state.older.figure.level == pytest.approx(0.01, abs=0.004)
    assert state.newer.figure.level == pytest.approx(0.05, abs=0.004)
    assert state.sentence.startswith('m is worse in 1.5 than in 1.4: the share of "yes" is ')
    assert [window for window, _ in state.newer.trend] == list(map(day, range(17, 45)))
    assert fired(config, state.fired, state.fired + DAY) == [change]
    assert fired(config, state.fired + DAY) == []
    assert read_changes(bad_release).to_pylist()[0]["sentence"] == change.sentence


@pytest.mark.parametrize("read", [read_changes, read_results])
def test_an_empty_list_names_no_metric(bad_release, read):
    assert len(read(bad_release, [])) == 0 < len(read(bad_release, ["m"]))


def test_the_server_lists_a_fired_watch(bad_release):
    [change] = fired(load_config(bad_release))
    with serving(bad_release) as served:
        first = served.get("/v1/changes")[0]
    assert (first["kind"], first["segment"], first["against"]) == ("worse", "1.5", "1.4")
    assert first["sentence"] == change.sentence


def test_fail_is_for_a_recent_watch_or_for_old_results(bad_release):
    [change] = fired(load_config(bad_release))

    def run(code, until, *options):
        return invoke("changes", bad_release, "--fail", "--to", until, *options, exit_code=code)

    assert change.sentence in run(4, change.window_end, "--last", "1d").stdout
    assert json.loads(run(4, change.window_end, "--format", "json").stdout)[0]["kind"] == "worse"
    run(4, format_time(day(20)))
    run(0, format_time(day(20)), "--last", "1d")
    run(0, format_time(day(46)))
    run(5, format_time(day(47)))
    assert "too old to check" in run(5, format_time(day(46)), "--last", "1d").stderr


def test_a_rollout_is_listed_apart_and_fails_nothing(tmp_path):
    fleet = stepping(crashes(0.02, (0.9, 0, 0.1)), crashes(0.02))
    played(tmp_path, TABLE + watch(FIELD, "version"), fleet, 8)
    said = invoke("changes", tmp_path / "hushtally.toml", "--fail", "--to", format_time(day(8)))
    assert said.stdout.startswith("No watch fired.\n\nOther movement")
    assert "version = 1.5" in said.stdout


def test_a_trend_over_time_is_no_difference_between_versions(tmp_path):
    def fleet(number):
        return rollout(*[yes(0.02 + 0.03 * number)] * 2)(number)

    config = played(tmp_path, CRASHED + watch(), fleet, 16)
    assert fired(config) == []
    assert [each.verdict for each in states(config)] == ["no clear difference"]


def test_a_version_without_devices_has_too_little_data(tmp_path):
    config = study.deploy(tmp_path, one_metric(CRASHED + watch()))
    assert [each.verdict for each in states(config)] == ["too little data"]
    play(config, "m", lambda _: [Devices(3000, yes(0.02), "1.4")], range(5), 1)
    assert [each.verdict for each in states(config)] == ["too little data"]


def stepping(before, after):
    return lambda number: [Devices(8000, after if number >= 6 else before)]


FIELD = 'field = "crashed", value = "yes",'
CASES = {
    "no": (CRASHED + watch('value = "no",'), rollout(yes(0.01), yes(0.1)), "better"),
    "time": (study.YES_NO + watch(across="time"), stepping(yes(0.01), yes(0.05)), "worse"),
    "field": (TABLE + watch(FIELD, "version"), lambda _: [Devices(8000, crashes(0.1))], "worse"),
    "table over time": (TABLE + watch(FIELD, "time"), stepping(crashes(0), crashes(0.4)), "worse"),
    "table by segment": (
        TABLE + VERSIONS + watch(FIELD),
        rollout(crashes(0), crashes(0.4)),
        "worse",
    ),
    "mean": (
        study.MEAN + VERSIONS + watch("", bad="lower"),
        rollout({"40": 1}, {"20": 1}),
        "worse",
    ),
    "set": (
        study._FLAGS + VERSIONS + watch('value = "c",'),
        rollout({"a|c": 0.3, "": 0.7}, {"a|c": 0.1, "": 0.9}),
        "better",
    ),
    "candidates": (
        study._HASHED + VERSIONS + watch('value = "b",'),
        rollout({"a": 0.9, "b": 0.1}, {"a": 0.6, "b": 0.4}),
        "worse",
    ),
    "quantile": (
        study.HISTOGRAM + VERSIONS + watch("quantile = 0.5,"),
        rollout(durations(500), durations(650)),
        "worse",
    ),
    "quantile over time": (
        study.HISTOGRAM + watch("quantile = 0.9,", "time"),
        stepping(durations(500), durations(800)),
        "worse",
    ),
    "generations": (
        CRASHED + watch() + "[[metrics.m.earlier]]\n" + study.YES_NO.replace("= 2", "= 1"),
        lambda _: [Devices(4000, yes(0.01), "1.4", 1), Devices(4000, yes(0.08), "1.5")],
        "worse",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_figure_fires_once(tmp_path, case):
    keys, fleet, verdict = CASES[case]
    config = played(tmp_path, keys, fleet, 10)
    [change], [state] = fired(config), states(config)
    assert change.kind == state.verdict == verdict
    for side in (state.older, state.newer):
        assert side.figure.low <= side.figure.level <= side.figure.high
        assert side.trend


RESPONSE = 'mechanism = "randomized_response"\nvalues = ["no", "yes"]\n' + VERSIONS + watch()


def relayed(folder):
    Ledger.create(config := relayed_config(folder, RESPONSE))
    return config


def sampled(folder):
    return study.deploy(folder, one_metric(CRASHED + "one_in = 4" + watch()))


@pytest.mark.parametrize("deploy", [relayed, sampled])
@pytest.mark.parametrize(("rate", "kinds"), [(0.02, []), (0.1, ["worse"])])
def test_cover_and_sampling_neither_hide_a_bad_version_nor_make_one(tmp_path, deploy, rate, kinds):
    config = deploy(tmp_path)
    play(config, "m", rollout(yes(0.02), yes(rate), 4000), range(12), 1)
    assert [each.kind for each in fired(config)] == kinds
    [state] = states(config)
    for side, truth in ((state.older, 0.02), (state.newer, rate)):
        width = side.figure.high - side.figure.low
        assert abs(side.figure.level - truth) < width < 0.04


def test_a_pair_does_not_fire_while_noise_explains_one_sides_reports(tmp_path):
    def noise(cells, scale):
        """The newer side's cells are far from 0, and their sum is not."""
        return cells + np.round(scale * np.array([[400, 8], [20, -19], [0, 0]])).astype(np.int64)

    with Ledger(config := relayed(tmp_path)) as ledger:
        metric = ledger.config.metrics["m"]
        ledger.charge([draft(metric, add_up(metric, metric.windows.start, []), 0, noise)], 0)
    assert fired(config) == []
    assert [each.verdict for each in states(config)] == ["too little data"]


def test_false_alarms_across_time_are_rare(tmp_path):
    keys, fleet, alarms = study.YES_NO + watch(across="time"), stepping(yes(0.02), yes(0.02)), 0
    for seed in range(10):
        (folder := tmp_path / str(seed)).mkdir()
        alarms += bool(fired(config := played(folder, keys, fleet, 31, seed)))
        assert states(config)[0].verdict != "too little data"
    assert alarms <= 1


def test_remembered_noise_does_not_average_out(tmp_path):
    def fleet(_):
        return [Devices(2000, yes(0.1), name, cohort=at) for at, name in enumerate(["1.4", "1.5"])]

    config = played(tmp_path, CRASHED + "lasting = true" + watch(), fleet, 40)
    [state] = states(config)
    assert fired(config) == []
    assert np.ptp(state.newer.figure) == pytest.approx(np.ptp(state.newer.trend[-1][1]), rel=0.25)


def noisy(random, reports, shares):
    """Counts whose noise is also in the reports, as release noise is. A column for each share."""
    held, rest = random.normal(0, 30, (2, 56, len(shares)))
    count, each = reports * np.array(shares) + held, np.full(held.shape, 900.0)
    known = {"count": count, "ceiling": count, "reports": reports + held + rest}
    known |= {"variance": each, "covariance": each, "total_variance": 2 * each, "jump": each / 900}
    return Counts(*(known.get(name, 0 * each) for name in Counts._fields))


@pytest.mark.parametrize(
    ("sizes", "shares", "quantile"),
    [((5000, 150), [0.01], None), ((200, 200), np.linspace(0.52, 0.48, 9), 0.5)],
)
def test_noise_favours_neither_side_by_weights_or_by_the_edge(sizes, shares, quantile):
    random, tested = np.random.default_rng(1), []
    for _ in range(300):
        pair = Pair(*(noisy(random, each, shares) for each in sizes), np.zeros_like)
        runs = pair.over(slice(None))
        tested.append(np.array(runs)[..., edge_at(quantile, *runs)])
    errors, _ = compare_runs(*(Counts(*each) for each in np.stack(tested, axis=-1)))
    assert abs(errors.mean()) < 0.2
    assert 0.8 < errors.std() < 1.15


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "days", "allowed"), [(0.01, 30, range(3)), (0.05, 10, [15])])
def test_false_alarms_are_rare_and_a_bad_version_is_found(tmp_path, rate, days, allowed):
    alarms = 0
    for seed in range(15):
        (folder := tmp_path / str(seed)).mkdir()
        fleet = rollout(yes(0.01), yes(rate), 4000)
        alarms += bool(fired(played(folder, CRASHED + watch(), fleet, days, seed)))
    assert alarms in allowed


def test_the_gauges_carry_a_fired_watch(tmp_path):
    config = played(tmp_path, CRASHED + watch(), lambda _: rollout(yes(0), yes(0.2))(10), 1)
    with Ledger(config) as ledger:
        body = released_gauges(ledger).body
    assert b'kind="worse",metric="m",segment="1.5",value="yes"} 1' in body
    assert b"\nhushtally_watches 1.0\n" in body


def test_a_revision_keeps_a_pairs_identity(tmp_path):
    fleet = rollout(yes(0.01), yes(0.06))
    config = played(tmp_path, CRASHED + watch(), fleet, 10)
    [before] = fired(config)
    play(config, "m", fleet, range(10), 1, revision=1)
    [after] = fired(config)
    assert after.identity == before.identity
    assert after.after != before.after


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (CRASHED + watch('value = "Yes",'), "watch.value: is 'Yes'; write one of: "),
        (CRASHED + watch(""), "watch.value: is missing"),
        (CRASHED + watch(bad="up"), "watch.bad: is 'up'"),
        (CRASHED + watch(across="version"), "watch.across: .* 'time', 'segments'"),
        (CRASHED + watch("quantile = 0.5,"), "watch.quantile: is for a histogram"),
        (CRASHED + watch(FIELD), "watch.field: is for a table"),
        (CRASHED + 'watch = "yes"', "watch: write a table"),
        (study.YES_NO + watch(), "the metric has none"),
        (TABLE + watch(across="version"), "watch.field: is missing"),
        (TABLE + watch(FIELD, "crashed"), "watch.across: .* 'time', 'version'"),
        (study.HISTOGRAM + watch("quantile = 95,", "time"), "between 0 and 1"),
        (study.MEAN + watch(across="time"), "not for a mean"),
        (study.STRINGS + watch(across="time"), "lists none"),
    ],
)
def test_a_watch_names_only_what_its_metric_has(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        study.deploy(tmp_path, one_metric(keys))
