"""A private table's marginals, and its shares within each value of another field."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import parse_time
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.estimators.addition import add_estimates
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.value_sums import conditional_intervals, sum_values
from hushtally.mechanisms.parts.domains import Table
from hushtally.privacy.ledger import Ledger
from hushtally.results.decode import decode_sums
from hushtally.results.model import ConditionalRow, Result, Row
from hushtally.results.query import stored_results
from hushtally.results.rollup import rolled_up
from hushtally.results.rows import count_rows
from hushtally.results.sums import TallySum, add_noises, sum_releases


def broken_down(
    ledger: Ledger,
    metric: Metric,
    since: int,
    until: int,
    span: int | None,
    by: str | None,
    given: str | None,
) -> Iterator[Result]:
    """The `Breakdown` of each published window in the range, or of each roll-up of `span`."""
    breakdown = Breakdown(metric, by, given)

    def decode(header: Result, sums: Sequence[TallySum]) -> Result:
        return breakdown.of(decode_sums(header, sums), sums)

    if span is not None:
        yield from rolled_up(ledger, metric, span, since, until, decode)
        return
    for result in list(stored_results(ledger, metric.name, since, until)):
        release = ledger.release((metric.name, parse_time(result.window_start), result.revision))
        yield breakdown.of(result, sum_releases(metric, [release]))


class _Segment:
    """The cells of one segment's table, or of all segments' if the name is empty."""

    def __init__(self, name: str, sums: Sequence[TallySum]) -> None:
        self.name, self._parts, noises = name, [], []
        for each in sums:
            if segments := [segment for segment in each.cells if name in ("", segment)]:
                cells = np.array([each.cells[segment] for segment in segments], np.float64).sum(0)
                noise = add_noises([each.noises[segment] for segment in segments])
                estimator = estimator_for(each.mechanism)
                estimate = estimator.estimate(cells, noise)
                estimate = estimate.with_total_noise(estimator.total_variance(noise.variance))
                self._parts.append((estimate, estimator.covariances(noise)))
                noises.append(noise)
        self.noise = add_noises(noises)
        # Tallies of two kinds repeat the noise that clients remember, as hashes repeat collisions.
        self._shares_noise = sums[0].mechanism.identifies_device

    def summed(self, names: Sequence[str], members: Ints) -> Estimate:
        parts = [sum_values(*part, names, members) for part in self._parts]
        return add_estimates(parts, share_hashes=self._shares_noise)


class Breakdown:
    """Sums a table over the fields other than `by` and `given`.

    Raises UsageError unless they are two different fields of the metric. `given` may be None.
    """

    def __init__(self, metric: Metric, by: str | None, given: str | None) -> None:
        fields = _checked_fields(metric, by, given)
        self._given, self._values = given, fields[str(by)]
        self._groups = ("",) if given is None else fields[given]
        positions = np.arange(len(estimator_for(metric.mechanism).listed))
        table = positions.reshape([len(values) for values in fields.values()])
        axes = [list(fields).index(name) for name in (given, by) if name is not None]
        # The positions of the table's cells, for each group and each value of `by`.
        self._members = np.moveaxis(table, axes, range(len(axes))).reshape(
            len(self._groups), len(self._values), -1
        )

    def of(self, result: Result, sums: Sequence[TallySum]) -> Result:
        """A copy of the result that was decoded from these sums, with the breakdown as its rows.

        Counts are sums of the result's counts. Errors allow for the covariance of the cells.
        """
        counts = defaultdict(list)
        for row in result.estimates:
            counts[row.segment].append(row.count)
        rows: list[Row] = []
        warnings = list(result.warnings)
        for name, cells in counts.items():
            segment, summed = _Segment(name, sums), np.array(cells)[self._members].sum(2).round(6)
            for group, members, own in zip(self._groups, self._members, summed, strict=True):
                part = segment.summed(self._values, members)
                found = count_rows(result, name, part, segment.noise, own, own.sum())
                if self._given is None:
                    rows.extend(found)
                    continue
                low, high, unknown = self._intervals(segment, part, members)
                rows.extend(_within(group, found, low, high))
                if unknown:
                    warnings.append(self._unknown(group, name))
        return replace(result, estimates=tuple(rows), warnings=tuple(warnings))

    def _intervals(
        self, segment: _Segment, part: Estimate, members: Ints
    ) -> tuple[Floats, Floats, bool]:
        rest = np.array([np.delete(members, each, axis=0).ravel() for each in range(len(members))])
        whole = segment.summed([""], members.reshape(1, -1))
        low, high, unknown = conditional_intervals(
            part, segment.summed(self._values, rest), whole, segment.noise
        )
        return low, high, bool(unknown.all())

    def _unknown(self, group: str, segment: str) -> str:
        where = f" in segment {segment!r}" if segment else ""
        return (
            f"the shares within {self._given} {group!r}{where} are unknown, because noise alone "
            "explains its count; sum more windows with a roll-up"
        )


def _within(group: str, rows: Iterator[Row], low: Floats, high: Floats) -> Iterator[ConditionalRow]:
    lows, highs = (np.floor(low * 1e9) / 1e9).tolist(), (np.ceil(high * 1e9) / 1e9).tolist()
    for row, least, most in zip(rows, lows, highs, strict=True):
        ends = {"share_low": min(least, row.share), "share_high": max(most, row.share)}
        yield ConditionalRow(**msgspec.structs.asdict(row) | ends, given=group)


def _checked_fields(
    metric: Metric, by: str | None, given: str | None
) -> dict[str, tuple[str, ...]]:
    table = metric.mechanism.domain
    if by is None:
        raise UsageError("--given needs --by; name the field whose shares you want with --by")
    if not isinstance(table, Table):
        raise UsageError(
            f"--by does not apply to {metric.name}, because that metric has no `fields`; leave the "
            "option out"
        )
    for option, name in (("--by", by), ("--given", given)):
        if name is not None and name not in table.fields:
            raise UsageError(
                f"{option} is {name!r}, which is not a field of {metric.name}; choose from "
                + ", ".join(table.fields)
            )
    if by == given:
        raise UsageError(f"--by and --given are both {by!r}; name two different fields")
    return {name: choice.values for name, choice in table.fields.items()}
