"""The error in each segment of a metric, from the share of the clients that it should have."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from hushtally.errors import require
from hushtally.planning.forecast import Forecast, StandardError

ROUNDING = 1e-9  # in a sum of shares


@dataclass(frozen=True, kw_only=True)
class SegmentPlan:
    """What one window shows of one segment. Its errors are in shares of the segment's clients."""

    segment: str
    share_of_clients: float
    is_assumed: bool  # it has an even part of what the given shares leave
    clients: int
    std_error: StandardError
    smallest_share: float | None


def check_segment_shares(given: Mapping[str, float], known: Collection[str]) -> None:
    """Refuses a share that is out of range, or that is for a segment of no planned metric."""
    for name, share in given.items():
        cure = f"choose from {', '.join(known)}" if known else "no planned metric has `segments`"
        require(name in known, "segment_share", f"names {name!r}, which is not a segment; {cure}")
        require(
            0 < share <= 1,
            "segment_share",
            f"is {share:g} for {name}; write a share above 0 and up to 1, such as 0.05 or 5%",
        )


def segment_plans(
    forecast: Forecast, clients: int, share: float, given: Mapping[str, float]
) -> list[SegmentPlan]:
    """A plan for each segment. Those without a given share split the rest evenly."""
    metric, forecast = forecast.metric, replace(forecast, is_one_segment=True)
    others = [name for name in metric.segments if name not in given]
    rest = 1 - sum(given.get(name, 0) for name in metric.segments)
    require(
        not metric.segments or (rest > ROUNDING if others else abs(rest) < 0.005),
        "segment_share",
        f"adds up to {1 - rest:.1%} for {metric.name}; "
        + (f"leave a share for {', '.join(others[:5])}" if others else "make it 100%"),
    )
    plans, by_size = [], {}
    for name in metric.segments:
        part = given[name] if name in given else rest / len(others)
        size = max(round(clients * part), 1)
        if size not in by_size:
            smallest = forecast.smallest_share(size) if forecast.values else None
            by_size[size] = forecast.std_error(size, share), smallest
        plans.append(
            SegmentPlan(
                segment=name,
                share_of_clients=part,
                is_assumed=name not in given,
                clients=size,
                std_error=by_size[size][0],
                smallest_share=by_size[size][1],
            )
        )
    return plans
