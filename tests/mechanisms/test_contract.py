"""What every mechanism must do. Run with -s to see the measured figures."""

import math
from dataclasses import replace
from decimal import Decimal
from functools import cache
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hushtally.config.cover import configured_sigma
from hushtally.estimators import tails
from hushtally.ingest.screening import screen
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.mechanisms.parts.tally_kinds import CLIPPED, COUNTED, LIST
from hushtally.mechanisms.registry import mechanism_names
from hushtally.planning.forecast import expected_errors
from hushtally.privacy.tally import Tally
from hushtally.results.decode import decode
from hushtally.wire import Report, ReportBatch
from hushtally.wire.batches import Batches, Origin
from tests.mechanisms.contract import (
    Trials,
    cases_by_mechanism,
    config_of,
    metric_of,
    publish,
    raw_and_detected,
    seeded_gaussian,
    tally_of,
    worst_report,
)
from tests.support.deployment import START

CASES = cases_by_mechanism()


def cases_where(applies):
    chosen = [case for cases in CASES.values() for case in cases if applies(case)]
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


def studied_cases(applies=lambda case: True):
    """For checks that take many simulated windows. `make test` makes them for a few cases."""
    chosen = [
        pytest.param(case, id=case.name, marks=() if is_quick else pytest.mark.slow)
        for name, cases in CASES.items()
        for case in cases
        for is_quick in [case is cases[0] and name in QUICK_TO_STUDY]
        if applies(case)
    ]
    return pytest.mark.parametrize("case", chosen)


QUICK_TO_STUDY = ("subset_selection", "sampled_flags", "unary_encoding")
every_case = cases_where(lambda case: True)
# A mean has no `detected` column: there is no absent value to tell from a present one.
every_counting_case = studied_cases(lambda case: not case.measures_a_mean)


@cache
def tallies(case):
    generator, rows = np.random.default_rng(4), len(case.truth(case.population))
    count = max(300, math.ceil(2000 / rows))
    return [tally_of(case.mechanism, case.population, generator) for _ in range(count)]


def noisier(case, release_noise):
    epsilon = Decimal(case.release_epsilon) / release_noise
    return metric_of(case.mechanism, epsilon, delta=case.delta and Decimal(case.delta))


@cache
def trials(case, release_noise):
    truth, exact = case.truth(case.population), tallies(case)
    return Trials(noisier(case, release_noise), case.population, len(exact), truth, exact)


def covered_trials(case, release_noise):
    """The tallies hold a relay's cover, less its mean, as the forecast assumes."""
    metric, add_cover = noisier(case, release_noise), seeded_gaussian(np.random.default_rng(6))
    covered = [add_cover(each, configured_sigma(metric)) for each in tallies(case)]
    return Trials(metric, case.population, len(covered), case.truth(case.population), covered)


def test_every_mechanism_has_a_case():
    assert sorted(CASES) == sorted(mechanism_names())
    for name, cases in CASES.items():
        assert {each.name for case in cases for each in (case.mechanism, case.small)} == {name}


def test_every_kind_of_tally_has_a_case_with_each_kind_of_noise():
    cases = [case for each in CASES.values() for case in each]
    covered = {(case.mechanism.tally_kind.name, case.delta is None) for case in cases}
    assert covered == set(product(("plain", CLIPPED, COUNTED, LIST), (False, True)))


def sample_reports(mechanism, value, generator, clients=200_000):
    """One number for each report, equal where the reports are."""
    sent = mechanism.encode([value], np.zeros(clients, np.int64), SimulatedCoins(generator))
    fields = np.column_stack([sent.cohort, sent.index, sent.bits, sent.indexes])
    return fields @ np.random.default_rng(0).integers(1 << 40, size=fields.shape[1])


@cases_where(lambda case: case.mechanism.chosen_tally is None)  # devices never see the tally
def test_measured_probabilities_match_epsilon(case):
    generator = np.random.default_rng(2)
    samples = [sample_reports(case.small, value, generator) for value in case.farthest * 2]
    kinds, kind = np.unique(samples, return_inverse=True)
    counts = np.array([np.bincount(row, minlength=len(kinds)) for row in kind.reshape(4, -1)]) + 0.5
    # One pair of samples picks the most telling report, and the other measures it without bias.
    loss = abs(np.log(counts[0::2] / counts[1::2]))
    error = np.sqrt(1 / counts[0::2] + 1 / counts[1::2])
    worst = np.argmax(loss[0] - 3 * error[0])
    print(f"\n{case.name}: epsilon {case.small.epsilon:.3f}, measured {loss[1, worst]:.3f}")
    assert error[1, worst] < 0.025 * case.small.epsilon
    assert loss[1, worst] == pytest.approx(case.small.epsilon, abs=4 * error[1, worst])
    assert (loss - 5 * error).max() < case.small.epsilon


