"""The device total: the most local epsilon that one device can spend in any 365 days."""

import math

from hushtally.base.times import DAY
from hushtally.config.model import Config, Metric
from hushtally.errors import ConfigError
from hushtally.mechanisms.interface import Mechanism

YEAR = 365 * DAY
# Allows for the rounding of floats. Client libraries allow more, and so take whatever passes here.
_ROUNDING = 1e-12
_MOST_NAMED = 3


def windows_touched(length: int, span: int = YEAR) -> int:
    """A span may begin inside a window, so it touches one more than it takes to cover it."""
    return -(-span // length) + 1


def counted_reports(windows: int, one_in: int, lasting_values: int | None, cap: int) -> int:
    """How many of a device's reports in so many windows in a row have noise of their own."""
    reports = windows_touched(one_in, windows - 1) * cap  # a block is a window of windows
    return reports if lasting_values is None else min(reports, lasting_values)


def lasting_values(mechanism: Mechanism) -> int | None:
    """The most reports that ever have noise of their own, or None if there is no bound."""
    return mechanism.possible_values if mechanism.lasting else None


def reports_in_a_year(metric: Metric) -> int:
    """How often one device can spend the epsilon of the metric's current generation."""
    mechanism, windows = metric.mechanism, windows_touched(metric.windows.length)
    return counted_reports(
        windows, mechanism.one_in, lasting_values(mechanism), metric.max_reports_per_client
    )


def epsilon_in_a_year(metric: Metric) -> float:
    """The metric's part of the device total."""
    return reports_in_a_year(metric) * metric.mechanism.epsilon


def device_total(config: Config) -> float:
    """For a device with today's manifest. An upgrade can add to it."""
    return math.fsum(map(epsilon_in_a_year, config.metrics.values()))


def largest_total(config: Config) -> float:
    """For a device that sends the costliest generation of each metric, as an older app may."""
    metrics = config.metrics.values()
    return math.fsum(max(map(epsilon_in_a_year, each.generations.values())) for each in metrics)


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
