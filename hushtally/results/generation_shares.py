"""Each generation's noisy share of a result's reports."""

from collections.abc import Sequence

import numpy as np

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
    """From each generation's sums, and the estimate of each sum."""
    totals = np.array([sum(each.total for each in own) for own in estimates], np.float64)
    variances = np.array([sum(e.total_variance or 0 for e in own) for own in estimates], np.float64)
    shares = low = high = np.ones(1)
    if len(generations) > 1:
        # A number of reports may be read from a single cell, which has the tails of one draw.
        is_heavy = any(each.noise.largest_draw for own in generations for each in own)
        quantile, total = LAPLACE_95 if is_heavy else NORMAL_95, float(totals.sum())
        shares = norm_sub(totals, total) / max(total, 1)
        low, high = fieller(totals, variances, total, variances.sum(), variances, quantile)
    ends = np.floor(np.minimum(low, shares) * 1e9), np.ceil(np.maximum(high, shares) * 1e9)
    numbers = (np.stack([np.floor(shares * 1e9), *ends], axis=1) / 1e9).clip(0, 1).tolist()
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
        )
        for sums, reports, (share, least, most) in zip(
            generations, totals.tolist(), numbers, strict=True
        )
    )
