"""A sample notice for an app's users, in Markdown."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hushtally.base.times import DAY, format_time
from hushtally.config.model import Config
from hushtally.config.protection import EPSILON_MEANING, protections
from hushtally.manifest.document import manifest_of

Entry = Mapping[str, Any]  # one metric of a manifest

_MOST_SHOWN = 50
_MARKUP = r"[\\`*_\[\]<>&~|#]|^[-+=]|(?<=\d)[.)](?= |$)"
_UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
_INTRODUCTION = """\
# Usage statistics

If you agree, this app sends us reports that answer the questions below. Until you agree, it
stores and sends nothing for this purpose, and you can withdraw at any time.

{protections}

Your device adds random noise to each answer before sending it. A report may or may not match your
true answer, but we can still estimate totals over many people. Your true answers wait on your
device until they are reported.

{seen}"""
_SEEN_DIRECTLY = """\
Reports hold no name or account. As with any connection, our server sees your network address and
the time. It also sees which question each report answers, which can show the app's version, and
which reports arrive together. These can let us link your reports to each other and to you.
"""
_SEEN_BY_THE_RELAY = """\
Reports hold no name or account. Your device encrypts them, and sends them only to the relay, at
{url}.
The relay can link your reports to each other and to you, but cannot read them. We can read them,
but cannot tell whose they are, or which ones the relay made up.

