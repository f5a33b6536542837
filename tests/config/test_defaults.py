"""What a metric gets for the keys that it leaves out."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal
from operator import itemgetter

import numpy as np
import pytest

from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.parts.tally_kinds import PLAIN
from hushtally.planning.forecast import expected_errors
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import ReleaseNoise
from tests.mechanisms.contract import tally_of
from tests.support.invoking import invoke
from tests.support.released_formats import upgraded_copy

BUDGET = '[budgets.app]\nepsilon = 30\nper = "30d"\n'
SHELL = 'mechanism = "subset_selection"\nvalues = ["unknown", "bash", "zsh"]\ndefault = "unknown"\n'
EARLIER = '[[metrics.m.earlier]]\nmechanism = "randomized_response"\nvalues = ["bash", "zsh"]\n'
SKETCH = 'mechanism = "count_mean_sketch"\ncandidates = ["a", "b"]\n'
SMALL, HUGE = SKETCH + "rows = 16\ncolumns = 64\n", SKETCH + "rows = 65536\ncolumns = 1024\n"
LISTED = 'tally = "least_noise"\n'


@pytest.fixture
def write(tmp_path):
    def write(metric=SHELL, top="local_epsilon = 2", budgets=BUDGET):
        path = tmp_path / "c.toml"
        path.write_text(f'start = 2026-01-01\nwindow = "1d"\n{top}\n{budgets}[metrics.m]\n{metric}')
        return path

    return write


def test_a_metric_of_four_lines_is_the_one_with_every_default_written_out(write):
    short = load_config(write(top="local_epsilon = 2\nexpected_reports = 500"))
    keys = 'local_epsilon = 2\nexpected_reports = 500\nbudget = "app"\nrelease_epsilon = 1\n'
    assert short == load_config(write(SHELL + keys + 'tally = "open"\nlateness = "6h"', top=""))


def test_a_metrics_own_keys_win(write):
    own = SHELL + "local_epsilon = 1\nexpected_reports = 7\nrelease_epsilon = 0.5"
    metric = load_config(write(own, "local_epsilon = 2\nexpected_reports = 500")).metric("m")
    assert (metric.mechanism.epsilon, metric.expected_reports) == (1, 7)
    assert metric.release_epsilon == Decimal("0.5")


@pytest.mark.parametrize(
    ("top", "own", "seconds"),
    [
        ("", "", 6 * 3600),
        ("", 'window = "7d"', 6 * 3600),
        ("", 'window = "1h"', 900),
        ("", 'window = "10s"', 2),
        ('lateness = "0s"', 'window = "1h"', 0),
        ('lateness = "2d"', "", 2 * 86_400),
        ('lateness = "2d"', 'lateness = "0s"', 0),
    ],
)
def test_lateness_follows_the_metrics_own_window_unless_it_is_set(write, top, own, seconds):
    config = load_config(write(SHELL + own, f"local_epsilon = 2\n{top}"))
    assert config.metric("m").windows.lateness == seconds


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"top": ""}, r"m\.local_epsilon: is missing; add it here or above"),
        ({"top": "local_epsilon = 0"}, r"toml: local_epsilon: is 0"),
        ({"top": "expected_reports = 0"}, r"toml: expected_reports: "),
        ({"metric": SHELL + EARLIER}, r"earlier\[1\]\.local_epsilon: is missing.*inherits nothing"),
        ({"budgets": ""}, r"budgets: is missing; add a \[budgets"),
        ({"budgets": BUDGET + "[budgets.b]\nepsilon = 1\n"}, r"m\.budget: is missing.*app, b"),
        ({"budgets": "[budgets.b]\nepsilon = 1\n"}, r"m\.release_epsilon: .*set budgets\.b\.per"),
        ({"metric": SMALL + 'noise_on = "cells"'}, r"m\.noise_on: is replaced by `tally`"),
    ],
)
def test_a_key_without_a_default_is_asked_for(write, parts, message):
    with pytest.raises(ConfigError, match=message):
        load_config(write(**parts))


def test_a_change_of_the_inherited_epsilon_is_a_change_of_the_metric(write):
    invoke("init", write())
    refusal = invoke("init", write(top="local_epsilon = 3"), exit_code=2).stderr
    assert "metrics.m.local_epsilon: changed from 2.0 to 3.0" in refusal


def test_the_default_release_adds_a_fourteenth_to_unary_encodings_error(write):
    words = [f"v{number}" for number in range(256)]
    path = write(f'mechanism = "unary_encoding"\nvalues = {words}', "local_epsilon = 4")
    metric, generator = load_config(path).metric("m"), np.random.default_rng(0)
    population = {word: round(16_330 / rank) for rank, word in enumerate(words, 1)}  # 100,000

    def error(mechanism, scale):
        cells = tally_of(mechanism, population, generator)
        noisy = (cells + generator.laplace(0, scale, cells.shape) for _ in range(20))
        raws = [estimator_for(mechanism).estimate(each, TallyNoise()).raw for each in noisy]
        return np.sqrt(np.mean(np.square(np.array(raws) - list(population.values()))))

    plain = metric.mechanism.with_tally(PLAIN)
    local, released = (
        error(plain, 0),
        error(metric.mechanism, ReleaseNoise.for_metric(metric).scale),
    )
    # Each error rests on 256 counts, so the ratio has a standard error of about 6%.
    assert released / local == pytest.approx(1.07, abs=0.2)
    assert error(plain, plain.sensitivity) / local == pytest.approx(5.9, rel=0.15)
    rare = estimator_for(plain).variances(100_000, 0)[0] ** 0.5
    assert expected_errors(metric, 100_000).total / rare == pytest.approx(1.07, abs=0.02)


def kinds_in(path):
    with Ledger(load_config(path)) as ledger:
        return [each.tally_kind.name for each in ledger.config.metric("m").mechanisms]


@pytest.mark.parametrize("sketch", [SMALL, HUGE], ids=["small", "huge"])
def test_a_ledger_whose_candidates_are_fixed_goes_on_with_its_list(write, sketch):
    invoke("init", write(sketch + LISTED))
    assert kinds_in(write(sketch)) == ["list"]
    (plan,) = json.loads(invoke("plan", write(sketch), "--format", "json").stdout)["metrics"]
    assert plan["tally"].startswith("list")
    refusal = invoke("init", write(sketch.replace('"b"', '"c"')), exit_code=2).stderr
    assert "metrics.m.candidates: changed" in refusal


def test_the_default_never_fixes_a_list(write):
    assert 'write tally = "least_noise"' in invoke("init", write(HUGE), exit_code=2).stderr
    invoke("init", write(SMALL))
    assert kinds_in(write(SMALL.replace('"b"', '"c"'))) == ["plain"]


@pytest.mark.parametrize(("tally", "kind"), [("", "plain"), (LISTED, "list")])
def test_a_retired_sketch_that_was_stored_with_noise_on_still_opens(write, tmp_path, tally, kind):
    successor = SMALL.replace("64", "32")
    invoke("init", write(SMALL + tally))
    ended = f"[[metrics.m.earlier]]\n{SMALL}local_epsilon = 2\nend = 2026-02-01"
    invoke("init", write(successor + tally + ended))
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as database, database:
        (stored,) = database.execute("SELECT settings FROM generations WHERE number = 0").fetchone()
        settings = json.dumps(json.loads(stored) | {"noise_on": "auto"})
        database.execute("UPDATE generations SET settings = ? WHERE number = 0", [settings])
    assert kinds_in(write(successor)) == [kind, kind]


def test_a_rollup_spans_the_change_from_the_tallies_of_a_stored_ledger(tmp_path):
    path = upgraded_copy("v1/every_mechanism", tmp_path) / "hushtally.toml"
    invoke("run", path, tmp_path / "reports", "--to", "2026-01-05")

    def query(name, *flags):
        return json.loads(
            invoke("query", path, "--metric", name, "--format", "json", *flags).stdout
        )

    def raw_counts(result):
        return np.array([row["raw_count"] for row in sorted(result["estimates"], key=by_value)])

    by_value = itemgetter("value")
    for name, old, new in [
        ("unary", "plain", "clipped"),
        ("sketch_cells", "plain", "plain"),
        ("sketch_candidates", "list", "list"),
        ("hadamard_candidates", "list", "list"),
    ]:
        days, (whole,) = query(name), query(name, "--rollup", "4d")
        with Ledger(load_config(path)) as ledger:
            kinds = [kind.name for each in ledger.layouts(name) for kind in each.kinds.values()]
        assert kinds == [old, old, old, new]
        assert whole["noisy_total"] == pytest.approx(sum(e["noisy_total"] for e in days), abs=2)
        if name == "unary":  # the others fit their collisions, which is not linear
            assert raw_counts(whole) == pytest.approx(sum(map(raw_counts, days)), abs=1e-3)
