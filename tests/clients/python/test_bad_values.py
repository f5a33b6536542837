"""A bad value has one outcome on a device and in `simulate`, and never stops a report."""

import math
import random

import pytest

from hushtally import load_config
from hushtally.errors import ConfigError
from hushtally.mechanisms.parts.domains import AnyText, Choice, ItemSet, Range
from hushtally.simulation import Simulation
from tests.support.deployment import START, write_config
from tests.support.devices import report_of

# At this epsilon a report is the truth.
METRIC = '[metrics.m]\nmechanism = "{}"\nlocal_epsilon = 100\nbudget = "app"\nrelease_epsilon = 1\n'
CHOICE = METRIC.format("randomized_response")
FIELDS = 'fields = { version = ["1.4", "1.5", "other"], crashed = ["no", "yes"] }\n'
DEFAULT = 'default = { version = "other", crashed = "no" }\n'


def load(folder, keys):
    return load_config(write_config(folder, more=keys))


def sent(config, value):
    return config.metrics["m"].mechanism.values[report_of(config, "m", value).index]


def simulated(config, value):
    simulation = Simulation(config.metrics["m"], {value: 1}, 1)
    list(simulation.reports(200, START))
    return set(simulation.truth)


@pytest.mark.parametrize(
    ("value", "in_a_file", "outcome"),
    [
        ({"version": "1.5", "crashed": "yes"}, "1.5|yes", "1.5|yes"),
        ({"crashed": "yes"}, "|yes", "other|yes"),
        ({"version": "9.9", "crashed": "yes", "os": "linux"}, "9.9|yes", "other|yes"),
        ("1.5", "1.5", "other|no"),
    ],
)
def test_a_tables_bad_or_missing_field_takes_its_default(tmp_path, value, in_a_file, outcome):
    config = load(tmp_path, CHOICE + FIELDS + DEFAULT)
    assert {sent(config, value)} == simulated(config, in_a_file) == {outcome}


@pytest.mark.parametrize(
    ("keys", "outcomes"),
    [("", {"a", "b"}), ("optional = true", {"a", "b"}), ('default = "b"', {"b"})],
)
def test_a_bad_value_counts_as_the_default_or_else_a_random_one(tmp_path, caplog, keys, outcomes):
    config = load(tmp_path, CHOICE + f'values = ["a", "b"]\n{keys}')
    assert {sent(config, "c") for _ in range(40)} == simulated(config, "c") == outcomes
    assert "such as 'c', are not valid for m" in caplog.text


def test_another_unicode_form_of_a_listed_value_is_not_bad(tmp_path):
    config = load(tmp_path, CHOICE + 'values = ["none", "caf\\u00e9"]\ndefault = "none"')
    assert {sent(config, "cafe\u0301")} == simulated(config, "cafe\u0301") == {"caf\u00e9"}


@pytest.mark.parametrize(
    ("domain", "value", "outcome"),
    [
        (ItemSet(Choice(("a", "b"))), ["b", "a", "b"], "a|b"),
        (ItemSet(Choice(("a", "b"))), "b|unknown", "b"),
        (ItemSet(Choice(("a", "b"))), "", ""),
        (ItemSet(AnyText()), ["x|y", "z", None], "z"),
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
