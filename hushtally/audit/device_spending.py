"""Works out the device total apart from the code that states and enforces it."""

import math
from fractions import Fraction

from hushtally.audit.findings import Finding, finding_of_faults
from hushtally.config.device_total import device_total
from hushtally.config.model import Config, Metric
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.domains import Choice, ItemSet, Table
from hushtally.mechanisms.rappor import Rappor

_YEAR = 365 * 24 * 3600
_ROUNDING = 1e-9


def spent_in_a_year(metric: Metric, reports_per_window: int) -> float:
    """The worst year begins in the last moment of a block, with the device's answer in it."""
    mechanism = metric.mechanism
    block = metric.windows.length * mechanism.one_in
    begins = block - Fraction(1, 2)
    blocks = (begins + _YEAR) // block - begins // block + 1
    return min(blocks * reports_per_window, _distinct_reports(mechanism)) * mechanism.epsilon


def _distinct_reports(mechanism: Mechanism) -> float:
    """How many reports with noise of their own a device can ever send."""
    if not mechanism.lasting or isinstance(mechanism, Rappor):
        return math.inf
    if isinstance(mechanism, Histogram):
        return len(mechanism.bucket_edges) - 1 + mechanism.has_none
    if isinstance(mechanism, DBitFlip):
        return mechanism.buckets
    match mechanism.domain:
        case Choice(values):
            return len(values)
        case Table(fields):
            return math.prod(len(each.values) for each in fields.values())
        case ItemSet(Choice(values)):
            return 1 << len(values)
    return math.inf


def audit_device_total(config: Config) -> Finding:
    """Fails if a device can spend more than the stated total, or more than `device_epsilon`."""
    total = sum(spent_in_a_year(e, e.max_reports_per_client) for e in config.metrics.values())
    spent = f"one device can spend a local epsilon of {total:,.10g} in 365 days"
    bound = config.device_epsilon
    faults = [
        f"{spent}, and {name} is {limit:,.10g}"
        for name, limit in (("the stated total", device_total(config)), ("device_epsilon", bound))
        if limit is not None and total > limit * (1 + _ROUNDING)
    ]
    within = "no device_epsilon is set" if bound is None else f"device_epsilon is {bound:,.10g}"
    return finding_of_faults("devices", "device total", faults, f"{spent}; {within}")
