"""A bad value has one outcome on a device and in `simulate`, and never stops a report."""

import math
import random

import pytest

from hushtally import Client, load_config
from hushtally.errors import ConfigError, UsageError
from hushtally.mechanisms.parts.domains import AnyText, Choice, ItemSet, Range
from hushtally.simulation import Simulation
from tests.support.deployment import START, write_config

# At this epsilon a report is the truth.
METRIC = '[metrics.m]\nmechanism = "{}"\nlocal_epsilon = 100\nbudget = "app"\nrelease_epsilon = 1\n'
CHOICE = METRIC.format("randomized_response")
FIELDS = 'fields = { version = ["1.4", "1.5", "other"], crashed = ["no", "yes"] }\n'
DEFAULT = 'default = { version = "other", crashed = "no" }\n'


def load(folder, keys):
    return load_config(write_config(folder, more=keys))


def sent(config, value):
    return config.metrics["m"].mechanism.values[Client(config).report("m", value).index]


@pytest.mark.parametrize(
    ("value", "outcome"),
    [
        ({"version": "1.5", "crashed": "yes"}, "1.5|yes"),
        ("1.5|yes", "1.5|yes"),
        (("1.4", "yes"), "1.4|yes"),
        ({"crashed": "yes"}, "other|yes"),
        ({"version": "9.9", "crashed": "yes", "os": "linux"}, "other|yes"),
        ({"version": "1.5|yes"}, "other|no"),
        ("1.5", "other|no"),
        (None, "other|no"),
    ],
)
def test_a_tables_bad_or_missing_field_takes_its_default(tmp_path, value, outcome):
    config = load(tmp_path, CHOICE + FIELDS + DEFAULT)
    assert sent(config, value) == outcome
    if isinstance(value, str):
        simulation = Simulation(config.metrics["m"], {value: 1}, 1)
        list(simulation.reports(5, START))
        assert simulation.truth == {outcome: 5}


def test_without_a_default_a_bad_value_counts_as_a_random_one_and_is_never_logged(tmp_path, caplog):
    config = load(tmp_path, CHOICE + 'values = ["a", "b"]\noptional = true')
    assert {sent(config, "secret") for _ in range(40)} == {"a", "b"}
    assert "bad value" in caplog.text
    assert "secret" not in caplog.text


def test_a_metric_of_the_first_release_still_refuses_a_bad_value(tmp_path):
    with pytest.raises(UsageError, match="not among"):
        sent(load(tmp_path, CHOICE + 'values = ["a", "b"]'), "c")
    assert sent(load(tmp_path, CHOICE + 'values = ["a", "b"]\ndefault = "b"'), "c") == "b"


@pytest.mark.parametrize(
    ("domain", "value", "outcome"),
    [
        (ItemSet(Choice(("a", "b"))), ["b", "a", "b"], "a|b"),
        (ItemSet(Choice(("a", "b"))), "b|unknown", "b"),
        (ItemSet(Choice(("a", "b"))), "", ""),
        (ItemSet(AnyText()), {"x|y", "z", None, "\udc80"}, "z"),
        (ItemSet(AnyText()), 7, "default"),
        (Range(10, 60), 1e99, "60"),
        (Range(10, 60), "-inf", "10"),
        (Range(10, 60), math.nan, "default"),
        (Range(10, 60), "fast", "default"),
        (Range(10, 60), [20], "default"),
        (AnyText(), b"bytes", "default"),
    ],
)
def test_outcomes_for_sets_numbers_and_text(domain, value, outcome):
    assert domain.mended(value, "default", random.Random(1)) == outcome


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (FIELDS + 'values = ["a", "b"]', "fields: stands in for"),
        ('fields = { one = ["a", "b"] }', "two fields or more"),
        ('fields = { one = ["a|b", "c"], two = ["d"] }', r"fields\.one: lists 'a\|b'"),
        ('fields = { one = ["a", "a"], two = ["d"] }', "twice"),
        ("fields = {" + ", ".join(f'f{n} = ["a", "b"]' for n in range(40)) + "}", "combinations"),
        (FIELDS + 'default = { version = "other" }', "default: is"),
        ('values = ["a", "b"]\ndefault = "c"', "default: is 'c'"),
        ('values = ["a", "b"]\ndefault = "a"\noptional = true', "optional: "),
    ],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, keys, message):
    with pytest.raises(ConfigError, match=message):
        load(tmp_path, CHOICE + keys)
