"""Tries to tell from real releases whether one client took part."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hushtally.audit.bounds import epsilon_lower_bound, epsilon_reach, laplace_scale
from hushtally.audit.findings import Finding, verdict_of
from hushtally.base.arrays import Ints
from hushtally.base.windows import Windows
from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import LedgerError
from hushtally.mechanisms.parts.payloads import Payloads
from hushtally.mechanisms.randomized_response import RandomizedResponse
from hushtally.privacy import release
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import ReleaseNoise
from hushtally.privacy.tally import Tally

STATISTICAL_CHECKS = 3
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

    @property
    def sensitivity(self) -> int:
        return self.whole_sensitivity


def audit_release(metric: Metric, trials: int, risk: float) -> Iterator[Finding]:
    client = _worst_client(metric)
    moved = int(np.abs(client).sum())
    yield Finding(
        subject=metric.name,
        check="sensitivity",
        verdict=verdict_of(moved <= metric.sensitivity),
        stated=metric.sensitivity,
        low=moved,
    )
    tested, cells, remarks = metric, client, []
    if client.size > _LARGEST_REPEATED_WHOLE:
        tested, cells = _excerpt(metric, client)
        remarks.append(
            f"uses {np.count_nonzero(cells):,} of the {client.size:,} cells, "
            "all among those that the client changes"
        )
    count = min(trials // _TRIALS_PER_RELEASE, trials // _TRIALS_PER_CELL // cells.size)
    count = max(count, _FEWEST)
    noisy = _released(tested, [np.zeros_like(cells)] * count + [cells] * count)
    # The log of the likelihood ratio, times the scale: no score tells them apart better.
    scores = (np.abs(noisy) - np.abs(noisy - cells.ravel())).sum(axis=1)
    bound = epsilon_lower_bound(scores[:count], scores[count:], risk)
    stated, reach = float(metric.release_epsilon), epsilon_reach(count, risk)
    if reach <= stated:
        remarks.append(f"this number of trials cannot show an epsilon above {reach:.3g}")
    yield Finding(
        subject=metric.name,
        check="release epsilon",
        verdict=verdict_of(bound <= stated),
        detail="; ".join(remarks),
        stated=stated,
        low=bound,
        samples=2 * count,
    )
    noisy[count:] -= cells.ravel()
    yield _scale_finding(metric, "noise scale", noisy, risk)
    if tested is not metric and client.size <= trials:
        whole = _released(metric, [client]) - client.ravel()
        yield _scale_finding(metric, "noise scale (whole tally)", whole, risk)


def _worst_client(metric: Metric) -> Ints:
    """The tally of a client that fills its cap with the extreme report that moves it most."""
    layout, cap = metric.mechanism.layout, metric.max_reports_per_client

    def tally(bit: bool) -> Ints:
        report = Payloads.of(
            1,
            cohort=np.array([(layout.cohorts - 1) * bit]),
            index=np.array([(layout.positions - 1) * bit]),
            bits=np.full((1, layout.bits), bit),
            indexes=np.arange(layout.samples)[None],
        )
        cells = np.zeros(metric.shape, np.int64)
        metric.mechanism.tally(report.take(np.zeros(cap, np.int64)), cells[0])
        return cells

    return max(map(tally, (False, True)), key=lambda cells: int(np.abs(cells).sum()))


def _excerpt(metric: Metric, client: Ints) -> tuple[Metric, Ints]:
    cells = np.append(client[client != 0][:_LARGEST_EXCERPT], 0)  # and one that stays empty
    mechanism = _Excerpt(
        values=tuple(map(str, range(len(cells)))),
        local_epsilon=1,
        whole_sensitivity=metric.mechanism.sensitivity,
    )
    return replace(metric, mechanism=mechanism, segments=()), cells[None]


def _released(metric: Metric, tallies: list[Ints]) -> Ints:
    """A row of noisy cells for each tally, as a scratch ledger stored it."""
    metric = replace(metric, windows=Windows(start=0, length=1, lateness=0))
    drafts = [
        release.draft(metric, Tally(metric.name, window, cells))
        for window, cells in enumerate(tallies)
    ]
    with tempfile.TemporaryDirectory(prefix="hushtally-audit-") as folder:
        scratch = Config(
            metrics={metric.name: metric},
            budgets={metric.budget: Budget(epsilon=metric.release_epsilon, per=1)},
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


def _scale_finding(metric: Metric, check: str, noise: Ints, risk: float) -> Finding:
    stated = ReleaseNoise.for_metric(metric).scale
    estimate, low, high = laplace_scale(noise, stated, risk)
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
