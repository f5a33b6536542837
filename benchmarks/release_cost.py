"""The factor by which a release multiplies the error, with `tally = "least_noise"`.

python -m benchmarks.release_cost
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from benchmarks.mechanism_errors import (
    CLIENTS,
    SEEDS,
    commonest,
    counts_from,
    metric_of,
    rms,
    settings,
    tallies_of,
)
from hushtally.base.arrays import Floats
from hushtally.config.accounting import Accounting
from hushtally.config.derived import with_tally_setting
from hushtally.config.model import Metric
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.parts.tally_kinds import PLAIN
from hushtally.privacy.noise import ReleaseNoise
from hushtally.text.render import table

DELTA = Decimal("1e-6")
_YEAR = Accounting(DELTA)
RELEASES = {
    "one window, Laplace": (Decimal(1), None),
    "one window, Gaussian": (Decimal(1), DELTA),
    "a year, Gaussian": (_YEAR.left(_YEAR.limit(Decimal(8)) // 365), DELTA),
}


def factors(
    metric: Metric, values: Sequence[str], shares: Floats, clients: int, seeds: int
) -> list[str]:
    """For each release, its error over that of the exact tally which `metric` has."""
    metrics = [
        with_tally_setting(
            replace(metric, release_epsilon=epsilon, delta=delta, expected_reports=clients),
            "least_noise",
        )
        for epsilon, delta in RELEASES.values()
    ]
    mechanisms = [each.mechanism for each in (metric, *metrics)]
    noises = [ReleaseNoise(0), *map(ReleaseNoise.for_metric, metrics)]
    errors: list[list[Floats]] = [[] for _ in mechanisms]
    for seed in range(seeds):
        generator = np.random.default_rng(seed)
        held = generator.choice(len(values), clients, p=shares)
        truth = np.bincount(held, minlength=len(values))
        tallies = tallies_of(mechanisms, values, held, generator)
        for found, *release in zip(errors, mechanisms, tallies, noises, strict=True):
            found.append(counts_from(*release, values) - truth)
    before, *after = (rms(np.array(each)) for each in errors)
    pairs = zip(after, mechanisms[1:], strict=True)
    return [
        f"{before:.0f}",
        *(f"{error / before:.2f} ({each.tally_kind})" for error, each in pairs),
    ]


def rows() -> Iterator[list[str]]:
    words, shares = commonest("english-words", 256)
    for mechanism in settings(words):
        if mechanism.name not in ("d_bit_flip", "heavy_hitters"):
            metric = metric_of(mechanism.with_tally(PLAIN))
            yield [mechanism.name, *factors(metric, words, shares, CLIENTS, SEEDS)]
    # Its cells are more than a tally may have, so the exact tally is that of the list.
    words, shares = commonest("english-words", 2600)
    emoji = CountMeanSketch(local_epsilon=4, columns=1024, rows=65_536, candidates=words)
    yield ["emoji", *factors(metric_of(emoji, cap=2), words, shares, 1_000_000, 1)]


if __name__ == "__main__":
    print(table(["mechanism", "exact error", *RELEASES], rows(), 1))
