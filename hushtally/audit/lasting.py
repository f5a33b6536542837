"""Tests that a device's reports of a lasting value reveal no more than one report does."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from hushtally.audit.bounds import rate_interval
from hushtally.audit.evidence import Evidence
from hushtally.audit.findings import LEAK, Finding, finding_of_faults
from hushtally.audit.local import attack
from hushtally.audit.probes import Probe, awkward_probes, bad_probes, probe_of
from hushtally.base.arrays import Ints
from hushtally.config.model import Metric
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.parts.payloads import Payloads

# From a value, a count and some secrets: so many reports of each device, one after another.
OfDevices = Callable[[object, int, Sequence[bytes]], Payloads]

STATISTICAL_CHECKS = 3
_MOST_ASKED_AGAIN = 50  # devices
_REPORTS = 2  # of each value, from each of those devices, in each process


def audit_lasting(
    metric: Metric, evidence: Evidence, processes: Sequence[OfDevices], devices: int, risk: float
) -> Iterator[Finding]:
    """For a mechanism that `repeats_whole_reports`. Each statistical check has this risk."""
    keys = [secrets.token_bytes(32) for _ in range(devices)]
    pair = [probe_of(metric.mechanism, value) for value in evidence.values]
    yield _same_reports(metric, pair, processes, keys[:_MOST_ASKED_AGAIN])
    sent = [processes[0](probe.given, 1, keys) for probe in pair]
    for finding in attack(metric, evidence, [[each] for each in sent], "devices", risk):
        cause = f"{LEAK}: the remembered noise is not the mechanism's, or devices share it"
        yield replace(finding, detail=cause) if finding.verdict == "fail" else finding
    # With the same coins for two values, a device whose value changes gives both away.
    lies = [evidence.clues(*each)[:, 0] < 0 for each in zip(sent, evidence.values, strict=True)]
    both, due = int(np.all(lies, axis=0).sum()), (1 - evidence.truth_rate) ** 2
    low, high = rate_interval(both, devices, risk)
    fault = (
        f"{LEAK}: a device's noise for two values is not independent, since {both / devices:.1%} "
        f"of devices lie about both, instead of {due:.1%}"
    )
    fine = "a device has other noise for another value"
    yield finding_of_faults(metric.name, "noise by value", [fault] * (not low <= due <= high), fine)


def _same_reports(
    metric: Metric, pair: list[Probe], processes: Sequence[OfDevices], keys: Sequence[bytes]
) -> Finding:
    faults = []
    for probe in (*pair, *awkward_probes(metric.mechanism), *bad_probes(metric)):
        asked = [(ask, probe.given) for ask in processes]
        asked += [(processes[0], each) for each in _spellings(metric, probe)]
        reports = np.hstack([_by_device(ask(given, _REPORTS, keys)) for ask, given in asked])
        if changed := int((reports != reports[:, :1]).any(axis=(1, 2)).sum()):
            faults.append(
                f"{LEAK}: {changed} of {len(keys)} devices drew new noise for {probe}, or for a "
                "value that counts as the same"
            )
    fine = f"each of {len(keys)} devices sends the same report whenever its value is the same"
    return finding_of_faults(metric.name, "lasting reports", faults[:1], fine)


def _spellings(metric: Metric, probe: Probe) -> Iterator[object]:
    """Other values that an app may give, and that count as the same."""
    mechanism = metric.mechanism
    if probe.meant is None:
        return
    yield (given := probe_of(mechanism, probe.meant).given)
    if isinstance(given, list):
        yield given[::-1] + given[:1]
    if isinstance(mechanism, Histogram) and isinstance(given, float):
        yield mechanism.bucket_edges[mechanism.buckets_of([probe.meant])[0]]
        if given == mechanism.bucket_edges[0]:
            yield (given + mechanism.bucket_edges[1]) / 2


def _by_device(sent: Payloads) -> Ints:
    """Every field, by device and report."""
    fields = np.column_stack([sent.cohort, sent.index, sent.bits, sent.indexes])
    return fields.reshape(-1, _REPORTS, fields.shape[1])
