"""The quantiles of a number, from its stored noisy tallies, at no cost in budget."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from hushtally.base.times import parse_time
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.estimators.pooled_quantiles import PooledSums
from hushtally.estimators.quantiles import RunningSums
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.queries.stored import current_keys
from hushtally.queries.unfit_generations import check_generations
from hushtally.results.model import QuantileRow, Result
from hushtally.results.removed import readable_metric
from hushtally.results.sums import TallySum, sum_releases

Quantiles = str | float | Iterable[float]


def parse_quantiles(given: Quantiles) -> list[float]:
    """Numbers between 0 and 1, from a list or from text with commas. Raises UsageError."""
    listed = given.split(",") if isinstance(given, str) else given
    try:
        quantiles = [float(each) for each in (listed if isinstance(listed, Iterable) else [listed])]
    except (TypeError, ValueError):
        quantiles = []
    if not quantiles or not all(0 < each < 1 for each in quantiles):
        raise UsageError(
            f"--quantiles is {given!r}; list numbers above 0 and below 1, such as 0.5,0.95 for "
            "the median and the 95th percentile"
        )
    return list(dict.fromkeys(quantiles))


def quantile_rows(
    ledger: Ledger,
    by_metric: Mapping[str, Sequence[Result]],
    quantiles: Quantiles,
    since: int,
    until: int,
    *,
    known_only: bool = False,
) -> list[QuantileRow]:
    """The quantiles of the results that a query found between these two times.

    `known_only` leaves out those where noise alone explains how many reports hold a number.
    Raises UsageError if a metric is not the histogram of a number.
    """
    wanted, rows = parse_quantiles(quantiles), []
    for name, results in by_metric.items():
        metric = readable_metric(ledger, name)
        check_quantiles(ledger, metric, since, until)
        for result in results:
            start, end = parse_time(result.window_start), parse_time(result.window_end)
            keys = current_keys(ledger, metric.name, max(start, since), min(end, until))
            summed = sum_releases(metric, map(ledger.release, keys))
            header = name, result.window_start, result.window_end, result.revision
            for segment, sums in running_sums(summed):
                for each in () if known_only and sums.is_only_noise else wanted:
                    numbers = sums.estimate(each), *sums.interval(each)
                    rounded = (float(f"{number:.15g}") for number in numbers)
                    rows.append(QuantileRow(*header, segment, each, *rounded))
    return rows


def _is_ordered(mechanism: Mechanism) -> bool:
    return estimator_for(mechanism).is_ordered


def has_quantiles(metric: Metric) -> bool:
    return any(map(_is_ordered, metric.mechanisms))


def check_quantiles(ledger: Ledger, metric: Metric, since: int, until: int) -> None:
    """Raises UsageError unless every generation in the range is the histogram of a number."""
    if not has_quantiles(metric):
        raise UsageError(
            f"--quantiles does not apply to {metric.name}, because {metric.mechanism.name} does "
            "not measure a number's distribution; leave the option out, or collect the number "
            "with histogram"
        )
    check_generations(ledger, metric, since, until, _is_ordered, "has no quantiles")


def running_sums(sums: Sequence[TallySum]) -> Iterator[tuple[str, PooledSums]]:
    """Of all segments together, and then of each one. A generation has one kind of tally."""
    by_segment: dict[str, list[RunningSums]] = {"": []}
    for summed in sums:
        read = estimator_for(summed.mechanism).running_sums
        whole = np.array(list(summed.cells.values()), np.float64).sum(axis=0)
        by_segment[""].append(summed.sampling.weighted_sums(read(whole, summed.noise)))
        for segment, cells in summed.cells.items():
            if segment:
                part = read(cells.astype(np.float64), summed.noises[segment])
                by_segment.setdefault(segment, []).append(summed.sampling.weighted_sums(part))
    return ((segment, PooledSums(parts)) for segment, parts in by_segment.items())
