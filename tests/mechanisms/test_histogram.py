"""A histogram's edges, its two levels on the wire, and what validation rejects in each."""

import math
import re
from itertools import combinations

import numpy as np
import pytest

from hushtally import load_config
from hushtally.errors import ConfigError
from hushtally.ingest.screening import screen
from hushtally.manifest.document import manifest_of
from hushtally.mechanisms.histogram import Histogram
from hushtally.simulation import Simulation
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.mechanisms.contract import config_of, metric_of
from tests.support.deployment import START, write_config
from tests.support.devices import report_of

# A report names 3 of 9 buckets, or 1 of 3 groups.
NINE = Histogram(local_epsilon=0.7, minimum=0, maximum=9, buckets=9)


def loaded(folder, keys):
    table = '[metrics.m]\nmechanism = "histogram"\nbudget = "app"\nrelease_epsilon = 1\n'
    path = write_config(folder, more=f"{table}local_epsilon = 2\n{keys}".replace("; ", "\n"))
    return load_config(path).metrics["m"].mechanism


def screened(*payloads):
    batches = Batches()
    for payload in payloads:
        batches.add(payload, Origin(appended=START))
    return screen(config_of(metric_of(NINE)), batches)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("edges = [0, 20, 10]", "edges: has 10 after 20"),
        ("edges = [0, 10, 10]", "edges: has 10 after 10"),
        ("edges = [0, 10]", "edges: has a length of 2"),
        ("edges = [0, 10, inf]", "edges: has the value inf"),
        ("edges = [0, nan, 10]", "edges: has the value nan"),
        ("edges = [0, 1e-7, 10]", "at most 6 decimal places"),
        ('edges = ["0", "1", "2"]', "a list of numbers without quotes"),
        ('edges = [0, 1, 2]; scale = "linear"', "scale: cannot be set beside `edges`"),
        ("maximum = 10", "minimum: is missing"),
        ('edges = [0, 1, 2]; default = "None"', '"none" for a histogram'),
        ('edges = [0, 1, 2]; default = "none"; optional = true', "remove one"),
        ("minimum = 10; maximum = 10", "maximum: is 10; write a number above the minimum"),
        ('minimum = 0; maximum = 10; scale = "log"', "a log scale must start above 0"),
        ('minimum = 1; maximum = 10; scale = "ln"', "choose one of linear, log"),
        ("minimum = 0; maximum = 10; buckets = 0", "buckets: is 0"),
        ("minimum = 0; maximum = 0.00001", "too narrow"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        loaded(tmp_path, keys)


def test_the_fingerprint_depends_on_the_edges_and_not_on_their_spelling(tmp_path):
    spaced = loaded(tmp_path, 'minimum = 1; maximum = 1000; scale = "log"; buckets = 3')
    assert spaced.fingerprint == loaded(tmp_path, "edges = [1, 10, 100, 1000]").fingerprint
    assert spaced.fingerprint != loaded(tmp_path, "edges = [1, 10, 101, 1000]").fingerprint


def test_only_the_default_none_adds_a_bucket_and_changes_the_fingerprint(tmp_path):
    edges = "edges = [0, 10, 20, 50, 100, 200, 500, 1000]"
    plain, number = loaded(tmp_path, edges), loaded(tmp_path, f"{edges}; default = 0")
    assert plain == number
    assert "default" not in plain.parameters()
    none = loaded(tmp_path, f'{edges}; default = "none"')
    assert none.fingerprint != plain.fingerprint
    assert (plain.shape, none.shape, none.possible_values) == ((7 + 4,), (8 + 5,), 8)
    buckets = none.buckets_of(["-5", "1000", "inf", "none"])
    assert (buckets.tolist(), none.group_of[buckets].tolist()) == ([0, 6, 6, 7], [0, 3, 3, 4])
    entry = manifest_of(load_config(tmp_path / "hushtally.toml"), strict=False)["metrics"]["m"]
    assert (entry["default"], entry["optional"]) == ("none", False)
    assert entry["parameters"]["groups"] == 5
    assert "default" not in entry["parameters"]


def test_edges_are_rounded_to_fixed_decimals(tmp_path):
    edges = loaded(tmp_path, 'minimum = 10; maximum = 60000; scale = "log"').bucket_edges
    assert (len(edges), edges[:3], edges[-2:]) == (65, (10, 11.46, 13.12), (52_370, 60_000))
    linear = loaded(tmp_path, "minimum = -1; maximum = 1; buckets = 6").bucket_edges
    assert linear == (-1, -0.666667, -0.333333, 0, 0.333333, 0.666667, 1)


def test_a_value_on_an_edge_is_in_the_bucket_above():
    values = ["-inf", "0", repr(math.nextafter(1, 0)), "1", "9", "inf"]
    assert NINE.buckets_of(values).tolist() == [0, 0, 0, 1, 8, 8]


@pytest.mark.parametrize(
    ("cohort", "indexes", "reason"),
    [
        (0, [4], "wrong_index_count"),
        (1, [0, 1, 2], "wrong_index_count"),
        (1, [], "wrong_index_count"),
        (1, [3], "index_out_of_range"),
        (1, [2**32 - 1], "index_out_of_range"),
        (0, [0, 1, 2**32 - 1], "index_out_of_range"),
        (0, [0, 1, 9], "index_out_of_range"),
        (0, [1, 1, 2], "repeated_indexes"),
        (0, [0, 2, 1], "unsorted_indexes"),
        (2, [0], "cohort_out_of_range"),
    ],
)
@pytest.mark.parametrize("others", [0, 1, 2])
def test_each_level_has_its_own_rules(cohort, indexes, reason, others):
    sent = [(cohort, indexes), (1, [2]), (0, [0, 4, 8])][: others + 1]
    reports = [Report(metric="m", time=START, cohort=c, indexes=i) for c, i in sent]
    found = screened(ReportBatch(reports=reports).SerializeToString())
    assert dict(found.read_counts.rejected) == {reason: 1}
    assert sum(map(len, found.accepted)) == others


def test_clients_and_simulations_send_exactly_the_valid_reports():
    metric = metric_of(NINE)
    valid = {(0, each) for each in combinations(range(9), 3)} | {(1, (i,)) for i in range(3)}
    batches = list(Simulation(metric, {"4": 1}, seed=1).batches(5000, START))
    simulated = [each for batch in batches for each in ReportBatch.FromString(batch).reports]
    assert {(each.cohort, tuple(each.indexes)) for each in simulated} == valid
    cells = np.zeros(NINE.shape, np.int64)
    for reports in screened(*batches).accepted:
        NINE.tally(reports.payloads, cells)
    assert cells[:9].sum() / 3 + cells[9:].sum() == 5000
    config = config_of(metric)
    made = [report_of(config, "m", value) for value in (4, math.nan, "text", None, -1e99) * 10]
    assert {(each.cohort, tuple(each.indexes)) for each in made} <= valid
    assert {each.cohort for each in made} == {0, 1}
