"""Differences between two segments, two periods or two groups of a table, at no cost in budget.

Release noise and fresh local noise are independent between two sides. Remembered noise and hash
collisions can only move both sides the same way, and so shrink the error of their difference.
Taking the sides as independent is therefore right for different devices, and safe for the same.
Two groups of one table come from the same reports, so their covariance is worked out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.base.times import LATEST
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.estimators.addition import PartialEstimate
from hushtally.estimators.differences import Ratios, differences, fieller_ratios
from hushtally.estimators.estimate import Estimate
from hushtally.estimators.levels import Levels, levels_of
from hushtally.privacy.ledger import Ledger
from hushtally.queries.marginals import checked_breakdown
from hushtally.queries.quantiles import Quantiles, check_quantiles, parse_quantiles, running_sums
from hushtally.queries.query import check_segment, known_segments, range_start
from hushtally.queries.sides import ComparedWindows, Side
from hushtally.queries.table_sums import Cut, TableSums, field_values
from hushtally.queries.timeline import change_notes, some_of
from hushtally.results.capacity import check_metric
from hushtally.results.decode import estimate_alike
from hushtally.results.removed import readable_metric
from hushtally.text.printable import printable
from hushtally.text.results import outage_note


@dataclass(frozen=True, kw_only=True)
class Question:
    """The options of `hushtally compare`. Times and spans are in seconds."""

    metric: str
    segments: Sequence[str] | None = None  # two segments, or two values of the field `given`
    before: int | None = None
    since: int = 0
    until: int = LATEST
    last: int | None = None
    segment: str | None = None
    quantiles: Quantiles | None = None
    by: str | None = None
    given: str | None = None


class Difference(NamedTuple):
    """The second side less the first, with its 95% interval."""

    given: str | None
    value: str
    difference: float
    low: float
    high: float
    significant: bool  # the interval does not hold 0


@dataclass(frozen=True)
class Comparison:
    """The rows, a sentence that says what they compare, and what else a reader must know."""

    kind: Literal["shares", "means", "quantiles"]
    rows: list[Difference]
    summary: str
    notes: list[str]

    @property
    def columns(self) -> dict[str, type]:
        """The name and type of each column. Only shares within a field have `given`."""
        given = {"given": str} if self.rows and self.rows[0].given is not None else {}
        numbers = dict.fromkeys(("difference", "low", "high"), float)
        return {**given, "value": str, **numbers, "significant": bool}

    @property
    def document(self) -> list[dict[str, object]]:
        """What the JSON format holds."""
        columns = self.columns
        return [{name: getattr(row, name) for name in columns} for row in self.rows]


def run_comparison(ledger: Ledger, question: Question) -> Comparison:
    """Answers the question from the stored noisy tallies. Raises UsageError."""
    metric, until = readable_metric(ledger, question.metric), question.until
    since = range_start(ledger, [metric.name], question.since, until, question.last)
    _check_options(question)
    check_metric(metric, is_held=True, decodes_here=True)
    if question.quantiles is not None:
        check_quantiles(ledger, metric, since, until)
    elif question.by is not None or question.given is not None:
        checked_breakdown(ledger, metric, since, until, question.by, question.given)
    groups = _groups_named(ledger, metric, question)
    segments = [question.segment or ""] if groups or not question.segments else question.segments
    for segment in segments:
        check_segment(ledger, metric.name, segment)
    windows = ComparedWindows(ledger, metric, since, until, list(filter(None, segments)))
    scope = f", within segment {question.segment!r}" if question.segment else ""
    if question.before is None:
        sides, scope = windows.whole(segments), f"{scope}, over {windows.description}"
    else:
        sides = windows.split(question.before, segments[0])
    found = compare_sides(metric, sides, question, groups)
    changes = change_notes(ledger, metric.name, since, until)
    notes = [*windows.left_out(question.before), *changes, *found.notes]
    if outages := ledger.outages(metric.name, since, until - metric.windows.length + 1):
        notes.append(outage_note(f"{metric.name} in this range", sum(outages.values())))
    return replace(found, summary=found.summary + scope, notes=notes)


def compare_sides(
    metric: Metric, sides: Sequence[Side], question: Question, groups: Sequence[str] = ()
) -> Comparison:
    """Compares two sides, or these two groups of one side, in the way that the question asks."""
    if groups:
        sides = [Side(f"{question.given} {each!r}", sides[0].tallies) for each in groups]
    comparer = _Comparer(metric, sides)
    if question.quantiles is not None:
        comparer.compare_quantiles(parse_quantiles(question.quantiles))
    elif question.by is None:
        comparer.compare_values()
    elif groups:
        comparer.compare_groups(question.by, question.given, groups)
    else:
        comparer.compare_fields(question.by, question.given)
    summary = f"{metric.name}: {comparer.kind} in {sides[1].name}, less those in {sides[0].name}"
    return Comparison(comparer.kind, comparer.rows, summary, list(dict.fromkeys(comparer.notes)))


def _check_options(question: Question) -> None:
    pair = question.segments
    if (pair is None) == (question.before is None):
        raise UsageError("say what to compare with either --segments A B or --before TIME")
    if pair is not None and (
        isinstance(pair, str)
        or len(pair) != 2
        or pair[0] == pair[1]
        or not all(each and isinstance(each, str) for each in pair)
    ):
        raise UsageError(f"--segments is {pair!r}; give two different names, each as text")
    if question.quantiles is not None and (question.by or question.given):
        raise UsageError("--quantiles is for a number and --by is for a table; leave one out")


def _groups_named(ledger: Ledger, metric: Metric, question: Question) -> Sequence[str]:
    """The two values of the field `given` that --segments names, or none if it names segments."""
    if question.segments is None:
        return ()
    fields = field_values(metric.mechanisms)
    named = set(question.segments)
    holders = [name for name, values in fields.items() if named <= set(values)]
    if question.given in holders:
        return question.segments
    if not named <= set(segments := known_segments(ledger, metric.name)):
        if holders:
            other = next(name for name in [*fields, "FIELD"] if name != holders[0])
            raise UsageError(
                f"--segments names values of the field {holders[0]}; to compare them, write "
                f"--by {other} --given {holders[0]}"
            )
        if question.given is not None:
            raise UsageError(
                f"--segments must name two values of {question.given}, from: "
                + ", ".join(fields[question.given])
                + (f"; or two segments, from: {', '.join(segments)}" if segments else "")
            )
    if question.segment is not None:
        raise UsageError("--segments already chooses the segments; leave --segment out")
    return ()


class _Comparer:
    """Gathers the rows and the notes of one comparison."""

    def __init__(self, metric: Metric, sides: Sequence[Side]) -> None:
        self._metric, self._sides = metric, sides
        self.kind: Literal["shares", "means", "quantiles"] = "shares"
        self.rows: list[Difference] = []
        self.notes: list[str] = []

    def compare_values(self) -> None:
        decoded = estimate_alike([side.tallies.sums for side in self._sides])
        ratios = []
        for side, own, other in zip(self._sides, decoded, decoded[::-1], strict=True):
            for warning in own.estimate.warnings:
                self._warn(f"in {side.name}, {printable(warning)}")
            if own.estimate.mean_up_to is not None:
                self.kind = "means"
            found = self._ratios(levels_of(own.estimate, side.tallies.noise))
            ratios.append(_allowing_for_search(found, own.estimate, side, own.found - other.found))
        if ratios[0].most != ratios[1].most:
            least = min(each.most for each in ratios)
            self._warn(f"numbers above {least:g} were clamped on one side and not on the other")
        if not any(each.values for each in ratios):
            self._warn("no value stands out from the noise on either side")
        self._subtract(ratios)

    def compare_fields(self, by: str, given: str | None) -> None:
        groups = self._common([_values(e, given) for e in self._sides]) if given else [""]
        for group in groups:
            ratios = [self._field(side, Cut(by, "", given, group)) for side in self._sides]
            self._subtract(ratios, given=group if given else None)

    def compare_groups(self, by: str, given: str | None, groups: Sequence[str]) -> None:
        ratios = []
        for group, side in zip(groups, self._sides, strict=True):
            if group not in _values(side, str(given)):
                raise UsageError(
                    f"no generation of {self._metric.name} in this range could report "
                    f"{side.name}; choose another range with --from and --to"
                )
            ratios.append(self._field(side, Cut(by, "", given, group)))
        values = self._common([each.values for each in ratios])
        a, b = (each.of(values) for each in ratios)
        pairs = (TableSums({e: Cut(by, value, given, e) for e in groups}) for value in values)
        covariance = [
            pair.covariance(self._sides[0].tallies, shares)
            for pair, *shares in zip(pairs, a.ratio, b.ratio, strict=True)
        ]
        self._subtract([a, b], np.array(covariance) / (a.total * b.total))

    def compare_quantiles(self, quantiles: Sequence[float]) -> None:
        """Each interval spans both sides' intervals, which hold wherever in a bucket values lie."""
        self.kind = "quantiles"
        a, b = (dict(running_sums(side.tallies.sums))[""] for side in self._sides)
        for side, sums in zip(self._sides, (a, b), strict=True):
            if sums.is_only_noise:
                self._warn_of_noise(side, None)
        for each in quantiles:
            (low_a, high_a), (low_b, high_b) = a.interval(each), b.interval(each)
            difference = b.estimate(each) - a.estimate(each)
            self._add(None, str(each), difference, low_b - high_a, high_b - low_a)

    def _field(self, side: Side, group: Cut) -> Ratios:
        """The shares of all values of a field, within the group if there is one."""
        cuts = {each: group._replace(value=each) for each in _values(side, group.by, group)}
        levels = TableSums(cuts).levels(side.tallies)
        return fieller_ratios(levels) if group.given else self._ratios(levels)

    def _ratios(self, levels: Levels) -> Ratios:
        estimate = levels.estimates[0]
        if isinstance(estimate, PartialEstimate) and estimate.is_partial.any():
            values = [estimate.values[at] for at in np.flatnonzero(estimate.is_partial).tolist()]
            self._warn(
                f"not every generation could report {some_of(values)}, so such a value's share "
                "is of the reports of those that could"
            )
        return fieller_ratios(levels)

    def _common(self, lists: Sequence[Sequence[str]]) -> list[str]:
        """The values that both sides could report, in the order of the second."""
        shared = set(lists[0]) & set(lists[1])
        if lone := [value for own in lists for value in own if value not in shared]:
            if not shared:
                raise UsageError(
                    f"the generations of {self._metric.name} on the two sides have no value in "
                    "common; choose another range or, for a number, compare --quantiles"
                )
            self._warn(f"left out {some_of(lone)}, which only one side could report")
        return [value for value in lists[1] if value in shared]

    def _subtract(
        self, ratios: Sequence[Ratios], covariance: Floats | float = 0, given: str | None = None
    ) -> None:
        values = self._common([each.values for each in ratios])
        a, b = (each.of(values) for each in ratios)
        for side, own in zip(self._sides, (a, b), strict=True):
            if own.is_unknown.any():
                self._warn_of_noise(side, given)
        found = differences(a, b, covariance).T.tolist()
        for value, numbers in zip(values, found, strict=True):
            self._add(given, value, *numbers)

    def _add(self, given: str | None, value: str, *numbers: float) -> None:
        difference, low, high = (float(f"{number:.9g}") for number in numbers)
        self.rows.append(Difference(given, value, difference, low, high, not low <= 0 <= high))

    def _warn_of_noise(self, side: Side, given: str | None) -> None:
        which = "" if given is None else f" with {given!r}"
        self._warn(
            f"noise alone explains the number of reports{which} in {side.name}, so the difference "
            "is unknown; compare over more windows"
        )

    def _warn(self, text: str) -> None:
        self.notes.append(f"warning: {self._metric.name}: {text}")


def _allowing_for_search(shares: Ratios, counts: Estimate, side: Side, alone: set[str]) -> Ratios:
    """Doubles the margin below each string that only this side's search found, and only just.

    Such a string may be listed because noise pushed it up, so its count is likely too high.
    """
    thresholds = side.tallies.thresholds
    if not thresholds:
        return shares
    absent = np.sqrt(counts.absent_variance + np.asarray(counts.release_variance))
    bar = np.maximum(5 * absent, max(thresholds) * counts.total) + 2 * counts.std_error
    is_alone = np.array([value in alone for value in counts.values], np.bool_)
    return replace(shares, below=shares.below * np.where(is_alone & (counts.raw < bar), 2, 1))


def _values(side: Side, field: str, group: Cut | None = None) -> list[str]:
    return field_values(side.tallies.mechanisms, group)[field]
