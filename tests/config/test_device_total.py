"""The device total, its bound, and the keys that lower it."""

import json
from itertools import product

import pytest

from hushtally.base.times import DAY
from hushtally.config.device_total import counted_reports, device_total, shown_total
from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.results.privacy_totals import privacy_totals
from tests.support.batch_site import Site
from tests.support.deployment import answers, day, write_config
from tests.support.invoking import invoke

TABLE = 'mechanism = "subset_selection"\nfields = { os = ["a", "b", "c"], ci = ["no", "yes"] }\n'
RAPPOR = 'mechanism = "rappor"\nvalues = ["a", "b"]\np = 0.25\nq = 0.75\n'


def with_metric(folder, keys):
    more = f"[metrics.m]\nrelease_epsilon = 1\n{keys}"
    return load_config(write_config(folder, top="local_epsilon = 1", more=more), candidates=False)


def test_the_count_is_the_most_blocks_that_any_run_of_windows_touches():
    for windows, one_in in product(range(1, 30), range(1, 12)):
        runs = (range(first, first + windows) for first in range(one_in))
        most = max(len({window // one_in for window in run}) for run in runs)
        assert counted_reports(windows, one_in, None, 1) == most


@pytest.mark.parametrize(
    ("keys", "reports"),
    [
        ("", 366),
        ('window = "1w"', 54),
        ('window = "1000d"', 2),
        ("one_in = 7", 54),
        ("one_in = 1000", 2),
        ("lasting = true", 2),
        ("max_reports_per_client = 3\none_in = 7", 162),
        ("max_reports_per_client = 3\nlasting = true", 2),
    ],
)
def test_the_total_is_the_yearly_one_of_a_result(tmp_path, keys, reports):
    config = load_config(write_config(tmp_path, more=keys))
    assert device_total(config) == 2 * reports
    assert privacy_totals([config.metric("crashed")])[2].local == 2 * reports


@pytest.mark.parametrize(
    ("keys", "reports"),
    [
        (TABLE, 6),
        ('mechanism = "sampled_flags"\nvalues = ["a", "b", "c"]', 8),
        (f'mechanism = "sampled_flags"\nvalues = {list("abcdefghi")}', 366),
        ('mechanism = "histogram"\nedges = [0, 1, 2, 3]', 3),
        ('mechanism = "histogram"\nedges = [0, 1, 2, 3]\ndefault = "none"', 4),
        ('mechanism = "d_bit_flip"\nbuckets = 5\nd = 2', 5),
        ('mechanism = "local_hashing"', 366),
        # These two add fresh noise to the remembered, so each report of one value tells more.
        (RAPPOR + "f = 0.5", 366),
        ('mechanism = "one_bit_mean"\nmaximum = 1\ngamma = 0.2', 366),
    ],
)
def test_a_lasting_metric_counts_once_for_each_value(tmp_path, keys, reports):
    config = with_metric(tmp_path, f"lasting = true\n{keys}")
    epsilon = config.metric("m").mechanism.epsilon
    assert device_total(config) == pytest.approx(732 + reports * epsilon)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (TABLE + "one_in = 0", r"m\.one_in: is 0"),
        (TABLE + "one_in = 1.5", "a whole number"),
        (TABLE + 'lasting = "yes"', "true or false"),
        (TABLE + 'fixed = "os"', "a list of quoted strings"),
        (TABLE + 'fixed = ["version"]', "the fields are os, ci"),
        (TABLE + 'fixed = ["os", "os"]', "twice"),
        (TABLE + 'fixed = ["os"]\nlasting = true', "has no period"),
        ('mechanism = "local_hashing"\nfixed = ["os"]', "names fields of a table"),
        (RAPPOR + "f = 0\nlasting = true", "needs remembered noise"),
        (TABLE + "device_epsilon = 5", "belongs to the top level"),
        (f"{TABLE}[[metrics.m.earlier]]\n{TABLE}fixed = []", "is the metric's own"),
    ],
)
def test_what_makes_no_sense_is_refused(tmp_path, keys, said):
    with pytest.raises(ConfigError, match=said):
        with_metric(tmp_path, keys)


@pytest.mark.parametrize("bound", ["0", "-1", "nan", "inf", '"732"'])
def test_the_bound_is_a_positive_number(tmp_path, bound):
    with pytest.raises(ConfigError, match="device_epsilon: is"):
        load_config(write_config(tmp_path, top=f"device_epsilon = {bound}"))


@pytest.mark.parametrize("command", ["init", "manifest", "budget"])
def test_a_configuration_over_its_bound_is_refused(tmp_path, command):
    path = write_config(tmp_path, top="device_epsilon = 731.99", more='default = "no"')
    said = invoke(command, path, exit_code=2).stderr
    assert "a local epsilon of 732 in 365 days, most of all on crashed (732)" in said
    assert "`one_in`" in said
    assert list(tmp_path.iterdir()) == [path]


def test_the_rounding_of_floats_does_not_break_the_bound(tmp_path):
    path = write_config(tmp_path, top="device_epsilon = 329.4")
    path.write_text(path.read_text().replace("local_epsilon = 2", "local_epsilon = 0.9"))
    total = device_total(load_config(path))
    assert total > 329.4
    assert [shown_total(each) for each in (total, 25.621, 1000)] == ["329.4", "25.63", "1,000"]


def test_an_upgrade_adds_to_a_results_totals_up_to_the_cap(tmp_path):
    earlier = '[[metrics.crashed.earlier]]\nmechanism = "randomized_response"\nlocal_epsilon = 2\n'
    for keys, year in (("one_in = 7", 108 + 4), ("", 732)):
        more = f'lasting = true\n{earlier}values = ["no", "yes"]\n{keys}'
        config = load_config(write_config(tmp_path, more=more))
        assert device_total(config) == 4
        assert privacy_totals([config.metric("crashed")])[2].local == year


def test_init_results_and_the_page_lead_with_both_figures(tmp_path):
    other = '[metrics.shell]\nmechanism = "subset_selection"\nvalues = ["a", "b", "c"]\n'
    other += "local_epsilon = 1\nrelease_epsilon = 1\nlasting = true\n"
    more = f'one_in = 7\ndescription = "Did <it> crash?"\n{other}'
    site = Site(tmp_path, top="device_epsilon = 150", more=more)
    path = tmp_path / "hushtally.toml"
    site.deliver("0.pb", answers(day(0), 1))
    site.run(1)
    invoke("report", path, "--out", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    rollup = invoke("query", path, "--rollup", f"{7 * DAY}s", "--format", "json").stdout
    results = [site.result(0), *json.loads(rollup)]
    summaries = [each["guarantee"]["summary"] for each in results]
    for text in (invoke("init", path).stdout, page[: page.index(">Metrics<")], *summaries):
        words = " ".join(text.split())
        assert "at most 111, within a limit of 150" in words
        assert "an epsilon of 10 for all time" in words
    assert {each["guarantee"]["device_total"] for each in results} == {111}
    assert [len(each["notes"]) for each in results] == [1, 1, 0]
    for words in ("came back", "lasting setting", "one window of every 7", "Did &lt;it&gt; crash?"):
        assert words in page
