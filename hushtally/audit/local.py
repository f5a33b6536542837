"""Tries to tell two values apart from the reports of the real encoders."""

import os
from collections.abc import Iterable, Iterator

import numpy as np

from hushtally.audit.bounds import epsilon_finding, rate_interval
from hushtally.audit.evidence import Evidence, evidence_for
from hushtally.audit.findings import Finding, verdict_of
from hushtally.audit.library import Library
from hushtally.audit.probes import probe_of
from hushtally.audit.python_client.state import SECRET_BYTES
from hushtally.config.model import Config, Metric
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.randomness import SimulatedCoins

STATISTICAL_CHECKS = 4
_COINS_PER_STEP = 1 << 20
_WIDEST_AT_FULL_TRIALS = 1024
_TRIALS_PER_DEVICE = 100
_FEWEST = 20


def audit_local(config: Config, metric: Metric, trials: int, risk: float) -> Iterator[Finding]:
    """Tests the local epsilon and the truth rate, of the bulk encoder and of the Python client.

    A correct mechanism fails each of the checks with a probability of at most `risk`.
    """
    evidence = evidence_for(metric.mechanism)
    if evidence is None:
        detail = "not tested, because the audit has no pair of values to compare for this metric"
        yield Finding(subject=metric.name, check="local epsilon", verdict="note", detail=detail)
        return
    clients, width = _clients(metric, trials), _width(metric)
    in_bulk = [encoded(metric, value, clients, width) for value in evidence.values]
    yield from attack(metric, evidence, in_bulk, "encoder", risk)
    library, devices, sent = Library(config, metric), devices_for(metric, trials), []
    for value in evidence.values:
        secrets = [os.urandom(SECRET_BYTES) for _ in range(devices)]
        sent.append([library.of_devices(probe_of(metric.mechanism, value).given, 1, secrets)])
    yield from attack(metric, evidence, sent, "client", risk)


def devices_for(metric: Metric, trials: int) -> int:
    """How many devices run the Python library, which is slower than the bulk encoder."""
    return max(_clients(metric, trials) // _TRIALS_PER_DEVICE, _FEWEST)


def _clients(metric: Metric, trials: int) -> int:
    return max(min(trials, trials * _WIDEST_AT_FULL_TRIALS // _width(metric)), _FEWEST)


def _width(metric: Metric) -> int:
    layout = metric.mechanism.layout
    return max(layout.bits, layout.sampled_from, 1)


def encoded(metric: Metric, value: str, clients: int, width: int) -> Iterator[Payloads]:
    """The real encoder's reports of one value, in parts that fit in memory."""
    coins, step = SimulatedCoins(np.random.default_rng()), max(_COINS_PER_STEP // width, 1)
    for first in range(0, clients, step):
        held = np.zeros(min(step, clients - first), np.int64)
        yield metric.mechanism.encode([value], held, coins)


def attack(
    metric: Metric,
    evidence: Evidence,
    reports: Iterable[Iterable[Payloads]],
    source: str,
    risk: float,
) -> Iterator[Finding]:
    """Measures the epsilon, then the truth rate, from the reports of each of the two values."""
    scores, truths, lies = [], 0, 0
    for holder, steps in enumerate(reports):
        parts = []
        for payloads in steps:
            parts.append(evidence.scores(payloads))
            # One clue a report, since two hashes may read the same bit.
            own = evidence.clues(payloads, evidence.values[holder])[:, 0]
            truths += int((own > 0).sum())
            lies += int((own < 0).sum())
        scores.append(np.concatenate(parts))
    stated = metric.mechanism.epsilon
    yield epsilon_finding(metric.name, f"local epsilon ({source})", stated, scores, risk)
    # This catches an encoder that never lies, even if the trials are too few to bound epsilon.
    low, high = rate_interval(truths, truths + lies, risk)
    yield Finding(
        subject=metric.name,
        check=f"truth rate ({source})",
        verdict=verdict_of(low <= evidence.truth_rate <= high),
        stated=evidence.truth_rate,
        estimate=truths / (truths + lies) if truths + lies else None,
        low=low,
        high=high,
        samples=truths + lies,
    )
