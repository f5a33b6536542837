"""A private table's marginals, and its shares within each value of another field."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.times import parse_time
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.estimators.addition import PartialEstimate, add_estimates, pool_estimates
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.value_sums import conditional_intervals, sum_values
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.domains import Table
from hushtally.privacy.ledger import Ledger
from hushtally.queries.rollup import rolled_up
from hushtally.queries.stored import stored_results
from hushtally.queries.unfit_generations import check_generations
from hushtally.results.count_rows import Counts, count_rows, shares_of
from hushtally.results.decode import decode_sums
from hushtally.results.model import ConditionalRow, Result, Row
from hushtally.results.sums import TallySum, add_noises, by_generation, named_like, sum_releases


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


class _Layout:
    """Where the two fields lie in one generation's table."""

    def __init__(self, mechanism: Mechanism, by: str, given: str | None) -> None:
        assert isinstance(mechanism.domain, Table)
        fields = {name: choice.values for name, choice in mechanism.domain.fields.items()}
        self.values, self.listed = fields[by], estimator_for(mechanism).listed
        groups = ("",) if given is None else fields[given]
        table = np.arange(len(self.listed)).reshape([len(values) for values in fields.values()])
        axes = [list(fields).index(name) for name in (given, by) if name is not None]
        members = np.moveaxis(table, axes, range(len(axes)))
        # For each group, the positions of the table's cells for each value of `by`.
        self.members = dict(
            zip(groups, members.reshape(len(groups), len(self.values), -1), strict=True)
        )


class _Segment:
    """The cells of one segment in one generation, or of all segments if the name is empty."""

    def __init__(self, name: str, sums: Sequence[TallySum], layout: _Layout) -> None:
        self._layout, self._parts, noises = layout, [], []
        for each in sums:
            if segments := [segment for segment in each.cells if name in ("", segment)]:
                cells = np.array([each.cells[segment] for segment in segments], np.float64).sum(0)
                noise = each.noises[name] if name else each.noise
                estimator = estimator_for(each.mechanism)
                estimate = estimator.estimate(cells, noise)
                estimate = estimate.with_total_noise(estimator.total_variance(noise.variance))
                self._parts.append((replace(estimate, best=None), estimator.covariances(noise)))
                noises.append(noise)
        self.noise = add_noises(noises)
        # Tallies of two kinds repeat the noise that clients remember, as hashes repeat collisions.
        self._shares_noise = sums[0].mechanism.identifies_device

    def summed(self, group: str, select: Callable[[Ints], Ints]) -> Estimate:
        """For each value, the sum of the cells that `select` picks from the group's members."""
        names, members = self._layout.values, self._layout.members.get(group)
        if members is None:
            return self.summed(next(iter(self._layout.members)), select).only([])
        parts = [sum_values(*part, names, select(members)) for part in self._parts]
        return add_estimates(parts, share_hashes=self._shares_noise)

    def covariance(self, value: str, groups: Sequence[str], shares: Sequence[float]) -> float:
        """Of two groups' errors in count - share * whole, where the count is this value's."""
        layout = self._layout
        if value not in layout.values or not set(groups) <= layout.members.keys():
            return 0.0
        is_own = np.array(layout.values)[:, None] == value
        weights = np.zeros((2, len(layout.listed)))
        for row, group, share in zip(weights, groups, shares, strict=True):
            row[layout.members[group]] = is_own - share
        return sum(
            covariances.of_disjoint_sums(weights[0], weights[1], estimate.raw, estimate.total)
            for estimate, covariances in self._parts
        )


def _own(members: Ints) -> Ints:
    return members


def _rest(members: Ints) -> Ints:
    return np.array([np.delete(members, each, axis=0).ravel() for each in range(len(members))])


def _whole(members: Ints) -> Ints:
    return np.broadcast_to(members.ravel(), (len(members), members.size))