def reports_near(layout):
    """Reports within the layout, with up to two fields replaced by anything at all."""
    if layout.by_cohort:
        return st.one_of(
            reports_near(replace(layout, samples=samples, sampled_from=limit, by_cohort=()))
            for samples, limit in layout.by_cohort
        )
    number = st.integers(0, 2**32 - 1)
    within = {
        "cohort": st.integers(0, layout.cohorts - 1),
        "index": st.integers(0, layout.positions - 1),
        "bits": st.integers(0, 2**layout.bits - 1).map(
            lambda bits: bits.to_bytes(layout.bytes, "little")
        ),
        "indexes": st.lists(
            st.integers(0, max(layout.sampled_from - 1, 0)),
            min_size=layout.samples,
            max_size=layout.samples,
            unique=True,
        ).map(sorted if layout.ascending else list),
    }
    anything = {
        "cohort": st.just(layout.cohorts) | number,
        "index": st.just(layout.positions) | number,
        "bits": st.just(b"\xff" * layout.bytes) | st.binary(max_size=layout.bytes + 2),
        "indexes": st.just([0] * layout.samples) | st.lists(number, max_size=layout.samples + 1),
    }
    return st.sets(st.sampled_from(list(within)), max_size=2).flatmap(
        lambda wild: st.fixed_dictionaries(within | {key: anything[key] for key in sorted(wild)})
    )


@cases_where(lambda case: case.mechanism.relay)
def test_a_relayed_report_adds_one_to_a_different_cell_for_each_envelope(case):
    mechanism, generator = case.mechanism, np.random.default_rng(1)
    assert mechanism.sensitivity == mechanism.squared_sensitivity == mechanism.envelopes
    for value in [*case.population] * 50:
        [moved] = tally_of(mechanism, {value: 1}, generator).nonzero()
        assert len(moved) == mechanism.envelopes
    assert tally_of(mechanism, {value: 100}, generator).sum() == 100 * mechanism.envelopes


@cases_where(lambda case: not case.mechanism.relay)
def test_no_accepted_report_moves_the_tally_by_more_than_the_sensitivity(case):
    mechanism, moves = case.mechanism, []
    config = config_of(metric_of(mechanism))

    @given(st.lists(reports_near(mechanism.layout), min_size=1, max_size=4))
    def check(drawn):
        batch = ReportBatch(reports=[Report(metric="m", time=START, **each) for each in drawn])
        batch.received = START
        batches = Batches()
        batches.add(batch.SerializeToString(), Origin())
        for accepted in screen(config, batches).accepted:
            together, one_by_one = np.zeros((2, *mechanism.shape), np.int64)
            mechanism.tally(accepted.payloads, together)
            for row in range(len(accepted)):
                before = one_by_one.copy()
                mechanism.tally(accepted.payloads.take(slice(row, row + 1)), one_by_one)
                move = one_by_one - before
                moves.append((abs(move).sum(), (move**2).sum()))
                assert moves[-1][0] <= mechanism.sensitivity
                assert moves[-1][1] <= mechanism.squared_sensitivity
            assert (together == one_by_one).all()

    check()
    assert len(moves) >= 20
    worst = np.zeros(mechanism.shape, np.int64)
    mechanism.tally(worst_report(mechanism), worst)
    assert abs(worst).sum() == mechanism.sensitivity
    assert (worst**2).sum() == mechanism.squared_sensitivity


@studied_cases()
def test_raw_estimates_are_unbiased(case):
    error = trials(case, 1).error
    scores = error.mean(axis=0) / error.std(axis=0) * math.sqrt(len(error))
    assert abs(scores).max() < 4


