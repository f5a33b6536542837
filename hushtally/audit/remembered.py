"""Measures the noise that a client must remember, over many reports of each of many devices."""

import math
import secrets
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hushtally.audit.bounds import epsilon_finding, is_often_larger
from hushtally.audit.client_reports import ClientReports
from hushtally.audit.evidence import Evidence
from hushtally.audit.findings import LEAK, Finding, finding_of_faults
from hushtally.audit.probes import awkward_probes, probe_of
from hushtally.base.arrays import Floats, Ints
from hushtally.config.model import Metric
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.parts.randomness import SimulatedCoins

STATISTICAL_CHECKS = 5
_REPORTS = 8  # of each value, from each device, in each of the two processes
_TRIALS_PER_DEVICE = 8
_SIMULATED_PER_DEVICE = 4
_DEVICES_PER_STEP = 250


class _ReturningDevices(SimulatedCoins):
    """Simulated devices that all hold one value, and remember other noise for each value."""

    def __init__(self) -> None:
        super().__init__(np.random.default_rng())
        self._seed = secrets.randbits(64)

    def remembered(self, purpose: str, keys: Sequence[object], width: int) -> Floats:
        topic = zlib.crc32(f"{purpose}\0{keys[0]}".encode())
        return np.random.default_rng([self._seed, topic]).random((len(keys), width))


class _Likeness(NamedTuple):
    """For each device, how the bits from its first process compare with those from a second."""

    own: Floats  # the covariance with its own reports of the same value
    distance: Floats  # the squared distance from those
    other_device: Floats  # the covariance with another device's; one for each pair of devices
    other_value: Floats  # the covariance with its own reports of the other value


class ReturningReports:
    """Reports of two values from the same devices, each in two processes of the client.

    A correct client fails each of STATISTICAL_CHECKS with a probability of at most `risk`.
    """

    def __init__(
        self,
        clients: Sequence[ClientReports],
        metric: Metric,
        evidence: Evidence | None,
        trials: int,
        risk: float,
    ) -> None:
        self._metric, self._risk, mechanism = metric, risk, metric.mechanism
        self._devices = trials // _TRIALS_PER_DEVICE
        probes = awkward_probes(mechanism)[:1]
        if evidence:
            probes = [probe_of(mechanism, value) for value in evidence.values]
        self._changed, ones, scores = 0, [], []
        for first in range(0, self._devices, _DEVICES_PER_STEP):
            count = min(_DEVICES_PER_STEP, self._devices - first)
            keys = [secrets.token_bytes(32) for _ in range(count)]
            sent = [
                [e.of_devices(probe.given, _REPORTS, keys) for e in clients] for probe in probes
            ]
            self._changed += _changed_devices([each for value in sent for each in value])
            ones.append([[_ones(mechanism, each) for each in value] for value in sent])
            if evidence:
                by_report = np.array([[evidence.scores(each) for each in value] for value in sent])
                scores.append(by_report.reshape(2, len(clients), count, -1).sum(axis=(1, 3)))
        self._scores = list(np.concatenate(scores, axis=1)) if scores else []
        values = [probe.meant or "" for probe in probes]
        simulated = [_simulated(mechanism, values, self._devices) for _ in range(2)]
        # The mean comes from devices of its own, so that both samples are independent of it.
        mean = simulated[0].mean(axis=(1, 2), keepdims=True)
        self._seen = _likeness(np.concatenate(ones, axis=2) - mean)
        self._expected = _likeness(simulated[1] - mean)

    def privacy(self) -> Iterator[Finding]:
        """The checks that hold whether or not single reports have the right distribution."""
        name, stated = self._metric.name, self._metric.mechanism.lifetime_epsilon
        if self._scores and math.isfinite(stated):
            finding = epsilon_finding(name, "lifetime epsilon", stated, self._scores, self._risk)
            leak = f"{LEAK}: {2 * _REPORTS} reports of one device tell its value from another"
            yield replace(finding, detail=leak) if finding.verdict == "fail" else finding
        layout = self._metric.mechanism.layout
        if layout.cohorts > 1 or layout.samples:
            field = "sampled indexes" if layout.samples else "cohort"
            fault = f"{LEAK}: {self._changed:,} of {self._devices:,} devices changed their {field}"
            fine = f"each device keeps its {field}, whatever its value"
            yield finding_of_faults(name, "lasting fields", [fault] * bool(self._changed), fine)

    def remembered_noise(self) -> Finding:
        """Whether each device keeps noise of its own for each value."""
        seen, expected = self._seen, self._expected
        redrawn = "a device draws its permanent noise anew, or does not derive it from its secret"
        tests = [
            (-seen.own, -expected.own, redrawn),
            (seen.distance, expected.distance, redrawn),
            (seen.other_device, expected.other_device, "devices with other secrets share noise"),
            (seen.other_value, expected.other_value, "a device uses the same noise for two values"),
        ]
        causes = [cause for ours, due, cause in tests if is_often_larger(ours, due, self._risk)]
        faults = [f"{LEAK}: {cause}" for cause in dict.fromkeys(causes)]
        fine = f"each of {self._devices:,} devices keeps noise of its own, in a second process too"
        return finding_of_faults(self._metric.name, "remembered noise", faults, fine)


def _changed_devices(samples: list[Payloads]) -> int:
    """How many devices sent more than one cohort, or more than one list of indexes."""
    fields = [np.column_stack([each.cohort, each.indexes]) for each in samples]
    by_device = np.concatenate([e.reshape(-1, _REPORTS, e.shape[1]) for e in fields], axis=1)
    return int((by_device != by_device[:, :1]).any(axis=(1, 2)).sum())


def _ones(mechanism: Mechanism, sent: Payloads) -> Ints:
    """For each device and bit, how many of its reports set it."""
    bits = mechanism.layout.bits
    ones: Ints = sent.unpacked(bits).reshape(-1, _REPORTS, bits).sum(axis=1, dtype=np.int8)
    return ones


def _simulated(mechanism: Mechanism, values: list[str], devices: int) -> Ints:
    """The same counts from the real encoder, by value, process, device and bit."""
    coins, held = _ReturningDevices(), np.zeros(devices * _SIMULATED_PER_DEVICE, np.int64)
    ones = np.zeros((len(values), 2, len(held), mechanism.layout.bits), np.int8)
    for value, process, _ in np.ndindex(len(values), 2, _REPORTS):
        sent = mechanism.encode([values[value]], held, coins)
        ones[value, process] += sent.unpacked(mechanism.layout.bits)
    return ones


def _likeness(centred: Floats) -> _Likeness:
    """From counts less their mean, by value, process, device and bit."""
    first, second = centred[:, 0], centred[:, 1]
    pairs = first.shape[1] // 2
    sums = (
        first * second,
        (first - second) ** 2,
        first[:, :pairs] * second[:, pairs : 2 * pairs],
        first[:1] * second[-1:],
    )
    # Rounded, so that equal counts give equal sums in whatever order they are added.
    return _Likeness(*(each.sum(axis=(0, 2)).round(6) for each in sums))
