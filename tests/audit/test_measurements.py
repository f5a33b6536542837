import math
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from scipy.stats import binomtest, dlaplace

from hushtally.audit.bounds import epsilon_lower_bound, noise_scale, rate_interval
from hushtally.audit.local import audit_local
from hushtally.audit.python_client import coins
from hushtally.audit.release import audit_release
from hushtally.config.load import load_config
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.registry import mechanism_names
from hushtally.privacy import noise
from tests.support.deployment import ROOT, write_config

RISK = 1e-9
RAPPOR = Rappor(bits=128, hashes=2, cohorts=16, f=0.5, p=0.5, q=0.75, candidates=("a",))


def failed(findings):
    return {each.check for each in findings if each.verdict == "fail"}


def configured(folder, **changes):
    config = load_config(write_config(folder))
    metric = replace(config.metrics["crashed"], **changes)
    return replace(config, metrics={"crashed": metric}), metric


def test_bounds_agree_with_known_distributions():
    assert rate_interval(7, 50, 0.01) == pytest.approx(binomtest(7, 50).proportion_ci(0.99))
    generator = np.random.default_rng(1)
    first, second = (generator.binomial(1, rate, 100_000) for rate in (0.5, 0.95))
    assert math.log(10) - 0.2 < epsilon_lower_bound(first, second, RISK) < math.log(10)
    for scale in (0.5, 1290):
        draws = dlaplace.rvs(1 / scale, size=50_000, random_state=generator)
        _, low, high = noise_scale(draws, noise.ReleaseNoise(scale), RISK)
        assert 0.9 * scale < low < scale < high < 1.1 * scale


@pytest.mark.parametrize("name", mechanism_names())
def test_every_honest_mechanism_passes_an_attack_that_has_power(name):
    config = load_config(ROOT / "examples" / "mechanisms" / f"{name}.toml")
    metric = next(iter(config.metrics.values()))
    local = list(audit_local(config, metric, 20_000, RISK))
    assert not failed([*local, *audit_release(metric, 1000, RISK)])
    assert local[0].low > 0


def test_an_encoder_that_never_clears_a_bit_is_caught(tmp_path, monkeypatch):
    honest = Rappor.encode

    def encode(self, values, held, coins):
        sent = honest(self, values, held, coins)
        bits = sent.unpacked(self.width)
        bloom = self.bloom_bits([values[each] for each in held], sent.cohort.tolist())
        np.put_along_axis(bits, bloom, 1, axis=1)
        return replace(sent, bits=np.packbits(bits, axis=1, bitorder="little"))

    monkeypatch.setattr(Rappor, "encode", encode)
    caught = failed(audit_local(*configured(tmp_path, mechanism=RAPPOR), 20_000, RISK))
    assert caught == {"local epsilon (encoder)", "truth rate (encoder)"}


def test_it_is_caught_where_epsilon_is_beyond_the_trials_reach(tmp_path, monkeypatch):
    honest = CountMeanSketch.randomize

    def randomize(self, row, column, coins):
        sent = honest(self, row, column, coins)
        sent.bits[np.arange(len(row)), column // 8] |= (1 << column % 8).astype(np.uint8)
        return sent

    monkeypatch.setattr(CountMeanSketch, "randomize", randomize)
    sketch = CountMeanSketch(local_epsilon=8, columns=64, rows=16, candidates=("a",))
    findings = list(audit_local(*configured(tmp_path, mechanism=sketch), 5000, RISK))
    assert failed(findings) == {"truth rate (encoder)"}
    assert "cannot show an epsilon above" in findings[0].detail


def test_stuck_coins_on_the_device_are_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(coins.FRESH, "uniforms", lambda count: [0.5] * count)
    caught = failed(audit_local(*configured(tmp_path), 100_000, RISK))
    assert caught == {"local epsilon (client)", "truth rate (client)"}


@pytest.mark.parametrize("changes", [{}, {"mechanism": RAPPOR, "max_reports_per_client": 2}])
def test_half_the_noise_is_caught(tmp_path, monkeypatch, changes):
    honest = noise._measurement
    monkeypatch.setattr(
        noise, "_measurement", lambda due: honest(noise.ReleaseNoise(due.scale / 2))
    )
    _, metric = configured(tmp_path, **changes)
    findings = {each.check: each for each in audit_release(metric, 60_000, RISK)}
    assert findings["sensitivity"].low == (258 if changes else 1)
    scale = findings["noise scale"]
    assert scale.verdict == "fail"
    assert scale.low < scale.stated / 2 < scale.high


def test_a_release_without_noise_breaks_its_epsilon(tmp_path, monkeypatch):
    monkeypatch.setattr(noise, "_measurement", lambda due: lambda cells: cells)
    _, metric = configured(tmp_path, release_epsilon=Decimal("0.5"))
    assert failed(audit_release(metric, 20_000, RISK)) == {"release epsilon", "noise scale"}


def test_an_understated_sensitivity_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(Rappor, "sensitivity", 2)
    _, metric = configured(tmp_path, mechanism=RAPPOR)
    assert "sensitivity" in failed(audit_release(metric, 1000, RISK))
