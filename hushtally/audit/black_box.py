"""Audits anybody's client through its driver, without looking at its code."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from hushtally.audit import client_checks, lasting, remembered, sampling
from hushtally.audit.client_checks import SingleReports
from hushtally.audit.client_reports import ClientReports, InvalidReportsError, width_of
from hushtally.audit.device_spending import spent_in_a_year
from hushtally.audit.driver import Driver
from hushtally.audit.evidence import evidence_for
from hushtally.audit.findings import LEAK, Finding, finding_of_faults
from hushtally.audit.library import shippable
from hushtally.audit.remembered import ReturningReports
from hushtally.audit.summary import FALSE_ALARM_RATE, Audit
from hushtally.base.progress import advance, progress
from hushtally.config.model import Config, Metric
from hushtally.manifest.document import manifest_of

LIMITS = (
    "A lower bound can refute a stated epsilon, never confirm it. A low one may only mean that "
    "the attack is weak or the trials few.",
    "It tries a few values and simple events. A leak on other values, a rare one or one that is "
    "hidden on purpose passes.",
    "It measures the driver, which need not run the code that an app ships with.",
    "It cannot see whether the random numbers or the secret can be predicted.",
    "It does not test the cap, periods, consent, storage, segments, encryption, timing or network.",
)
_WIDEST_AT_FULL_TRIALS = 128
_FEWEST_TRIALS = 400
_TRIALS_PER_DEVICE = 4
_JUST_UNDER = 1 - 1e-6


def audit_client(
    config: Config, metric: str | None, command: str, trials: int, timeout: float
) -> Audit:
    """Tests each metric's current generation. Raises DriverError if the driver misbehaves."""
    metrics = list(config.metrics.values()) if metric is None else [config.metric(metric)]
    apps = [_app_of(config, each) for each in metrics]
    manifests = [json.dumps(manifest_of(each, strict=False)) for each in apps]
    checks = client_checks.STATISTICAL_CHECKS + sampling.STATISTICAL_CHECKS
    checks += max(remembered.STATISTICAL_CHECKS, lasting.STATISTICAL_CHECKS)
    risk = FALSE_ALARM_RATE / len(metrics) / checks
    # A second process shows whether what a device remembers outlives the first.
    processes = 1 + any(e.mechanism.identifies_device or e.mechanism.one_in > 1 for e in metrics)
    findings: list[Finding] = []
    with ExitStack() as stack, progress("auditing", len(metrics), "metrics"):
        drivers = [stack.enter_context(Driver(command, timeout)) for _ in range(processes)]
        for each, manifest, loaded in zip(metrics, manifests, [None, *manifests], strict=False):
            for driver in drivers if manifest != loaded else ():
                driver.send_manifest(manifest)
            clients = [ClientReports(driver, config, each) for driver in drivers]
            try:
                measured, faults = list(_measure(clients, each, trials, risk)), []
            except InvalidReportsError as error:
                measured, faults = [], [f"{error}; nothing else was measured for this metric"]
            fine = f"the server accepts all {sum(client.checked for client in clients):,} reports"
            findings += [finding_of_faults(each.name, "valid reports", faults, fine), *measured]
            advance("auditing")
        if config.device_epsilon is not None:
            findings.append(_keeps_bound(drivers[0], apps[0]))
    return Audit.of(findings, LIMITS)


def _app_of(config: Config, metric: Metric) -> Config:
    """With the metrics that one manifest can hold beside this one."""

    def route(each: Metric) -> object:
        return each.mechanism.relay and (each.mechanism.relay, each.budget)

    alike = (each for each in config.metrics.values() if route(each) == route(metric))
    return replace(config, metrics={each.name: shippable(each) for each in alike})


def _keeps_bound(driver: Driver, config: Config) -> Finding:
    """A manifest does not hold the cap, so a client counts one report in a window."""
    total = sum(spent_in_a_year(each, 1) for each in config.metrics.values())
    over = manifest_of(config, strict=False) | {"device_epsilon": total * _JUST_UNDER}
    which = f"a manifest whose device total of {total:,.10g} is just over its device_epsilon"
    faults = [f"{LEAK}: the client takes {which}"] * (not driver.refuses_manifest(json.dumps(over)))
    return finding_of_faults("devices", "device total", faults, f"the client refuses {which}")


def _measure(
    clients: Sequence[ClientReports], metric: Metric, trials: int, risk: float
) -> Iterator[Finding]:
    affordable = trials * _WIDEST_AT_FULL_TRIALS // width_of(metric.mechanism.layout)
    trials = max(min(trials, affordable), _FEWEST_TRIALS)
    evidence = evidence_for(metric.mechanism)
    single = SingleReports(clients[0], metric, evidence, trials, risk)
    yield from single.privacy()
    yield (distribution := single.distribution())
    devices = trials // _TRIALS_PER_DEVICE
    if metric.mechanism.one_in > 1:
        yield sampling.audit_sampling(metric, [each.chosen for each in clients], devices, risk)
    if evidence and metric.mechanism.repeats_whole_reports:
        processes = [each.of_devices for each in clients]
        yield from lasting.audit_lasting(metric, evidence, processes, devices, risk)
        return
    if metric.mechanism.identifies_device:
        returning = ReturningReports(clients, metric, evidence, trials, risk)
        yield from returning.privacy()
        noise = returning.remembered_noise()
    else:
        noise = single.fresh_noise()
    if noise.verdict == distribution.verdict == "fail":
        # This check compares with the real encoder too, so the same fault may explain both.
        detail = "cannot be judged until the distribution is right"
        noise = replace(noise, verdict="note", detail=detail)
    yield noise
