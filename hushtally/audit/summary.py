"""Runs every check, and words the outcome."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hushtally.audit import cover, lasting, local, release, sampling
from hushtally.audit.device_spending import audit_device_total
from hushtally.audit.evidence import evidence_for
from hushtally.audit.findings import Finding
from hushtally.audit.library import Library
from hushtally.audit.records import audit_records
from hushtally.base.progress import advance, progress
from hushtally.config.model import Config, Metric
from hushtally.privacy.ledger import Ledger
from hushtally.text.printable import printable
from hushtally.text.render import table

FALSE_ALARM_RATE = 5e-7  # of a whole audit
LIMITS = (
    "A lower bound can refute a stated epsilon, never confirm it. A low one may only mean that "
    "the attack is weak or the trials few.",
    "It tries one attack on two values and one pair of tallies. A leak on other inputs, or one "
    "rarer than the trials can see, passes.",
    "It does not test the noise that rappor, one_bit_mean and d_bit_flip remember; --client does.",
    "It runs the code installed here. It cannot see what devices, workers or relays ran, whether "
    "clients keep their cap, or whether the coins can be predicted.",
    "It does not see leaks through timing, addresses, segments or the operator's files.",
    "A ledger that was replaced or rewritten together with its files looks honest.",
)


@dataclass(frozen=True)
class Audit:
    passed: bool
    confidence: float  # that all the bounds hold at once
    findings: list[Finding]
    cannot_prove: tuple[str, ...]

    @classmethod
    def of(cls, findings: list[Finding], limits: tuple[str, ...]) -> Self:
        passed = all(finding.verdict != "fail" for finding in findings)
        return cls(passed, 1 - FALSE_ALARM_RATE, findings, limits)


def run_audit(config: Config, metric: str | None, trials: int) -> Audit:
    """Tests every generation that is configured. A removed metric has only its records checked."""
    if metric is not None and not Ledger.exists(config):
        config.metric(metric)
    records = list(audit_records(config, metric))  # first, so that a refused ledger stops it early
    metrics = [each for name, each in config.metrics.items() if metric in (None, name)]
    generations = sum(len(each.generations) for each in metrics) or 1
    checks = sum(each.STATISTICAL_CHECKS for each in (local, lasting, sampling, release, cover))
    risk = FALSE_ALARM_RATE / generations / checks
    findings: list[Finding] = []
    with progress("auditing", generations, "mechanisms"):
        for each in metrics:
            for fingerprint, own in each.generations.items():
                subject = each.name
                if own.mechanism is not each.mechanism:
                    subject += f" (earlier {fingerprint})"
                measured = (
                    *local.audit_local(config, own, trials, risk),
                    *_over_many_windows(config, own, trials, risk),
                    *release.audit_release(own, trials, risk),
                )
                findings += (replace(finding, subject=subject) for finding in measured)
                advance("auditing")
            findings += release.audit_parts(each, trials, risk)
        every = [own for each in metrics for own in each.generations.values()]
        findings += cover.audit_cover(every, trials, risk)
    return Audit.of([*findings, audit_device_total(config), *records], LIMITS)


def _over_many_windows(
    config: Config, metric: Metric, trials: int, risk: float
) -> Iterator[Finding]:
    """Tests what the device total relies on in the Python library: `lasting` and `one_in`."""
    mechanism, devices = metric.mechanism, local.devices_for(metric, trials)
    if mechanism.repeats_whole_reports and (evidence := evidence_for(mechanism)):
        app = Library(config, metric)
        yield from lasting.audit_lasting(app.metric, evidence, [app.of_devices], devices, risk)
    if mechanism.one_in > 1:
        yield sampling.audit_sampling(metric, [Library(config, metric).chosen], devices, risk)


def as_text(audit: Audit) -> str:
    measured = [each for each in audit.findings if each.stated is not None]
    header = ("metric", "check", "verdict", "stated", "measured", "samples")
    confidence = f"All bounds and intervals hold together with {audit.confidence:.5%} confidence."
    lines = [table(header, map(_row, measured), left=3), "", confidence] if measured else []
    lines += [f"{each.subject}, {each.check}: {each.detail}" for each in measured if each.detail]
    lines.append("")
    lines += [
        printable(f"{_verdict(each)}  {each.subject}, {each.check}: {each.detail}")
        for each in audit.findings
        if each.stated is None
    ]
    failed = sum(each.verdict == "fail" for each in audit.findings)
    lines += ["", f"FAILED: {failed} check(s)." if failed else "No check failed."]
    lines += ["", "What this test cannot prove:"]
    lines += [textwrap.fill(f"- {e}", 100, subsequent_indent="  ") for e in audit.cannot_prove]
    return "\n".join(lines)


def _row(finding: Finding) -> tuple[str, ...]:
    measured = f"at least {finding.low:.5g}"
    if finding.estimate is not None:
        measured = f"{finding.estimate:.5g} ({finding.low:.5g} to {finding.high:.5g})"
    samples = "" if finding.samples is None else f"{finding.samples:,}"
    stated = f"{finding.stated:.5g}"
    return finding.subject, finding.check, _verdict(finding), stated, measured, samples


def _verdict(finding: Finding) -> str:
    return "FAIL" if finding.verdict == "fail" else finding.verdict
