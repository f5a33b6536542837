"""Settings that are valid, but are unlikely to be what was meant. Each doubt names its key."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hushtally.base.paths import is_url
from hushtally.base.times import DAY, format_span, format_time
from hushtally.base.value_lists import doubts_about
from hushtally.config.model import Config, Metric

_YEAR = 366 * DAY
_MONTHS = re.compile(r"\s*([0-9]{1,2}) ?m\s*([0-9]+ ?[dw]\s*)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T +][0-9:.+Z-]*)?|[0-9]{10,13}|now", re.IGNORECASE)
_NO_PATH = re.compile(r"true|false|yes|no|on|off|none|null|never|[0-9]+[smhdw]", re.IGNORECASE)
_SCHEME = re.compile(r"(gs|s3a?|hdfs|azfs|https?|kafka|postgres(?:ql)?|sqlite|file)(:/?|//)(?!/)")
_LIST_FILE = re.compile(r".+\.(txt|csv|tsv|lst|list)", re.IGNORECASE)


def path_doubt(key: str, text: str, path: str) -> str | None:
    """What is odd about a path, which is written as `text`. A URL is never quoted."""
    local = "so it names a local path beside the configuration"
    if text.startswith("file://"):
        return f"is a file:// URL; write the plain path, {text.removeprefix('file://')!r}"
    if is_url(text):
        return None
    if scheme := _SCHEME.match(text):
        if scheme[1] in ("sqlite", "file"):
            return f"starts with {scheme[0]}, which becomes part of the name; write a plain path"
        url = "postgresql" if scheme[1].startswith("postgres") else scheme[1]
        return f"starts with {scheme[0]}, {local}; a URL starts with {url}://"
    if re.search(r"\b(host|dbname)=", text):
        return f"is not a URL, {local}; write postgresql://USER@HOST:PORT/DATABASE"
    if variable := re.search(r"\$\{?[A-Za-z_]\w*\}?|%[A-Za-z_]+%", text):
        return (
            f"holds {variable[0]}, but variables are not expanded; write the full path, or ~/ "
            "for the home folder"
        )
    if os.sep == "/" and re.search(r"\\|^[A-Za-z]:/", text):
        return f"{text!r} is a Windows path, {local}; write a path of this machine, with /"
    if not text.isprintable() or text != text.strip():
        return f"{text!r} has a hidden character or an outer space; remove it, and write / for \\"
    if text.startswith("~") and Path(text).parts[0] in Path(path).parts:
        return (
            f"is {path}, in a folder named {Path(text).parts[0]!r} and not in the home folder; "
            "write that full path, or move what it holds to the home folder and remove it"
        )
    if key == "complete_through" and _DATE.fullmatch(text):
        return f'{text!r} is read as a file\'s name; name a file that holds the time, as "COMPLETE"'
    if key == "complete_through" and os.path.isdir(path):  # noqa: PTH112 (never raises)
        return f"is a folder; name the file that holds the time, such as {Path(text, 'COMPLETE')}"
    if _NO_PATH.fullmatch(text):
        return f"{text!r} is read as the name of a file or folder; write a path, or remove the key"
    return None


def inline_list_doubts(values: Sequence[str], folder: Path) -> Iterator[str]:
    """What is odd about a list that is written in the configuration."""
    named = [each for each in values if _LIST_FILE.fullmatch(each)]
    for each in named:
        if len(values) == 1 or os.path.isfile(folder / each):  # noqa: PTH113 (never raises)
            yield f'{each!r} is read as a value; to read that file, write "{each}" without [ ]'
            break
    if values:
        doubts = doubts_about(dict(enumerate(values, 1)), "entry")
        yield from (each for each in doubts if "looks like a heading" not in each)


def as_inline_list(text: str) -> str:
    """How to write the values that were put where a file's name belongs."""
    values = [each.strip("'\" []") for each in re.split(r"[,;|\n]", text)]
    return json.dumps([each for each in values if each], ensure_ascii=False)


def span_doubts(config: Config, document: Mapping[str, Any]) -> Iterator[str]:
    """The spans that make no sense beside a metric's window."""
    for name, metric in config.metrics.items():
        own = document["metrics"][name]
        written = {key: (key, text) for key, text in document.items()}
        written |= {key: (f"metrics.{name}.{key}", text) for key, text in own.items()}
        per = document["budgets"][metric.budget].get("per")
        written["per"] = (f"budgets.{metric.budget}.per", per)
        texts = {key: str(text) for key, (_, text) in written.items()}
        for key, doubt in _beside_the_window(config, metric, texts):
            yield f"{written[key][0]}: {doubt}{_if_months(texts[key])}"


def _if_months(text: str) -> str:
    months = _MONTHS.fullmatch(text)
    if not months or not int(months[1]):
        return ""
    return f'. The unit m is minutes; for months, count in days, as in "{30 * int(months[1])}d"'


def _beside_the_window(
    config: Config, metric: Metric, written: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    length, lateness = metric.windows.length, metric.windows.lateness
    per, retention, skew = (
        config.budgets[metric.budget].per,
        config.retention,
        config.max_clock_skew,
    )
    window = f"the window of {format_span(length)}"

    def minutes(key: str) -> int:
        months = _MONTHS.fullmatch(written.get(key, ""))
        return int(months[1]) if months else 0

    def doubt(key: str, cause: str) -> tuple[str, str]:
        return key, f'"{written[key]}" {cause}'

    for key in ("window", "lateness", "per", "retention", "max_clock_skew"):
        if minutes(key) and written[key].rstrip()[-1] in "dw":
            yield doubt(key, "adds minutes to days")
    # Other short spans show that the minutes are meant.
    is_fast = 0 < lateness <= 3600 or (per is not None and length < per <= DAY)
    if minutes("window") in (1, 3, 6, 12) and length < DAY and not is_fast:
        yield doubt(
            "window",
            f'charges the budget {DAY // length:,} times a day; write "{length}s" if that is meant',
        )
    elif length > _YEAR:
        yield doubt("window", "gives no result for more than a year; check its unit")
    if per is not None and per < length:
        yield doubt(
            "per",
            f"is shorter than {window}, so the budget renews for every window and never limits "
            'their total; write a longer span, or "lifetime"',
        )
    if lateness >= max(30 * length, 8 * DAY) or lateness >= max(1000 * length, DAY):
        yield doubt(
            "lateness",
            f"holds each result back for {lateness // length:,} times {window}; check both units",
        )
    elif 0 < minutes("lateness") <= 3 and lateness < DAY and length >= 7 * DAY:
        yield doubt("lateness", f"leaves almost no time for late reports after {window}")
    if retention is not None and retention < length + lateness:
        yield doubt(
            "retention",
            f"is shorter than {window} and its lateness, so reports are deleted as soon as they "
            "are released and cannot be revised; lengthen it, or remove the key to keep them",
        )
    if skew == 0:
        yield doubt(
            "max_clock_skew", 'rejects reports from any device whose clock is ahead; try "1h"'
        )
    elif skew > max(length, 3600):
        yield doubt(
            "max_clock_skew",
            f"is longer than {window}, so a device with a wrong clock is counted in windows that "
            'have not begun; try "1h"',
        )
    if metric.windows.start > time.time() + _YEAR:
        start = format_time(metric.windows.start)
        yield "start", f"is {start}, so nothing is counted for more than a year; check the year"
