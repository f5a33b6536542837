"""A private table's marginals, and its shares within each value of another field."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import msgspec
import numpy as np

from hushtally.base.arrays import Floats
from hushtally.base.times import parse_time
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.estimators.addition import PartialEstimate
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.levels import conditional_intervals
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.queries.rollup import rolled_up
from hushtally.queries.series import Tallies
from hushtally.queries.stored import stored_results
from hushtally.queries.table_sums import Cut, TableSums, field_values
from hushtally.queries.unfit_generations import check_generations
from hushtally.results.count_rows import Counts, count_rows, shares_of
from hushtally.results.decode import decode_sums
from hushtally.results.model import ConditionalRow, Result, Row
from hushtally.results.sums import TallySum, named_like, sum_releases


def broken_down(
    ledger: Ledger,
    metric: RecordedMetric,
    since: int,
    until: int,
    span: int | None,
    by: str | None,
    given: str | None,
) -> Iterator[Result]:
    """The `Breakdown` of each published window in the range, or of each roll-up of `span`."""
    breakdown = checked_breakdown(ledger, metric, since, until, by, given)

    def decode(header: Result, sums: Sequence[TallySum]) -> Result:
        return breakdown.of(decode_sums(header, sums), sums)

    if span is not None:
        yield from rolled_up(ledger, metric, span, since, until, decode)
        return
    for result in list(stored_results(ledger, metric.name, since, until)):
        release = ledger.release((metric.name, parse_time(result.window_start), result.revision))
        yield breakdown.of(result, sum_releases(metric, [release]))


def checked_breakdown(
    ledger: Ledger, metric: Metric, since: int, until: int, by: str | None, given: str | None
) -> "Breakdown":
    """Raises UsageError unless every generation in the range has these fields."""
    breakdown = Breakdown(metric, by, given)
    lacking = "lacks the field " + " or ".join(repr(name) for name in (by, given) if name)
    check_generations(ledger, metric, since, until, lambda e: _has_fields(e, by, given), lacking)
    return breakdown


class Breakdown:
    """Sums a table over the fields other than `by` and `given`.

    Raises UsageError unless they are two different fields of the metric. `given` may be None.
    """

    def __init__(self, metric: Metric, by: str | None, given: str | None) -> None:
        _check_fields(metric, by, given)
        self._by, self._given, self._metric = str(by), given, metric.name

    def of(self, result: Result, sums: Sequence[TallySum]) -> Result:
        """A copy of the result that was decoded from these sums, with the breakdown as its rows.

        Counts are sums of the result's counts. Errors allow for the covariance of the cells.
        Every generation among the sums must have the two fields.
        """
        lists = field_values([each.mechanism for each in sums])
        values = lists[self._by]
        tables = {
            group: TableSums({each: Cut(self._by, each, self._given, group) for each in values})
            for group in (lists[self._given] if self._given else [""])
        }
        rows: list[Row] = []
        warnings = list(result.warnings)
        for name, counts in self._counts(result, sums).items():
            tallies = Tallies(sums, name, may_repeat=True)
            noise = tallies.noise
            for group, table in tables.items():
                own = np.array([counts[group, value] for value in values]).round(6)
                part, *others = table.estimates(tallies)
                found = count_rows([Counts(result, name, part, noise, own, own.sum())])[0]
                if self._given is None:
                    rows.extend(found)
                    continue
                rest, whole = others
                low, high, unknown = conditional_intervals(part, rest, whole, noise)
                rows.extend(_within(group, found, _shares(own, part, whole), low, high))
                if unknown.all():
                    warnings.append(self._unknown(group, name))
        return replace(result, estimates=tuple(rows), warnings=tuple(warnings))

    def _counts(
        self, result: Result, sums: Sequence[TallySum]
    ) -> dict[str, dict[tuple[str, str], float]]:
        """By segment, the result's count of each group and value."""
        meanings: dict[str, tuple[str, str]] = {}
        for each in sums:
            lists, own = field_values([each.mechanism]), each.mechanism
            labels = named_like(estimator_for(own).listed, own, sums[0].mechanism)
            for label, cell in zip(labels, product(*lists.values()), strict=True):
                held: dict[str | None, str] = dict(zip(lists, cell, strict=True))
                meaning = held.get(self._given, ""), held[self._by]
                if meanings.setdefault(label, meaning) != meaning:
                    raise UsageError(
                        f"{label!r} means different things in the generations of "
                        f"{self._metric} from {result.window_start} to {result.window_end}; "
                        "choose a range with one of them, with --from and --to"
                    )
        counts: dict[str, dict[tuple[str, str], float]] = defaultdict(lambda: defaultdict(float))
        for found in result.estimates:
            counts[found.segment][meanings[found.value]] += found.count
        return counts

    def _unknown(self, group: str, segment: str) -> str:
        where = f" in segment {segment!r}" if segment else ""
        return (
            f"the shares within {self._given} {group!r}{where} are unknown, because noise alone "
            "explains its count; sum more windows with a roll-up"
        )


def _shares(counts: Floats, part: Estimate, whole: Estimate) -> Floats:
    """Of the group's reports, in the generations that could report each value."""
    shares = np.floor(counts / max(counts.sum(), 1) * 1e9) / 1e9
    if not isinstance(part, PartialEstimate):
        return np.asarray(shares)
    # Where every generation with the group has the value, the shares still add up to 1.
    return np.where(np.isclose(whole.raw, part.raw.sum()), shares, shares_of(counts, whole.raw))


def _within(
    group: str, rows: Sequence[Row], shares: Floats, low: Floats, high: Floats
) -> Iterator[ConditionalRow]:
    lows, highs = (np.floor(low * 1e9) / 1e9).tolist(), (np.ceil(high * 1e9) / 1e9).tolist()
    for row, share, least, most in zip(rows, shares.tolist(), lows, highs, strict=True):
        own = {"share": share, "share_low": min(least, share), "share_high": max(most, share)}
        yield ConditionalRow(**msgspec.structs.asdict(row) | own, given=group)


def _has_fields(mechanism: Mechanism, by: str | None, given: str | None) -> bool:
    return by in mechanism.field_names and given in (None, *mechanism.field_names)


def _check_fields(metric: Metric, by: str | None, given: str | None) -> None:
    fields = dict.fromkeys(name for each in metric.mechanisms for name in each.field_names)
    if by is None:
        raise UsageError("--given needs --by; name the field whose shares you want with --by")
    if not fields:
        raise UsageError(
            f"--by does not apply to {metric.name}, because that metric has no `fields`; leave the "
            "option out"
        )
    for option, name in (("--by", by), ("--given", given)):
        if name is not None and name not in fields:
            raise UsageError(
                f"{option} is {name!r}, which is not a field of {metric.name}; choose from "
                + ", ".join(fields)
            )
    if by == given:
        raise UsageError(f"--by and --given are both {by!r}; name two different fields")
