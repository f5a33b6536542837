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
_DATE = r"[0-9]{4}-?(?:[0-9]{2}-?[0-9]{2}|W[0-9]{2}(?:-?[0-9])?)"
_DATE_WITH_OFFSET = re.compile(rf"^({_DATE}) ?(Z|[-+][0-9]{{2}}(?::?[0-9]{{2}})?)$")
# Only seconds may have a fraction: Python reads 06.30 as 0.3 seconds past six.
_CLOCK = r"[0-9]{2}(:?[0-9]{2}(:?[0-9]{2}([.,][0-9]+)?)?)?"
_CLEAR_TIME = re.compile(rf"{_DATE}([T _/]{_CLOCK} ?(Z|[-+]{_CLOCK})?)?")


def parse_time(moment: str | date) -> int:
    """Reads RFC 3339, a date or `now`. Without an offset the time is UTC."""
    text = str(moment).strip().upper()
    if text == "NOW":
        return int(time.time())
    text, seconds = _read_time(text)
    if seconds is None:
        raise UsageError(f"{str(moment)!r} is not a time; {_cure_for_time(text)}")
    return seconds


@lru_cache(maxsize=1 << 12)  # metrics share windows
def _read_time(text: str) -> tuple[str, int | None]:
    """The text in its usual spelling, and its time if it has one."""
    text = re.sub(r" ?(UTC|GMT)$", "Z", text)
    # Python would read a date's offset as the time of day.
    text = _DATE_WITH_OFFSET.sub(r"\1T00:00\2", text)
    return text, parse_loose_time(text) if _CLEAR_TIME.fullmatch(text) else None


def parse_loose_time(text: str) -> int | None:
    """Python's own reading, which takes any character after the date as the start of the time."""
    try:
        parsed = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        return None
    return (parsed.replace(tzinfo=parsed.tzinfo or UTC) - EPOCH) // timedelta(seconds=1)


def _cure_for_time(text: str) -> str:
    if re.fullmatch(r"(19|20)[0-9]{10}([0-9]{2})?", text):
        return f"put a T between the date and the time, as in {text[:8]}T{text[8:]}"
    if unix := re.fullmatch(r"@?([0-9]{9,10})(([0-9]{3}){0,3})(\.[0-9]+)?", text):
        unit = ("seconds", "milliseconds", "microseconds", "nanoseconds")[len(unix[2]) // 3]
        return f"if it is in Unix {unit}, write {format_time(int(unix[1]))}"
    if re.fullmatch(r"[0-9]{1,2}:[0-9:.]+Z?", text):
        return "it has no date, so write one before it, as in 2026-01-31T06:00:00Z"
    return "write 2026-01-31, 2026-01-31T06:00:00Z or now"


@lru_cache(maxsize=1 << 12)  # metrics share windows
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
            f'or "30d", of at most 100 years{_likely_span(text)}'
        )
    if re.search("m.*[dw]", text):
        raise UsageError(
            f'{text!r} adds minutes to days; count months in days, as in "45d", or write '
            f'"{seconds}s" if minutes are meant'
        )
    return seconds


def _likely_span(text: str) -> str:
    spelled = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([A-Za-z]*)", text.strip())
    if not spelled:
        return ""
    number, unit = spelled[1], spelled[2].lower()
    if not unit:
        return f'. It has no unit: "{number}d" is days, "{number}h" hours and "{number}s" seconds'
    if unit.startswith("mo") or spelled[2] == "M":
        return f'. Months differ in length, and m is minutes; try "{round(30 * float(number))}d"'
    seconds = round(float(number) * (_UNITS | {"y": 365 * DAY}).get(unit[0], 0))
    if unit.startswith(("ms", "mil", "mic")) or not 0 < seconds <= _LONGEST_SPAN:
        return ""
    return f'. Did you mean "{format_span(seconds)}"?'


def format_span(seconds: int) -> str:
    """A duration in the largest unit, up to days, that expresses it exactly."""
    unit = next(unit for unit in "dhms" if seconds % _UNITS[unit] == 0)
    return f"{seconds // _UNITS[unit]}{unit}"
