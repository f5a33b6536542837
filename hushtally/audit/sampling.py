"""Tests that a device answers in one window of every `one_in`, and that chance picks which."""

import secrets
from collections.abc import Callable, Sequence

import numpy as np

from hushtally.audit.bounds import rate_intervals
from hushtally.audit.findings import LEAK, WRONG_ESTIMATES, Finding, finding_of_faults
from hushtally.config.model import Metric

# From a secret and some times: whether the device answers in the window of each. None is unknown.
Chosen = Callable[[bytes, list[int]], list[bool] | None]

STATISTICAL_CHECKS = 1
_CHECK = "one_in"
_BLOCKS = 2
_FULL_UP_TO = 16  # a larger `one_in` gets fewer devices
_MOST_POINTS = 16
_DEVICES_PER_SECOND_ASKING = 20


def audit_sampling(
    metric: Metric, processes: Sequence[Chosen], devices: int, risk: float
) -> Finding:
    """A correct client fails with a probability of at most `risk`."""
    one_in, windows = metric.mechanism.one_in, metric.windows
    devices = max(min(devices, devices * _FULL_UP_TO // one_in), 1)
    keys = [secrets.token_bytes(32) for _ in range(devices)]
    times = [windows.start + each * windows.length for each in range(_BLOCKS * one_in)]
    again = [processes[-1](key, times) for key in keys[::_DEVICES_PER_SECOND_ASKING]]
    answers = [] if None in again else [processes[0](key, times) for key in keys]
    if not answers or None in answers:
        detail = "not tested, because the driver does not answer the request `chosen`"
        return Finding(subject=metric.name, check=_CHECK, verdict="note", detail=detail)
    chosen = np.reshape(np.array(answers), (devices, _BLOCKS, one_in))
    counts, places = chosen.sum(axis=2), chosen.argmax(axis=2)
    points = np.unique(np.linspace(1, one_in - 1, _MOST_POINTS).astype(np.int64))
    hits = np.append((places[:, :1] < points).sum(axis=0), (places[:, 0] == places[:, 1]).sum())
    due = np.append(points, 1) / one_in
    low, high = rate_intervals(hits, devices, risk / len(hits))
    is_off = (due < low) | (due > high)
    faults = {
        f"{LEAK}: a device answers in {counts.max()} windows of {one_in}": counts.max() > 1,
        f"{LEAK}: a device chooses anew each time, so it can answer more than once in a block": (
            again != answers[::_DEVICES_PER_SECOND_ASKING]
        ),
        f"{WRONG_ESTIMATES}: a device answers in no window of a block": counts.min() < 1,
        f"{WRONG_ESTIMATES}: devices favour some windows of a block": is_off[:-1].any(),
        f"{LEAK}: a device's window in one block tells its window in the next": is_off[-1],
    }
    fine = f"each of {devices:,} devices answers in one window of every {one_in:,}, at random"
    return finding_of_faults(metric.name, _CHECK, [e for e in faults if faults[e]][:1], fine)
