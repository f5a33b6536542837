"""Times and spans as people write them, and as the whole Unix seconds used inside."""

import re
import time
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from hushtally.errors import UsageError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = 253_402_300_799  # the last second of the year 9999
DAY = 86_400
_UNITS = {"w": 7 * DAY, "d": DAY, "h": 3600, "m": 60, "s": 1}
_SPAN_PART = re.compile(r"([0-9]{1,9}) ?([wdhms]) ?")
_LONGEST_SPAN = 36_525 * DAY


def parse_time(moment: str | date) -> int:
    """Reads RFC 3339, a bare date or `now`. Without an offset the time is UTC."""
    text = str(moment).strip().upper()
    if text == "NOW":
        return int(time.time())
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(
            f"{str(moment)!r} is not a time; write 2026-01-31, 2026-01-31T06:00:00Z or now"
        ) from None
    return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - EPOCH) // timedelta(seconds=1)


def format_time(seconds: float) -> str:
    """RFC 3339, or the bare number for a time outside the calendar."""
    if not 0 <= seconds <= LATEST:
        return f"{int(seconds)} Unix seconds"
    return (EPOCH + timedelta(seconds=int(seconds))).strftime("%Y-%m-%dT%H:%M:%SZ")


@lru_cache(maxsize=1 << 16)  # metrics share windows, and a run names every past one
def compact_time(seconds: float) -> str:
    """A time as it is written in file names: 20260101T000000Z."""
    return format_time(seconds).replace("-", "").replace(":", "")


def parse_span(text: str) -> int:
    """Reads a duration such as "90m" or "1h30m" as seconds. Raises UsageError if it is invalid."""
    # Letter case is kept, since "1M" could as well mean a month as a minute.
    parts = _SPAN_PART.findall(text)
    seconds = sum(int(number) * _UNITS[unit] for number, unit in parts)
    if not parts or _SPAN_PART.sub("", text).strip() or seconds > _LONGEST_SPAN:
        raise UsageError(
            f'{text!r} is not a span; write a whole number and s, m, h, d or w, such as "90m" '
            'or "30d", of at most 100 years'
        )
    return seconds


def format_span(seconds: int) -> str:
    """A duration in the largest unit, up to days, that expresses it exactly."""
    unit = next(unit for unit in "dhms" if seconds % _UNITS[unit] == 0)
    return f"{seconds // _UNITS[unit]}{unit}"