class Breakdown:
    """Sums a table over the fields other than `by` and `given`.

    Raises UsageError unless they are two different fields of the metric. `given` may be None.
    """

    def __init__(self, metric: Metric, by: str | None, given: str | None) -> None:
        self._given, self._metric = given, metric.name
        self.layouts = {
            each.fingerprint: _Layout(each, str(by), given)
            for each in _checked_generations(metric, by, given)
        }

    def of(self, result: Result, sums: Sequence[TallySum]) -> Result:
        """A copy of the result that was decoded from these sums, with the breakdown as its rows.

        Counts are sums of the result's counts. Errors allow for the covariance of the cells.
        Every generation among the sums must have the two fields.
        """
        generations = [(e, self.layouts[e[0].mechanism.fingerprint]) for e in by_generation(sums)]
        values = list(dict.fromkeys(value for _, e in generations for value in e.values))
        groups = dict.fromkeys(group for _, each in generations for group in each.members)
        rows: list[Row] = []
        warnings = list(result.warnings)
        for name, counts in self._counts(result, sums).items():
            segments = [
                _Segment(name, own, layout)
                for own, layout in generations
                if not name or any(name in each.cells for each in own)
            ]
            noise = add_noises([each.noise for each in segments])
            for group in groups:
                own = np.array([counts[group, value] for value in values]).round(6)
                part = _pooled(segments, group, values, _own)
                found = count_rows([Counts(result, name, part, noise, own, own.sum())])[0]
                if self._given is None:
                    rows.extend(found)
                    continue
                rest, whole = (_pooled(segments, group, values, each) for each in (_rest, _whole))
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
            layout = self.layouts[each.mechanism.fingerprint]
            labels = named_like(layout.listed, each.mechanism, sums[0].mechanism)
            for group, members in layout.members.items():
                for (row, _), cell in np.ndenumerate(members):
                    meaning = group, layout.values[row]
                    if meanings.setdefault(labels[int(cell)], meaning) != meaning:
                        raise UsageError(
                            f"{labels[int(cell)]!r} means different things in the generations of "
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


class TableSums:
    """The unbiased counts of a breakdown in all of these sums' reports together."""

    def __init__(self, breakdown: Breakdown, sums: Sequence[TallySum]) -> None:
        generations = by_generation(sums)
        self._layouts = [breakdown.layouts[each[0].mechanism.fingerprint] for each in generations]
        self._parts = [_Segment("", *each) for each in zip(generations, self._layouts, strict=True)]
        self.groups = list(dict.fromkeys(group for each in self._layouts for group in each.members))

    def _values(self, group: str) -> list[str]:
        lists = (each.values for each in self._layouts if group in each.members)
        return list(dict.fromkeys(value for own in lists for value in own))

    def marginal(self) -> Estimate:
        """For a breakdown without `given`."""
        return _pooled(self._parts, "", self._values(""), _own)

    def within(self, group: str) -> tuple[Estimate, Estimate, Estimate]:
        """For each value, its count in the group, the rest of the group, and the whole group."""
        values = self._values(group)
        own, rest, whole = (_pooled(self._parts, group, values, e) for e in (_own, _rest, _whole))
        return own, rest, whole

    def covariance(
        self, values: Sequence[str], groups: Sequence[str], shares: Sequence[Floats]
    ) -> Floats:
        """For each value, that of two groups' errors in count - share * whole."""
        return np.array(
            [
                sum(each.covariance(value, groups, pair) for each in self._parts)
                for value, *pair in zip(values, *shares, strict=True)
            ]
        )


def _pooled(
    segments: Sequence[_Segment], group: str, values: Sequence[str], select: Callable[[Ints], Ints]
) -> Estimate:
    parts = [each.summed(group, select) for each in segments]
    return pool_estimates(parts, values, share_hashes=False)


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


def _checked_generations(metric: Metric, by: str | None, given: str | None) -> list[Mechanism]:
    """The generations that have both fields."""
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
    return [each for each in metric.mechanisms if _has_fields(each, by, given)]
