"""A careless call gets a HushtallyError, and never a report of some object's text."""

from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from hushtally import Client, Sender, load_config, make_batch
from hushtally.errors import UsageError
from tests.support.deployment import write_config

URL = "http://127.0.0.1/"
HASHED = """
[metrics.m]
mechanism = "heavy_hitters"
max_length = 8
threshold = 0.1
local_epsilon = 2
budget = "app"
release_epsilon = 1
"""


@pytest.fixture
def client(tmp_path):
    return Client(load_config(write_config(tmp_path, more=HASHED)))


@pytest.mark.parametrize(
    "value", [None, ["a"], ("a",), {"a": 1}, b"a", np.bytes_(b"a"), np.ones(2), len, "\udce9"]
)
def test_a_value_without_a_text_is_refused(client, value):
    with pytest.raises(UsageError, match="value"):
        client.randomize("m", value)


@pytest.mark.parametrize(
    "value", ["a", 1, 1.5, True, np.True_, np.int8(1), np.str_("a"), Decimal(1), date(2026, 1, 1)]
)
def test_a_scalar_is_reported(client, value):
    assert client.randomize("m", value).metric == "m"


@pytest.mark.parametrize(
    "call",
    [
        lambda client: Client("hushtally.toml"),
        lambda client: Client(client.config, {}),
        lambda client: client.report(["m"], "a"),
        lambda client: client.report("m", "a", now=date(2026, 1, 1)),
        lambda client: client.report("m", "a", now=float("nan")),
        lambda client: client.stamp("a"),
        lambda client: make_batch(client.randomize("m", "a")),
        lambda client: Sender(client.config, None, "q.db"),
        lambda client: Sender(client.config, URL, None),
        lambda client: Sender(client.config, URL, "q.db", timeout="5"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(client, call):
    with pytest.raises(UsageError):
        call(client)
