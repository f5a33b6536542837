"""Tries to tell two values apart from the reports of the real encoders."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from hushtally.audit.bounds import epsilon_finding, rate_interval
from hushtally.audit.evidence import Evidence, evidence_for
from hushtally.audit.findings import Finding, verdict_of
from hushtally.audit.probes import probe_of
from hushtally.audit.python_client.manifest import read_manifest
from hushtally.audit.python_client.randomizers import randomize
from hushtally.audit.python_client.state import SECRET_BYTES
from hushtally.config.model import Config, Metric
from hushtally.manifest.document import manifest_of
from hushtally.mechanisms.parts.payloads import Payloads, padded_rows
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
    layout = metric.mechanism.layout
    width = max(layout.bits, layout.sampled_from, 1)
    clients = max(min(trials, trials * _WIDEST_AT_FULL_TRIALS // width), _FEWEST)
    devices = max(clients // _TRIALS_PER_DEVICE, _FEWEST)
    in_bulk = [encoded(metric, value, clients, width) for value in evidence.values]
    yield from attack(metric, evidence, in_bulk, "encoder", risk)
    sent = [_from_devices(config, metric, value, devices) for value in evidence.values]
    yield from attack(metric, evidence, sent, "client", risk)


def encoded(metric: Metric, value: str, clients: int, width: int) -> Iterator[Payloads]:
    """The real encoder's reports of one value, in parts that fit in memory."""
    coins, step = SimulatedCoins(np.random.default_rng()), max(_COINS_PER_STEP // width, 1)
    for first in range(0, clients, step):
        held = np.zeros(min(step, clients - first), np.int64)
        yield metric.mechanism.encode([value], held, coins)


def _from_devices(config: Config, metric: Metric, value: str, devices: int) -> Iterator[Payloads]:
    """The Python client library's reports of one value, each from a new device."""
    # An earlier generation's default was its own, and only "none" is part of its encoding.
    own = replace(metric, default=getattr(metric.mechanism, "default", None), optional=False)
    config = replace(config, metrics={metric.name: own}, device_epsilon=None)
    shipped = read_manifest(manifest_of(config, strict=False)).metrics[metric.name]
    given = probe_of(metric.mechanism, value).given
    reports = [randomize(shipped, given, os.urandom(SECRET_BYTES)) for _ in range(devices)]
    indexes = np.array([index for each in reports for index in each.indexes], np.int64)
    counts = np.array([len(each.indexes) for each in reports])
    yield Payloads(
        np.array([each.cohort for each in reports], np.int64),
        np.array([each.position for each in reports], np.int64),
        np.array([np.frombuffer(each.bits, np.uint8) for each in reports]),
        padded_rows(indexes, counts, int(counts.max())),
    )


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
