"""Each generation's noisy share of a result's devices."""

from collections.abc import Sequence

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.estimators.consistency import norm_sub
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.shares import fieller
from hushtally.estimators.tails import LAPLACE_95, NORMAL_95
from hushtally.results.guarantee import MIXED
from hushtally.results.model import GenerationShare
from hushtally.results.sums import TallySum


def generation_shares(
    generations: Sequence[Sequence[TallySum]], estimates: Sequence[Sequence[Estimate]]
) -> tuple[GenerationShare, ...]:
    """From each generation's sums, and the unweighted estimate of each sum."""
    totals = [float(sum(each.total for each in own)) for own in estimates]
    numbers = [[1.0, 1.0, 1.0]]
    if len(generations) > 1:
        weighted, variances = [], []
        for sums, own, reports in zip(generations, estimates, totals, strict=True):
            sampling, release = sums[0].sampling, sum(each.total_variance or 0 for each in own)
            weighted.append(reports * sampling.one_in)
            variances.append(release * sampling.one_in**2 + sampling.total_variance(weighted[-1]))
        is_heavy = any(each.noise.largest_draw for own in generations for each in own)
        numbers = _shares(np.array(weighted), np.array(variances, np.float64), is_heavy).tolist()
    return tuple(
        GenerationShare(
            fingerprint=sums[0].mechanism.fingerprint,
            mechanism=sums[0].mechanism.name,
            local_epsilon=round(sums[0].mechanism.epsilon, 6),
            reports=round(reports),
            share=share,
            low=least,
            high=most,
            tally=str(sums[0].mechanism.tally_kind) if len(sums) == 1 else MIXED,
            sensitivity=sum(each.sensitivity for each in sums) or None,
            noise_scale=max(each.noise_scale for each in sums) or None,
            one_in=sums[0].mechanism.one_in,
        )
        for sums, reports, (share, least, most) in zip(generations, totals, numbers, strict=True)
    )


def _shares(totals: Floats, variances: Floats, is_heavy: bool) -> Floats:
    """A row for each generation: its share, and the two ends of its interval."""
    # A number of reports may be read from a single cell, which has the tails of one draw.
    quantile, total = LAPLACE_95 if is_heavy else NORMAL_95, float(totals.sum())
    shares = norm_sub(totals, total) / max(total, 1)
    low, high = fieller(totals, variances, total, variances.sum(), variances, quantile)
    ends = np.floor(np.minimum(low, shares) * 1e9), np.ceil(np.maximum(high, shares) * 1e9)
    rows: Floats = np.stack([np.floor(shares * 1e9), *ends], axis=1) / 1e9
    return rows.clip(0, 1)
