"""Tries to tell from real releases whether one client took part."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hushtally.audit.bounds import epsilon_finding, noise_scale
from hushtally.audit.findings import Finding, finding_of_bound, verdict_of
from hushtally.audit.worst_client import norms, worst_clients
from hushtally.audit.zcdp import TOLERANCE, epsilon_at
from hushtally.base.arrays import Ints, split_cells
from hushtally.base.windows import Windows
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import LedgerError
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.privacy import release
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.tally import Tally

STATISTICAL_CHECKS = 4  # for each generation
# The sampler and the ledger are far slower than an encoder, so these bound the work.
_TRIALS_PER_RELEASE = 100
_TRIALS_PER_CELL = 3
_LARGEST_REPEATED_WHOLE = 64
_LARGEST_EXCERPT = 2048
_FEWEST = 20


@dataclass(frozen=True, kw_only=True)
class _Excerpt(RandomizedResponse):
    """Gives a few cells of a large tally the noise of the whole."""

    whole_sensitivity: int
    whole_squared_sensitivity: int

    @property
    def sensitivity(self) -> int:
        return self.whole_sensitivity

    @property
    def squared_sensitivity(self) -> int:
        return self.whole_squared_sensitivity


def audit_release(metric: Metric, trials: int, risk: float) -> Iterator[Finding]:
    """Measures the sensitivity, the epsilon and the noise of one generation's next release."""
    in_l1, in_l2 = worst_clients(metric)
    yield finding_of_bound(metric.name, "sensitivity", metric.sensitivity, norms(in_l1)[0])
    client, delta = in_l1, float(metric.delta or 0)
    if delta:
        client = in_l2
        yield from _gaussian_findings(metric, norms(in_l2)[1], delta)
    tested, cells, remark = metric, client, ""
    if client.size > _LARGEST_REPEATED_WHOLE:
        tested, cells = _excerpt(metric, client)
        remark = (
            f"uses {np.count_nonzero(cells):,} of the {client.size:,} cells, "
            "all among those that the client changes"
        )
    count = min(trials // _TRIALS_PER_RELEASE, trials // _TRIALS_PER_CELL // cells.size)
    count = max(count, _FEWEST)
    noisy = _released(tested, [np.zeros_like(cells)] * count + [cells] * count)
    # Each rises with the likelihood ratio, so no score tells them apart better.
    if delta:
        scores = noisy @ cells.ravel()
    else:
        scores = (np.abs(noisy) - np.abs(noisy - cells.ravel())).sum(axis=1)
    stated, halves = float(metric.release_epsilon), np.split(scores, 2)
    finding = epsilon_finding(metric.name, "release epsilon", stated, halves, risk, delta)
    yield replace(finding, detail="; ".join(filter(None, (remark, finding.detail))))
    noisy[count:] -= cells.ravel()
    yield scale_finding(metric, "noise scale", noisy, risk)
    if tested is not metric and client.size <= trials:
        whole = _released(metric, [client]) - client.ravel()
        yield scale_finding(metric, "noise scale (whole tally)", whole, risk)


def audit_parts(metric: Metric, trials: int, risk: float) -> Iterator[Finding]:
    """Measures the noise in each generation's part of a release that holds them all."""
    size = math.prod(metric.shape)
    if not metric.earlier or size > trials:
        return
    count = max(min(trials // _TRIALS_PER_RELEASE, trials // _TRIALS_PER_CELL // size), 1)
    noisy = _released(metric, [np.zeros(metric.shape, np.int64)] * count)
    parts = split_cells(noisy.reshape(-1, metric.shape[1]), [e.shape for e in metric.mechanisms])
    for (fingerprint, own), noise in zip(metric.generations.items(), parts, strict=True):
        yield scale_finding(own, f"noise scale (part {fingerprint})", noise, risk)


def _gaussian_findings(metric: Metric, squared: int, delta: float) -> Iterator[Finding]:
    """Given the square of how far the worst client moves the tally, in L2."""
    yield Finding(
        subject=metric.name,
        check="L2 sensitivity",
        verdict=verdict_of(squared <= metric.squared_sensitivity),
        stated=math.sqrt(metric.squared_sensitivity),
        low=math.sqrt(squared),
    )
    rho = squared / 2 / ReleaseNoise.for_metric(metric).scale ** 2
    stated, epsilon = float(metric.release_epsilon), epsilon_at(rho, delta)
    yield Finding(
        subject=metric.name,
        check="epsilon of the scale",
        verdict=verdict_of(epsilon <= stated * TOLERANCE),
        stated=stated,
        low=epsilon,
    )


def _excerpt(metric: Metric, client: Ints) -> tuple[Metric, Ints]:
    cells = np.append(client[client != 0][:_LARGEST_EXCERPT], 0)  # and one that stays empty
    mechanism = _Excerpt(
        values=tuple(map(str, range(len(cells)))),
        local_epsilon=1,
        whole_sensitivity=metric.mechanism.sensitivity,
        whole_squared_sensitivity=metric.mechanism.squared_sensitivity,
    )
    return replace(metric, mechanism=mechanism, segments=(), other_segment=None), cells[None]


def _released(metric: Metric, tallies: list[Ints]) -> Ints:
    """A row of noisy cells for each tally, as a scratch ledger stored it."""
    metric = RecordedMetric.assumed(replace(metric, windows=Windows(start=0, length=1, lateness=0)))
    drafts = [
        release.draft(metric, Tally(metric.name, window, cells))
        for window, cells in enumerate(tallies)
    ]
    terms = Budget(epsilon=metric.release_epsilon, per=1, delta=metric.delta)
    with tempfile.TemporaryDirectory(prefix="hushtally-audit-") as folder:
        scratch = Config(
            metrics={metric.name: metric.under(terms)},
            budgets={metric.budget: terms},
            ledger=f"{folder}/ledger.db",
            output=f"{folder}/releases",
            rejected=f"{folder}/rejected",
            state=f"{folder}/state",
        )
        Ledger.create(scratch)
        with Ledger(scratch) as ledger:
            ledger.charge(drafts, 0)
            stored = ledger.charge(drafts, 0)  # a known window gives its stored row
    rows = [each.cells.ravel() for each in stored if isinstance(each, release.Release)]
    if len(rows) != len(drafts):
        raise LedgerError(
            f"a scratch ledger withheld releases of {metric.name} that fit its budget"
        )
    return np.array(rows, np.int64)


def scale_finding(metric: Metric, check: str, noise: Ints, risk: float) -> Finding:
    due = ReleaseNoise.for_metric(metric)
    stated, (estimate, low, high) = due.scale, noise_scale(noise, due, risk)
    return Finding(
        subject=metric.name,
        check=check,
        verdict=verdict_of(low <= stated <= high),
        stated=stated,
        estimate=estimate,
        low=low,
        high=high,
        samples=noise.size,
    )
