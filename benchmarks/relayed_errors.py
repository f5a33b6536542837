"""Measures the errors of a real workload's relayed metrics against the truth.

python -m benchmarks.relayed_errors [WINDOWS]
"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from hushtally.config.cover import configured_sigma, relayed_figures
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.config.load import load_config
from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.padded_set import PaddedSet
from hushtally.planning.conversion import load_draft, relayed_text
from hushtally.privacy.noise import ReleaseNoise
from hushtally.results.decode import decode_sums
from hushtally.results.model import Result
from hushtally.results.sums import exact_sums
from hushtally.simulation import Simulation
from hushtally.text.render import table

WORKLOAD = Path(__file__).parents[2] / "shared/workload/tool.toml"
_HEADER = (
    *("metric", "devices", "margin", "widest margin", "error ÷ central", "largest ÷ central"),
    *("counts held", "shares held"),
)
_LEGEND = """\
margin: 1.96 times the root mean square error of the shares, in points.
widest margin: half the mean width of the widest share's interval, in points.
error ÷ central: the root mean square error of the unbiased counts, over the release noise's sigma.
largest ÷ central: the same for the largest standard error that a count states.
held: how often the 95% interval holds the truth."""


def relayed_workload() -> RecordedConfig:
    path = str(WORKLOAD)
    document: Any = tomlkit.parse(relayed_text(WORKLOAD.read_text(), load_config(path)))
    document["metrics"]["errors"]["max_items"] = 3
    return RecordedConfig.assumed(load_draft(path, tomlkit.dumps(document)))


def population_of(metric: RecordedMetric) -> tuple[dict[str, int], dict[str, str]]:
    """Values by Zipf's law, or sets of them of every size. Also the row that each counts in."""
    mechanism, generator = metric.mechanism, np.random.default_rng(0)
    rows = values = list(estimator_for(mechanism).listed)
    weights = 1 / np.arange(1, len(rows) + 1)
    if isinstance(mechanism, Histogram):
        values = [*map(repr, mechanism.bucket_edges[:-1]), *["none"] * mechanism.has_none]
    population = dict(zip(values, (1e6 * weights).astype(int).tolist(), strict=True))
    if isinstance(mechanism, PaddedSet):
        sizes, shares = (
            generator.integers(mechanism.max_items + 1, size=300),
            weights / sum(weights),
        )
        sets = (generator.choice(values, each, replace=False, p=shares) for each in sizes)
        population = Counter("|".join(sorted(each)) for each in sets)
    counted = [mechanism.domain.counted(mechanism.domain.read(each) or "") for each in values]
    return population, {row: next(iter(own)) for row, own in zip(rows, counted, strict=True)}


def measure(metric: RecordedMetric, devices: int, windows: int) -> Sequence[float]:
    """The figures of `_LEGEND`, for all segments together."""
    population, name_of = population_of(metric)
    noise, generator = ReleaseNoise.for_metric(metric), np.random.default_rng(devices)
    header = Result(metric=metric.name, mechanism="", window_start="", window_end="", revision=0)
    simulation, measured = Simulation(metric, population, devices + 1), []
    for _ in range(windows):
        simulation.truth.clear()
        tally = simulation.tally(devices, metric.windows.start)
        cells = tally.cells + generator.normal(0, noise.scale, metric.shape).round().astype(int)
        cover = {key: tuple(e + noise.variance for e in own) for key, own in tally.cover.items()}
        result = decode_sums(header, exact_sums(metric, replace(tally, cells=cells, cover=cover)))
        measured.append(
            [
                (
                    *(simulation.truth[name_of[row.value]], row.raw_count, row.std_error),
                    *(row.low, row.high, row.share, row.share_low, row.share_high),
                )
                for row in result.estimates
                if not row.segment
            ]
        )
    truth, raw, error, low, high, share, share_low, share_high = np.array(measured).T
    central = configured_sigma(metric) * np.sqrt(metric.shape[0])
    return (
        196 * np.sqrt(np.mean((share - truth / devices) ** 2)),
        50 * (share_high - share_low).mean(axis=1).max(),
        np.sqrt(np.mean((raw - truth) ** 2)) / central,
        error.mean(axis=1).max() / central,
        np.mean((low <= truth) & (truth <= high)),
        np.mean((share_low <= truth / devices) & (truth / devices <= share_high)),
    )


def main(windows: int = 400) -> None:
    if not WORKLOAD.exists():
        print("skipped: ../shared/workload/tool.toml is absent")
        return
    metrics, rows = relayed_workload().metrics, []
    for devices in (20_000, 2000):
        for name, metric in metrics.items():
            figures = measure(metric, devices, windows)
            cells = *(f"{e:.2f}" for e in figures[:4]), *(f"{e:.1%}" for e in figures[4:])
            rows.append((name, f"{devices:,}", *cells))
    print(table(_HEADER, rows, left=1), _LEGEND, sep="\n\n")
    operator = relayed_figures(metrics.values())
    assert operator
    print(f"The operator learns at most epsilon {operator.epsilon:.3g} in a year.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
