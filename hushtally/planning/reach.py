"""How many clients, or how many days, it takes to see a share or a difference."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from scipy import special

from hushtally.base.checks import check_range
from hushtally.base.times import DAY
from hushtally.errors import require
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.parts.domains import Table
from hushtally.planning.forecast import MOST_CLIENTS, POWER, Forecast, fewest
from hushtally.planning.segments import SegmentPlan

MOST_DAYS = 3650
SIGNIFICANCE = 0.05
_ERRORS_APART = float(special.ndtri(1 - SIGNIFICANCE / 2) + special.ndtri(POWER))

Verdict = Literal["in_one_window", "in_time", "not_at_this_size"]
# Whether the goal is seen by this forecast, with so many clients in each window.
_Test = Callable[[Forecast, int], bool]


@dataclass(frozen=True, kw_only=True)
class Goal:
    """What the reader wants to see, how long they can wait, and how their clients divide."""

    share: float
    difference: float | None = None
    days: int = 30
    segment_shares: Mapping[str, float] = field(default_factory=dict)
    row_share: float | None = None  # of each of the two rows of a table that are compared

    def __post_init__(self) -> None:
        for name, most in (("share", 1), ("difference", 1), ("row_share", 0.5)):
            if (share := getattr(self, name)) is not None:
                cure = f"is {share:g}; write a share above 0 and up to {most}, such as 0.01 or 1%"
                require(0 < share <= most, name, cure)
        require(
            self.share + (self.difference or 0) <= 1,
            "difference",
            "is added to the share, and together they exceed 100%; lower one of them",
        )
        check_range(self.days, "days", 1, MOST_DAYS)


@dataclass(frozen=True, kw_only=True)
class Reach:
    """What it takes to see one share or one difference. None means that no amount is enough."""

    goal: Literal["share", "difference"]
    size: float
    between: str | None  # what a difference is between, in words
    verdict: Verdict
    clients_needed: int | None  # in one window
    windows_needed: int | None  # with the planned clients
    days_needed: float | None
    days_allowed: int
    clients_needed_in_time: int | None  # in each window of the days allowed


def reaches(
    forecast: Forecast, clients: int, goal: Goal, segments: Sequence[SegmentPlan]
) -> list[Reach]:
    """The reach for the goal's share, unless the metric is a mean, and for its difference."""
    found = []
    if estimator_for(forecast.metric.mechanism).mean_up_to is None:
        found.append(_reach(forecast, clients, goal, lambda f, n: f.detects(n, goal.share)))
    if (difference := goal.difference) is not None:
        between, variance = _comparison(forecast, goal, segments)
        shares = goal.share, goal.share + difference

        def differs(forecast: Forecast, clients: int) -> bool:
            both = sum(variance(forecast, clients, *each) for each in enumerate(shares))
            return difference >= _ERRORS_APART * math.sqrt(both)

        reach = _reach(forecast, clients, goal, differs)
        found.append(replace(reach, goal="difference", size=difference, between=between))
    return found


def _reach(forecast: Forecast, clients: int, goal: Goal, sees: _Test) -> Reach:
    length = forecast.metric.windows.length
    allowed, most = (max(days * DAY // length, 1) for days in (goal.days, MOST_DAYS))
    one_in = forecast.metric.mechanism.one_in

    def within(windows: int, clients: int) -> bool:
        # A sum that touches one more block can have more error than a shorter one.
        counts = {windows, windows - (windows - 1) % one_in}
        return any(sees(replace(forecast, windows=each), clients) for each in counts)

    windows = fewest(lambda count: within(count, clients), most)
    verdict: Verdict = "not_at_this_size"
    if windows is not None and windows <= allowed:
        verdict = "in_one_window" if windows == 1 else "in_time"
    return Reach(
        goal="share",
        size=goal.share,
        between=None,
        verdict=verdict,
        clients_needed=fewest(lambda count: sees(forecast, count), MOST_CLIENTS),
        windows_needed=windows,
        days_needed=None if windows is None else windows * length / DAY,
        days_allowed=goal.days,
        clients_needed_in_time=fewest(lambda count: within(allowed, count), MOST_CLIENTS),
    )


def _comparison(
    forecast: Forecast, goal: Goal, segments: Sequence[SegmentPlan]
) -> tuple[str, Callable[[Forecast, int, int, float], float]]:
    """What is compared, and the variance of side 0 or 1 for a forecast, its clients and a share."""
    domain = forecast.metric.mechanism.domain
    if isinstance(domain, Table):
        (name, rows), *_, (last, outcomes) = domain.fields.items()
        part = goal.row_share or 1 / len(rows.values)
        sizes = len(rows.values), len(outcomes.values)

        def of_rate(forecast: Forecast, clients: int, side: int, rate: float) -> float:
            return sum(rate_variances(forecast, clients, rate, part, *sizes))

        return f"two values of {name} with {part:.1%} of the clients each, in {last}", of_rate
    if len(segments) > 1:
        ordered = sorted(segments, key=lambda each: each.share_of_clients)
        sides = ordered[0], ordered[-1]

        def of_segment(forecast: Forecast, clients: int, side: int, share: float) -> float:
            size = max(round(clients * sides[side].share_of_clients), 1)
            return _variance(replace(forecast, is_one_segment=True), size, share)

        return f"the segments {sides[0].segment} and {sides[1].segment}", of_segment
    return "two periods of equal length", lambda f, clients, _, share: _variance(f, clients, share)


def rate_variances(
    forecast: Forecast, clients: int, rate: float, part: float, rows: int, outcomes: int
) -> tuple[float, float]:
    """The local and release variance of an outcome's rate in a row with this part of a table."""
    in_row = forecast.values // rows
    counted, local, release = in_row // outcomes, 0.0, 0.0
    # The rate is a / (a + b), and each of a and b is a sum of the row's cells.
    for cells, share in ((counted, rate), (in_row - counted, 1 - rate)):
        errors = forecast.errors(clients, part * share / max(cells, 1))
        weight = cells * ((1 - share) / part / errors.reports) ** 2
        local, release = local + weight * errors.local**2, release + weight * errors.release**2
    return local, release


def _variance(forecast: Forecast, clients: int, share: float) -> float:
    errors = forecast.errors(clients, share)
    return (errors.total / errors.reports) ** 2