The figures for each question below are those of your device's own noise. They are what is left if
we and the relay work together.
"""
_TITLES = {
    "Device total": "Privacy from us",
    "The operator": "Privacy from us, the operator",
    "The relay": "Privacy from the relay",
    "Both together": "Privacy from both together",
}


def notice_of(config: Config) -> str:
    """Says for each metric what is asked, what is sent without noise, and what the noise hides."""
    manifest = manifest_of(config)
    relay = manifest.get("relay")
    seen = _SEEN_BY_THE_RELAY.format(url=_literal(relay["url"])) if relay else _SEEN_DIRECTLY
    in_the_clear = "Seen by the relay" if relay else "Sent without noise"
    sections = [_INTRODUCTION.format(protections=_protections(config), seen=seen)]
    for name, metric in manifest["metrics"].items():
        points = {
            "What is asked": _question(metric),
            "How often": _frequency(metric),
            in_the_clear: " ".join(_in_the_clear(metric)),
            "One report": f"Its epsilon is {_meaning(metric['epsilon'])}",
            "Many reports": " ".join(_over_time(metric)),
        }
        lines = (f"- **{title}.** {text}\n" for title, text in points.items() if text)
        description = _plain(metric["description"])
        about = description and f"{description}\n\n"
        sections.append(f"## {_literal(name)}\n\n{about}{''.join(lines)}")
    return "\n".join(sections)


def _protections(config: Config) -> str:
    shipped = {name: replace(each, earlier=()) for name, each in config.metrics.items()}
    points = (
        f"- **{_TITLES[title]}.** {text}"
        if title in _TITLES
        else f"- **Privacy from everyone else.** {text} You have to trust us to add that noise."
        for title, text in protections(replace(config, metrics=shipped)).items()
    )
    wrapped = (textwrap.fill(each, 100, subsequent_indent="  ") for each in points)
    return "\n".join((*wrapped, "", EPSILON_MEANING))


def _question(metric: Entry) -> str:
    match metric["kind"]:
        case "choice":
            return f"One of {_listed(metric['values'], 'or')}."
        case "number":
            lowest, highest = metric["range"]
            or_none = ", or that there was none" * (metric["default"] == "none")
            return f"A number from {_number(lowest)} to {_number(highest)}{or_none}."
        case "table":
            fields = (
                f"{_literal(each['name'])} ({_listed(each['values'], 'or')})"
                for each in metric["fields"]
            )
            return f"These together: {'; '.join(fields)}."
        case "set" if metric["values"]:
            return f"Which of these apply: {_listed(metric['values'], 'and')}."
        case "set":
            return "A few pieces of text, which are not limited to a list."
    if metric["mechanism"] == "heavy_hitters":
        return "A piece of text. We can discover and read a text that many people report."
    return "A piece of text, which is not limited to a list."


def _frequency(metric: Entry) -> str:
    unit = next(unit for unit, seconds in _UNITS.items() if metric["window"] % seconds == 0)
    count = metric["window"] // _UNITS[unit]
    period = f"each {unit}" if count == 1 else f"each period of {count:,} {unit}s"
    text = f"At most one report for {period}"
    if metric["end"] is not None:
        # The last window may start just before `end`, and takes reports until it is over.
        last = metric["end"] + (metric["start"] - metric["end"]) % metric["window"]
        text += f", until {format_time(last).replace('T', ' ').replace('Z', ' UTC')}"
    if metric["one_in"] > 1:
        text += (
            f". Your device answers only sometimes: in one of every {metric['one_in']:,} such "
            "periods, which it picks at random"
        )
    if metric["optional"]:
        return f"{text}."
    return f"{text}. It is sent even if there is nothing to report."


def _in_the_clear(metric: Entry) -> Iterator[str]:
    if metric["segments"]:
        yield f"Which group your device is in: {_listed(metric['segments'], 'or')}."
        if metric["other_segment"] is None:
            yield "A device in none of them sends no report."
    if metric["optional"]:
        yield "Whether you had an answer at all, because no report is sent without one."


def _meaning(epsilon: float) -> str:
    """Every figure is rounded up, so that the notice never overstates the protection."""
    odds = math.exp(min(epsilon, 100))
    shown = _number(_rounded_up(epsilon, 2))
    if odds > 999:
        return f"{shown}. That is so large that you should assume that it can reveal your answer."
    sure = _number(_rounded_up(100 * odds / (odds + 1), 0 if odds < 99 else 1))
    return (
        f"{shown}. Someone who thought two answers equally likely can become at most {sure}% sure "
        "which of them is yours."
    )


def _over_time(metric: Entry) -> Iterator[str]:
    if (lifetime := metric["lifetime_epsilon"]) is None:
        yield (
            "Each has new noise, so someone who links many of your reports can work out an "
            "answer that stays the same."
        )
    else:
        if metric["lasting"]:
            yield "This is a lasting setting, which your device keeps until it changes."
        yield (
            "Your device remembers noise and uses it again. While your answer stays the same, the "
            f"epsilon of all its reports together is at most {_meaning(lifetime)} Each different "
            "answer reveals more, and reports can show when your answer changed."
        )
    if metric["identifies_device"]:
        yield "Your reports share a lasting pattern, which can show that they came from one device."


def _rounded_up(number: float, places: int) -> float:
    scale: int = 10**places
    return math.ceil(round(number * scale, 9)) / scale  # 0.07 * 100 is a little above 7


def _number(number: float) -> str:
    return f"{number:,.6f}".rstrip("0").rstrip(".")


def _listed(texts: Sequence[str], conjunction: str) -> str:
    shown = [_literal(each) for each in texts[:_MOST_SHOWN]]
    if len(texts) > _MOST_SHOWN:
        shown.append(f"{len(texts) - _MOST_SHOWN:,} more")
    *most, last = shown
    return f"{', '.join(most)} {conjunction} {last}" if most else last


def _spelled_out(text: str) -> str:
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _plain(text: str) -> str:
    """One paragraph, in which Markdown and HTML mean nothing."""
    return re.sub(_MARKUP, r"\\\g<0>", _spelled_out(" ".join(text.split())))


def _literal(text: str) -> str:
    """A code span, in which Markdown and HTML mean nothing. Hidden characters are spelled out."""
    if not text:
        return "the empty text"
    text = _spelled_out(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    # Markdown drops one space from each end, unless there is nothing but spaces.
    pad = " " if text.strip() and {text[0], text[-1]} & {"`", " "} else ""
    return f"{fence}{pad}{text}{pad}{fence}"
