"""A page that is built with the memory of earlier ones equals one that is built from nothing."""

import numpy as np
import pytest

from hushtally.changes import finding, memory
from hushtally.config.load import load_config
from hushtally.dashboard.page import render_page
from hushtally.privacy.ledger import Ledger
from hushtally.runs.own_pipeline import with_history
from tests.dashboard.ledgers import release
from tests.support.deployment import day, deploy, write_config

SPEND = 'local_epsilon = 4\nbudget = "app"\nrelease_epsilon = 0.1'
METRICS = f"""segments = ["1.4", "1.5"]
watch = {{ value = "yes", bad = "higher", across = "segments" }}
[metrics.startup]
mechanism = "histogram"
edges = [0, 10, 20, 40]
watch = {{ quantile = 0.5, bad = "higher", across = "time" }}
{SPEND}
[metrics.table]
mechanism = "randomized_response"
fields = {{ arm = ["a", "b"], bought = ["no", "yes"] }}
watch = {{ field = "bought", value = "yes", bad = "lower", across = "arm" }}
{SPEND}
"""


@pytest.mark.slow
def test_a_rebuilt_page_equals_a_new_one(tmp_path, monkeypatch):
    monkeypatch.setattr(finding, "_BLOCK", 4)
    deploy(tmp_path, more=METRICS, budget="epsilon = 100")
    path, random = tmp_path / "hushtally.toml", np.random.default_rng(1)
    kept, pages, read = memory.Memory(), set(), []
    releases = Ledger.releases

    def noted(*arguments, **options):
        found = releases(*arguments, **options)
        read.extend((arguments[1], each.window) for each in found)
        return found

    def add(days, names=("crashed", "startup", "table"), **options):
        config = load_config(path)
        for name in names:
            shape = with_history(config).metrics[name].shape
            cells = {each: random.integers(5000, 9000, shape) for each in days}
            release(config, name, cells, **options)

    def check(only_read=None):
        with Ledger(load_config(path), read_only=True) as ledger:
            read.clear()
            with kept.in_use():
                page = render_page(ledger, live=True)
            if only_read:
                assert set(read) == only_read
            is_equal = page == render_page(ledger, live=True)
        assert is_equal
        assert page not in pages
        pages.add(page)

    monkeypatch.setattr(Ledger, "releases", noted)
    add([1, 2, 3, 5, 6, 7])
    check()
    add([8, 9])
    check({(name, day(each)) for name in ("crashed", "startup", "table") for each in (8, 9)})
    add([1, 6], revision=1)
    add([4], outages={4: 7200})
    check({(name, day(each)) for name in ("crashed", "startup", "table") for each in (1, 4, 6)})
    add([0], ["crashed"])
    check({("crashed", day(0))})
    edited = METRICS.replace('"1.4", "1.5"', '"1.4", "1.5", "1.6"').replace("0.5, bad", "0.9, bad")
    write_config(tmp_path, more=edited, budget="epsilon = 100")
    with Ledger(load_config(path)) as ledger:
        ledger.enroll()
    add([10])
    monkeypatch.setattr(memory, "MOST_BYTES", 0)
    check()
