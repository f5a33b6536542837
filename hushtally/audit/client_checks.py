"""Measures single reports of a client that runs as another program."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from hushtally.audit.client_reports import ClientReports, width_of
from hushtally.audit.events import Events, Rates
from hushtally.audit.evidence import Evidence
from hushtally.audit.findings import (
    LEAK,
    WRONG_ESTIMATES,
    Finding,
    finding_of_bound,
    finding_of_faults,
)
from hushtally.audit.local import attack, encoded
from hushtally.audit.probes import Probe, awkward_probes, bad_probes, is_hashed, probe_of
from hushtally.base.arrays import Floats
from hushtally.config.model import Metric
from hushtally.mechanisms.rappor import Rappor

STATISTICAL_CHECKS = 4  # two of the attack, the client's rates and the encoder's rates
_TRIALS_PER_OTHER_REPORT = 4
_ENCODED_PER_REPORT = 4


class SingleReports:
    """A client's reports of several values, each from a new device, beside the real encoder's.

    A correct client fails each of STATISTICAL_CHECKS with a probability of at most `risk`.
    """

    def __init__(
        self,
        client: ClientReports,
        metric: Metric,
        evidence: Evidence | None,
        trials: int,
        risk: float,
    ) -> None:
        self._client, self._metric, self._evidence, self._risk = client, metric, evidence, risk
        mechanism, self._fewer = metric.mechanism, trials // _TRIALS_PER_OTHER_REPORT
        pair = [probe_of(mechanism, value) for value in (evidence.values if evidence else ())]
        valid = pair + [each for each in awkward_probes(mechanism) if each not in pair]
        self._probes = valid + bad_probes(metric)
        counts = [trials if each in pair else self._fewer for each in self._probes]
        self._samples = list(map(client.of_value, (each.given for each in self._probes), counts))
        meant = dict.fromkeys(each.meant for each in self._probes if each.meant)
        hashed = list(meant) if is_hashed(mechanism) else []
        self._events = Events(mechanism.layout, evidence, hashed)
        self._words, self._ignore_value = self._events.described(self._samples[0][0])
        self._share = risk / (len(self._probes) + 1)  # the last is for `fresh_noise`
        self._rates = [self._events.rates(sample, self._share) for sample in self._samples]
        self._expected: dict[str, Rates] = {}
        for probe, count in zip(self._probes, counts, strict=True):
            if probe.meant is not None and probe.meant not in self._expected:
                size, width = count * _ENCODED_PER_REPORT, width_of(mechanism.layout)
                sample = encoded(metric, probe.meant, size, width)
                self._expected[probe.meant] = self._events.rates(sample, self._share)

    def privacy(self) -> Iterator[Finding]:
        """Whether one report says more about the value than the stated epsilon allows."""
        if self._evidence:
            samples = self._samples[:2]
            epsilon, truth = attack(self._metric, self._evidence, samples, "client", self._risk)
            if epsilon.verdict == "fail":
                first, second = self._probes[:2]
                epsilon = replace(epsilon, detail=f"{LEAK}: one report tells {first} from {second}")
            yield epsilon
            yield self._explained(truth)
        yield self._epsilon("local epsilon (other values)", with_bad=False)
        yield self._epsilon("local epsilon (bad values)", with_bad=True)
        if self._ignore_value.any():
            yield self._sampled_fields()

    def distribution(self) -> Finding:
        """Whether the reports of each value are like those of the real encoder."""
        faults = [
            f"for the {'bad ' * probe.is_bad}value {probe}, {difference}"
            for probe, rates in zip(self._probes, self._rates, strict=True)
            if (difference := self._difference(probe, rates))
        ]
        if faults:
            faults = [f"{WRONG_ESTIMATES}: {faults[0]}", *faults[1:3]]
        fine = f"{len(self._words):,} events are as frequent as the mechanism makes them"
        return finding_of_faults(self._metric.name, "distribution", faults, fine)

    def fresh_noise(self) -> Finding:
        """Whether one device's reports look like those of many, if nothing is to be remembered."""
        probe = self._probes[0]
        sample = self._client.of_value(probe.given, self._fewer, secrets.token_bytes(32))
        difference = self._difference(probe, self._events.rates(sample, self._share))
        faults = [f"{LEAK}: one device's reports can be linked, since {difference}"]
        fine = "one device's reports are like those of new devices"
        return finding_of_faults(self._metric.name, "fresh noise", faults * bool(difference), fine)

    def _explained(self, truth: Finding) -> Finding:
        if truth.verdict != "fail":
            return truth
        mechanism = self._metric.mechanism
        is_inverted = isinstance(mechanism, Rappor) and mechanism.q < mechanism.p
        if ((truth.estimate or 0) > (truth.stated or 0)) != is_inverted:
            return replace(truth, detail=f"{LEAK}: the client adds too little noise")
        cause = "the client adds too much noise, or hashes or encodes the value wrongly"
        return replace(truth, detail=f"{WRONG_ESTIMATES}: {cause}")

    def _pairs(self) -> Iterator[tuple[tuple[Probe, Rates], ...]]:
        return permutations(zip(self._probes, self._rates, strict=True), 2)

    def _epsilon(self, check: str, with_bad: bool) -> Finding:
        """The largest ratio between two values' rates of an event, or of its opposite."""
        bound, detail = 0.0, ""
        for (first, likelier), (second, rarer) in self._pairs():
            ratios = np.maximum(likelier.low / rarer.high, (1 - likelier.high) / (1 - rarer.low))
            if (first.is_bad or second.is_bad) == with_bad and ratios.max() > np.exp(bound):
                bound = float(np.log(ratios.max()))
                detail = self._contrast(ratios, [(first, likelier), (second, rarer)])
        stated = self._metric.mechanism.epsilon
        kinds = zip(self._probes, self._rates, strict=True)
        samples = sum(rates.reports for probe, rates in kinds if with_bad or not probe.is_bad)
        finding = finding_of_bound(self._metric.name, check, stated, bound, samples)
        return replace(finding, detail=f"{LEAK}: {detail}") if bound > stated else finding

    def _sampled_fields(self) -> Finding:
        faults = []
        for pair in self._pairs():
            (_, likelier), (_, rarer) = pair
            if (gaps := (likelier.low - rarer.high) * self._ignore_value).max() > 0:
                faults.append(f"{LEAK}: {self._contrast(gaps, pair)}")
        fine = "the cohort and what is sampled do not depend on the value"
        return finding_of_faults(self._metric.name, "sampled fields", faults[:1], fine)

    def _contrast(self, sizes: Floats, pair: Sequence[tuple[Probe, Rates]]) -> str:
        event = sizes.argmax()
        first, second = (f"{rates.seen[event]:.1%} of reports of {probe}" for probe, rates in pair)
        return f"{self._words[event]} in {first}, and in {second}"

    def _difference(self, probe: Probe, rates: Rates) -> str | None:
        """The event whose rate is furthest from the encoder's, if chance cannot explain it."""
        if probe.meant is None:
            return None
        expected = self._expected[probe.meant]
        gaps = np.maximum(rates.low - expected.high, expected.low - rates.high)
        if gaps[event := gaps.argmax()] <= 0:
            return None
        seen, due = rates.seen[event], expected.seen[event]
        return f"{self._words[event]} in {seen:.1%} of reports instead of about {due:.1%}"
