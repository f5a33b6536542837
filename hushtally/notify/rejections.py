"""Decides, with noise, whether many of a released window's reports were rejected.

An exact threshold would give away a count. So the count gets noise, the threshold comes from the
published result, and the answer is drawn once. docs/privacy.md says what it reveals.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hushtally.base.times import DAY, format_time
from hushtally.config.model import Metric
from hushtally.database.notifications import Finding, is_recorded
from hushtally.notify.findings import Entries
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.noise import ReleaseNoise
from hushtally.queries.stored import stored_results
from hushtally.rejections.warning import LARGE_SHARE, set_aside_in

_WINDOWS_CHECKED = 7  # the latest ones, when a run catches up
_LEAST_SCALE = 4  # in one device's reports
_GAUSSIAN_SCALES, _LAPLACE_SCALES = 5, 14  # noise alone gets there less than once in a million


def rejection_checks(ledger: Ledger, recent: Entries) -> Iterator[tuple[Finding, list[Finding]]]:
    """For each window that awaits its check, the note that it is done, and what it found."""
    # Reports of unknown metrics have no windows of their own, and must be looked at only once.
    metrics = ledger.config.metrics
    host = min(metrics, key=lambda name: (metrics[name].windows.length, name))
    for name, entries in recent.items():
        metric = metrics[name]
        windows = [each.window for each in entries if not (each.withheld or each.revision)]
        for window in windows[-_WINDOWS_CHECKED:]:
            done = Finding(f"checked {name} {window}")
            with ledger.transaction() as connection:
                if is_recorded(connection, done.name):
                    continue
            [result] = stored_results(ledger, name, window, window + metric.windows.length)
            counts = set_aside_in(ledger.config, [(name, window)], by_runs_too=True)
            found = []
            for subject in [name, ""] if name == host else [name]:
                rejected = sum(amount for key, amount in counts.items() if key[0] == subject)
                if are_many(metric, rejected, result.noisy_total):
                    found.append(_finding(subject, window))
            yield done, found


def are_many(metric: Metric, rejected: int, published_total: int) -> bool:
    noise = noise_for(metric)
    least = noise.scale * (_GAUSSIAN_SCALES if noise.is_gaussian else _LAPLACE_SCALES)
    threshold = max(least, published_total * LARGE_SHARE / (1 - LARGE_SHARE))
    return bool(noise.add_to(np.array([rejected]))[0] >= threshold)


def noise_for(metric: Metric) -> ReleaseNoise:
    """It protects a device in a count at least as well as the metric's release does."""
    most = metric.max_reports_per_client * max(each.envelopes for each in metric.mechanisms)
    if metric.rho is None:
        noise = ReleaseNoise.laplace(most, metric.release_epsilon)
    else:
        noise = ReleaseNoise.gaussian(most**2, metric.rho)
    return replace(noise, scale=max(noise.scale, float(_LEAST_SCALE * most)))


def _finding(name: str, window: int) -> Finding:
    reports = f"reports of {name}" if name else "reports of metrics that are not configured"
    share = f", probably over {LARGE_SHARE:.0%} of them" if name else ""
    return Finding(
        f"rejected {name} {window // DAY}",  # short windows share one message a day
        f"Many {reports} were rejected in the window from {format_time(window)}{share}. "
        "`hushtally inspect` shows why, for the files in the `rejected` folder.",
    )