@studied_cases()
def test_error_bars_hold_the_truth(case):
    run = trials(case, 1)
    print(
        f"\n{case.name}: of {run.raw.size} estimates, {run.normal_coverage:.1%} are within 1.96 "
        f"standard errors and {run.interval_coverage:.1%} in the interval"
    )
    assert run.raw.size >= 2000
    assert 0.93 <= run.normal_coverage <= 0.97
    assert run.interval_coverage >= 0.93


@studied_cases()
def test_the_interval_holds_where_release_noise_dominates(case):
    coverage = trials(case, 25).interval_coverage
    print(f"\n{case.name}: {coverage:.1%} in the interval at 25 times the release noise")
    assert coverage >= 0.93


def false_discovery_bound(case, release_noise, run):
    """Releases the tallies again until the rate is shown to be under 5%, or gives up.

    Each of the seven looks takes a 99.3% bound, so a real rate above 5% gets through all of them
    in under one run of twenty. Releases of one tally count as one observation.
    """
    metric, generator = noisier(case, release_noise), np.random.default_rng(5)
    shares = [run.false_shares(run.detected)]
    for look in range(7):
        while len(shares) < 2**look:
            _, detected = raw_and_detected(metric, tallies(case), generator)
            shares.append(run.false_shares(detected))
        by_tally = np.mean(shares, axis=0)
        bound = by_tally.mean() + 2.46 * by_tally.std(ddof=1) / math.sqrt(len(by_tally))
        if bound <= 0.05:
            break
    print(
        f"\n{case.name}: {by_tally.mean():.1%} false discoveries, at most {bound:.1%}, in "
        f"{np.size(shares)} releases at {release_noise} times the release noise"
    )
    return bound


@every_counting_case
@pytest.mark.parametrize("release_noise", [1, 25])
def test_detected_keeps_its_false_discovery_rate(case, release_noise):
    run = trials(case, release_noise)
    assert (run.truth == 0).any()
    metric, generator = noisier(case, release_noise), np.random.default_rng(1)
    raw, detected = raw_and_detected(metric, tallies(case)[:20], generator)
    assert raw == pytest.approx(run.raw[:20], abs=1e-5)
    assert (detected == run.detected[:20]).all()
    assert false_discovery_bound(case, release_noise, run) <= 0.05


@pytest.mark.slow
def test_a_rate_just_above_the_claim_is_caught(monkeypatch):
    case = CASES["unary_encoding"][0]
    monkeypatch.setattr(tails, "FALSE_DISCOVERY_RATE", 0.08)  # seven of its ten values are absent
    assert false_discovery_bound(case, 1, trials.__wrapped__(case, 1)) > 0.05


@every_counting_case
def test_a_common_value_is_detected(case):
    run = trials(case, 1)
    assert run.detected[:, run.truth.argmax()].mean() > 0.95


@studied_cases()
@pytest.mark.parametrize("release_noise", [1, 25])
def test_variances_predict_the_real_error(case, release_noise):
    run = (covered_trials if case.mechanism.relay else trials)(case, release_noise)
    expected = expected_errors(noisier(case, release_noise), sum(case.population.values()))
    predicted_for = (run.truth == 0) | case.measures_a_mean
    measured = math.sqrt((run.error[:, predicted_for] ** 2).mean()) / case.unit()
    print(f"\n{case.name}: error {measured:.1f}, predicted {expected.total:.1f}")
    assert 0.3 < expected.release / release_noise / expected.local < 3
    assert measured == pytest.approx(expected.total, rel=0.15)


@every_case
@pytest.mark.parametrize("clients", [0, 1, 1000])
def test_unanimous_and_empty_windows_give_finite_results(case, clients):
    generator = np.random.default_rng(3)
    metric, values = noisier(case, 1), list(case.population)
    for value in (values[0], values[-1]):
        cells = tally_of(case.mechanism, {value: clients}, generator)[None]
        for result in (publish(metric, cells, generator), decode(metric, Tally("m", START, cells))):
            assert result.rows
            for row in result.means:
                assert np.isfinite([row.raw_mean, row.std_error]).all()
                assert 0 <= row.low <= row.mean <= row.high <= case.mechanism.maximum
            assert np.isfinite(list(vars(result.unlisted).values())).all()
            for row in result.estimates:
                assert np.isfinite([row.share, row.raw_count, row.std_error, row.high]).all()
                assert 0 <= row.low <= row.count <= row.high
