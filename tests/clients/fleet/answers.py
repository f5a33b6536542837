"""What the fleet's devices record, and how far a released estimate may be from the truth."""

import math
from typing import NamedTuple

MOST_ESTIMATES = 200  # the releases hold about 100
CHANCE_OF_FAILING = 1e-7  # for all the estimates together


class Question(NamedTuple):
    # The width of the range of what one device adds to an estimate, rounded up. It is 0 where a
    # report shows its value but for a chance of 1e-12.
    spread: float
    # The two values that devices record, and the rows that they count in.
    values: tuple
    rows: tuple
    default_rows: tuple  # those of a device that records nothing


def listed(spread, first, second, default):
    return Question(spread, (first, second), ([first], [second]), (default,))


def sets(spread, first, second):
    return Question(spread, (first, second), (first, second), ())


QUESTIONS = {
    "crashed": listed(0, "yes", "no", "no"),
    "shell": listed(0, "bash", "zsh", "unknown"),
    "crash_by_version": Question(
        0,
        ({"version": "1.4", "crashed": "yes"}, {"version": "1.5"}),
        (),  # see `true_rows`
        ("other|no",),
    ),
    "theme": listed(2.01, "light", "dark", "unknown"),
    "startup_ms": Question(2.01, (42, 1e6), (["[10, 100)"], ["[1000, 10000]"]), ("none",)),
    "features": sets(2.01, ["lint"], ["sync"]),
    "plugins": sets(3.1, ["git", "vim"], ["docker"]),
    "home_page": listed(1.4, "news.example", "mail.example", "unknown"),
    "command": listed(2.7, "ls", "é", "?"),
    "emoji": listed(1.1, "🙂", "🎉", "none"),
    "language": listed(2.1, "English", "Français", "unknown"),
    # A mean has no rows of values. The test compares the sum of the minutes.
    "minutes": Question(60.1, (50, 10), (["sum"] * 50, ["sum"] * 10), ()),
    "open_files": Question(0, (1, 3.5), (["1"], ["3"]), ("0",)),
    "search_engine": listed(1.1, "find.example", "seek.example", "unknown"),
    "system": listed(1.1, "linux", "macos", "unknown"),
}


def choice_of(device, window):
    """Which of the two values a device records, or None. The common one changes each window."""
    return {0: None, 1: 1 - window % 2}.get(device % 11, window % 2)


def true_rows(metric, device, window):
    """The rows that the device's report counts in."""
    question, choice = QUESTIONS[metric], choice_of(device, window)
    if choice is None:
        return question.default_rows
    if metric == "crash_by_version":  # its version is fixed: the one with which the period began
        version = question.values[choice_of(device, max(window - 1, 0))]["version"]
        return [f"{version}|{question.values[choice].get('crashed', 'no')}"]
    return question.rows[choice]


def tolerance(question, devices):
    """Hoeffding's bound, since an estimate is a sum over devices that draw their noise apart."""
    logarithm = math.log(2 * MOST_ESTIMATES / CHANCE_OF_FAILING)
    return question.spread * math.sqrt(devices * logarithm / 2) + 0.01
