"""The noise behind a stored result, which its rows give only as one standard error."""

import math
from dataclasses import dataclass

import numpy as np

from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.tally_kinds import PLAIN, TallyKind
from hushtally.privacy.noise import ReleaseNoise
from hushtally.results.model import Result


@dataclass(frozen=True, eq=False)
class GenerationNoise:
    """What one generation's release noise adds to the estimates of one segment."""

    mechanism: Mechanism
    cell: TallyNoise
    count_variance: float
    total_variance: float
    covariance: float  # of a count with the total; the lowest that it can be
    largest_draw: float  # the variance of the widest Laplace draw in a count
    jump: float  # about the most that one client moves a count


class ResultNoise:
    """Describes the noise of a metric's results, and works out each kind of noise only once."""

    def __init__(self, metric: RecordedMetric) -> None:
        self._metric = metric
        self._known: dict[tuple[int, str, float, bool], GenerationNoise] = {}

    def of(self, result: Result) -> list[GenerationNoise]:
        """One entry for each of the result's generations."""
        guarantee = result.guarantee
        assert guarantee is not None, "a released result states its guarantee"
        parts = [(e.fingerprint, e.tally, e.noise_scale or 0) for e in result.generations]
        only = self._metric.first_fingerprint, guarantee.tally or "", guarantee.noise_scale
        keys = [(*each, guarantee.noise == "gaussian") for each in parts or [only]]
        for key in keys:
            if key not in self._known:
                self._known[key] = self._describe(*key)
        return [self._known[key] for key in keys]

    def _describe(
        self, fingerprint: int, tally: str, scale: float, is_gaussian: bool
    ) -> GenerationNoise:
        metric, cap = self._metric, self._metric.max_reports_per_client
        mechanism = metric.generations[fingerprint].mechanism
        mechanism = mechanism.with_tally(TallyKind.parse(tally) if tally else PLAIN)
        estimator = estimator_for(mechanism)
        cell = TallyNoise.of(ReleaseNoise(scale, is_gaussian), cap)
        total, profile = estimator.total_variance(cell.variance), estimator.error_profile(cap)
        count, weight = estimator.variances(0, cell.variance)[1], profile.largest_weight
        covariance = -math.sqrt(count * total)
        if estimator.is_ordered or getattr(mechanism, "values", None):  # these decode quickly
            empty = estimator.estimate(np.zeros(mechanism.shape), cell).with_total_noise(total)
            count, total = float(np.max(empty.release_variance)), empty.total_variance or 0
            covariance = float(np.min(np.asarray(empty.total_covariance) - empty.covariance_margin))
            weight = float(np.max(empty.largest_weight))
        jump = cap * max(profile.skew, weight, 1)
        return GenerationNoise(
            mechanism, cell, count, total, covariance, weight**2 * cell.largest_draw, jump
        )


def repeats_local_noise(metric: Metric) -> bool:
    """Whether the local error may be the same in many windows, and differ in the next ones.

    That holds for remembered noise, and for hash collisions while one generation replaces another.
    """
    return any(
        each.identifies_device
        or math.isfinite(each.lifetime_epsilon)
        or bool(metric.earlier and getattr(each, "candidates", ()))
        for each in metric.mechanisms
    )
