"""The device total: the most local epsilon that one device can spend in any 365 days."""

import math

from hushtally.base.times import DAY
from hushtally.config.model import Config, Metric
from hushtally.errors import ConfigError

YEAR = 365 * DAY
# Allows for the rounding of floats. Client libraries allow more, and so take whatever passes here.
_ROUNDING = 1e-12
_MOST_NAMED = 3


def counted_reports(window: int, one_in: int, lasting_values: int | None, at_once: int = 1) -> int:
    """How many of a year's reports have noise of their own, with `at_once` in each window.

    A year can begin and end inside a window, and likewise inside a block of `one_in` windows.
    """
    windows = -(-YEAR // window) + 1
    reports = (-(-(windows - 1) // one_in) + 1) * at_once
    return reports if lasting_values is None else min(reports, lasting_values)


def reports_in_a_year(metric: Metric) -> int:
    """How often one device can spend the epsilon of the metric's current generation."""
    mechanism = metric.mechanism
    values = mechanism.possible_values if mechanism.lasting else None
    return counted_reports(
        metric.windows.length, mechanism.one_in, values, metric.max_reports_per_client
    )


def epsilon_in_a_year(metric: Metric) -> float:
    """The metric's part of the device total."""
    return reports_in_a_year(metric) * metric.mechanism.epsilon


def device_total(config: Config) -> float:
    """For a device with today's manifest. An upgrade can add to it."""
    return math.fsum(map(epsilon_in_a_year, config.metrics.values()))


def shown_total(total: float) -> str:
    """Rounded up, so that it never overstates the protection."""
    return f"{math.ceil(round(total * 100, 6)) / 100:,.2f}".rstrip("0").rstrip(".")


def check_device_total(config: Config) -> None:
    """Raises ConfigError, with what to change, if the total is over `device_epsilon`."""
    total, bound = device_total(config), config.device_epsilon
    if bound is None or total <= bound * (1 + _ROUNDING):
        return
    costliest = sorted(config.metrics.values(), key=epsilon_in_a_year, reverse=True)[:_MOST_NAMED]
    costs = ", ".join(f"{each.name} ({shown_total(epsilon_in_a_year(each))})" for each in costliest)
    raise ConfigError(
        f"device_epsilon: is {bound:,.12g}, but one device can spend a local epsilon of "
        f"{shown_total(total)} in 365 days, most of all on {costs}. Write lasting = true for a "
        "setting, ask less often with `one_in` or a longer `window`, lower `local_epsilon`, or "
        "raise `device_epsilon`. `hushtally plan CONFIG --clients N --fit` chooses `one_in` for you"
    )
