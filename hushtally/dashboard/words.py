"""Dates and numbers as people say them. scripts/words.js does the same in the browser."""

import math
from datetime import UTC, datetime

from hushtally.base.times import DAY, format_span, parse_span, parse_time
from hushtally.changes.figures import Figure, rounded

SHARE_DIGITS, SHARE_PLACES = 3, 6  # significant digits, and the most decimal places
NUMBER_DIGITS = 4


def _moment(moment: int | str) -> datetime:
    return datetime.fromtimestamp(parse_time(moment) if isinstance(moment, str) else moment, UTC)


def _date(moment: datetime) -> str:
    return f"{moment.day} {moment:%B %Y}"


def _clock(moment: datetime) -> str:
    return f"{moment:%H:%M:%S}".removesuffix(":00")


def when(moment: int | str) -> str:
    """A moment in UTC. Midnight is given as its date alone."""
    at = _moment(moment)
    return f"{_date(at)}, {_clock(at)}" if at.timestamp() % DAY else _date(at)


def period(start: int | str, end: int | str) -> str:
    """The time from `start` up to `end`, named by its first and its last day."""
    first, after = _moment(start), _moment(end)
    last = _moment(int(after.timestamp()) - 1)
    if first.timestamp() % DAY or after.timestamp() % DAY:
        until = _clock(after) if after.timestamp() % DAY else "24:00"
        other_day = "" if first.date() == last.date() else f"{_date(last)}, "
        return f"{_date(first)}, {_clock(first)} to {other_day}{until}"
    if first.date() == last.date():
        return _date(first)
    if first.year != last.year:
        return f"{_date(first)} to {_date(last)}"
    month = "" if first.month == last.month else f" {first:%B}"
    return f"{first.day}{month} to {_date(last)}"


def span(seconds: int) -> str:
    names = {3600: "hour", DAY: "day", 7 * DAY: "week"}
    return names.get(seconds) or f"{format_span(seconds)} span"


def duration(seconds: int) -> str:
    units = ("day", DAY), ("hour", 3600), ("minute", 60), ("second", 1)
    parts = []
    for name, size in units:
        count, seconds = divmod(seconds, size)
        parts += [counted(count, name)] * bool(count)
    return " ".join(parts)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def number(amount: float) -> str:
    if math.isnan(amount):
        return "unknown"
    return f"{amount:,.0f}" if abs(amount) >= 1000 else f"{float(amount):.{NUMBER_DIGITS}g}"


def level(amount: float | None, is_mean: bool = False) -> str:
    """A share as a percentage, or a mean in its own unit. NaN and None are unknown."""
    amount = math.nan if amount is None else amount
    if is_mean or math.isnan(amount):
        return number(amount)
    return f"{100 * round(amount, SHARE_PLACES):.{SHARE_DIGITS}g}%"


def roughly(estimate: float, low: float, high: float, is_mean: bool = False) -> tuple[str, ...]:
    """A level and the ends of its interval, with no digit that the interval does not support."""
    figure = Figure(estimate, low, high)
    return rounded(figure, not is_mean) if high > low else tuple(level(e, is_mean) for e in figure)


def portion(part: float) -> str:
    if part <= 0 or part >= 1:
        return "None of it" if part <= 0 else "All of it"
    return "Less than 1%" if part < 0.01 else "More than 99%" if part > 0.99 else f"{part:.0%}"


def about(seconds: int) -> str:
    """A length of time in the largest unit of which it has two, rounded down."""
    units = {"year": 365 * DAY, "month": 30 * DAY, "day": DAY, "hour": 3600, "minute": 60}
    fitting = (
        counted(seconds // size, name) for name, size in units.items() if seconds >= 2 * size
    )
    return next(fitting, duration(seconds))


def spelt_span(text: str) -> str:
    return duration(parse_span(text))


def odds(epsilon: float) -> str:
    return number(math.exp(epsilon)) if epsilon < 20 else f"e^{epsilon:g}"
