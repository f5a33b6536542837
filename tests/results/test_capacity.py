"""What is too costly to decode is refused before any charge."""

import numpy as np
import pytest
from click.testing import CliRunner

from hushtally.cli.setting_up import init
from hushtally.config.load import load_config
from hushtally.errors import ConfigError
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.heavy_hitters import HeavyHittersEstimator
from hushtally.estimators.parts import equations
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts.tally_kinds import PLAIN
from hushtally.mechanisms.rappor import Rappor
from hushtally.pipelines import batch
from hushtally.privacy.ledger import Ledger
from hushtally.results import capacity
from hushtally.runs.prepare import Request
from tests.mechanisms.contract import metric_of, publish, tally_of
from tests.support.deployment import day, deploy, write_config

NOISE = {"f": 0.5, "p": 0.5, "q": 0.75}
HUGE = f"""
[metrics.pages]
mechanism = "local_hashing"
local_epsilon = 1
candidates = "pages.txt"
segments = {[str(each) for each in range(200)]}
budget = "app"
release_epsilon = 1
"""


def words(count):
    return tuple(f"site{each}.example" for each in range(count))


def test_deployed_sizes_are_accepted():
    for mechanism in (
        CountMeanSketch(local_epsilon=4, columns=1024, rows=65536, candidates=words(2600)),
        HadamardSketch(
            local_epsilon=4, columns=32768, rows=1024, candidates=words(250_000), chosen_tally=PLAIN
        ),
        LocalHashing(local_epsilon=4, candidates=words(50_000)),
        Rappor(bits=128, hashes=2, cohorts=32, candidates=words(10_000), **NOISE),
        Rappor(bits=128, hashes=2, cohorts=128, candidates=words(12_000), **NOISE),
        HeavyHitters(local_epsilon=4, max_length=16, threshold=0.01),
    ):
        capacity.check_metric(metric_of(mechanism), is_held=False, decodes_here=True)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "pages.txt").write_text("\n".join(words(50_000)))
    (tmp_path / "in").mkdir()
    return tmp_path


def run(folder):
    request = Request(inputs=[str(folder / "in")], until=day(1), allow_empty=True)
    batch.run(load_config(folder / "hushtally.toml"), request)


def test_init_refuses_and_creates_no_ledger(folder):
    path = write_config(folder, more=HUGE)
    error = CliRunner().invoke(init, [str(path)]).exception
    assert "fewer `segments`, or list fewer `candidates`" in str(error)
    assert not Ledger.exists(load_config(path))


def test_a_run_refuses_an_added_metric_without_recording_it(folder):
    config = deploy(folder)
    write_config(folder, more=HUGE)
    with pytest.raises(ConfigError, match=r"metrics\.pages: .* 10,050,000 rows"):
        run(folder)
    with Ledger(config) as ledger:
        assert (ledger.metric_names(), ledger.history("crashed")) == (["crashed"], [])


def test_a_held_metric_gets_a_warning_unless_it_cannot_fit(folder, monkeypatch, caplog):
    config = deploy(folder, more=HUGE)
    monkeypatch.setattr(capacity, "_machine_memory", lambda: 64 << 30)
    capacity.check_decodable(config, ["pages"], decodes_here=True)
    assert "metrics.pages" in caplog.text
    monkeypatch.setattr(capacity, "_machine_memory", lambda: 4 << 30)
    with pytest.raises(ConfigError, match=r"has only 4\.0 GiB"):
        run(folder)
    with Ledger(config) as ledger:
        assert not ledger.history("pages")


@pytest.mark.parametrize("cohorts", [1, 8])
def test_a_fit_in_pieces_gives_the_same_estimates(cohorts, monkeypatch):
    mechanism = Rappor(bits=32, hashes=2, cohorts=cohorts, candidates=words(40), **NOISE)
    cells = tally_of(mechanism, {"site1.example": 5000}, np.random.default_rng(1))[None]

    def estimates():
        result = publish(metric_of(mechanism), cells, np.random.default_rng(1))
        return np.array([(row.raw_count, row.std_error) for row in result.estimates])

    whole = estimates()
    monkeypatch.setattr(equations, "MOST_CACHED_COUNTS", 0)
    monkeypatch.setattr(equations, "_CELLS_PER_PIECE", 300)
    assert estimates() == pytest.approx(whole, abs=1e-3)


@pytest.mark.parametrize(("value", "longest"), [("ab", 20), ("x" * 39, 40)])
def test_the_search_goes_on_only_while_a_prefix_stands_out(value, longest):
    mechanism = HeavyHitters(local_epsilon=4, max_length=40, threshold=0.1, cohorts=32)
    cells = tally_of(mechanism, {value: 20_000}, np.random.default_rng(1)).astype(float)

    searched = HeavyHittersEstimator(mechanism)._search(cells, TallyNoise())
    assert mechanism.padded(value) in searched
    assert max(len(each.rstrip(b"\xff\xfe")) for each in searched) <= longest
