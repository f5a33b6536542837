"""Measures how many detections are false, and how many held values are found, under collisions.

python -m benchmarks.false_discoveries [--draws N] [SETTING ...]
"""

import argparse
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg

from benchmarks.rappor_accuracy import draw_cells as draw_bloom_cells
from hushtally.base.arrays import Ints
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.estimators.estimate import TallyNoise
from hushtally.estimators.registry import estimator_for
from hushtally.estimators.tails import detect
from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts.tally_kinds import LIST, PLAIN, TallyKind
from hushtally.mechanisms.rappor import Rappor
from hushtally.text.render import table

CLIENTS, HELD, ABSENT, WINDOWS = 500_000, 10, 1500, 30
_SKETCH: dict[str, Any] = {"local_epsilon": 4, "rows": 64, "columns": 256}
_BLOOM: dict[str, Any] = {"hashes": 2, "f": 0, "p": 0.25, "q": 0.75}
SETTINGS: dict[str, Any] = {
    "hashing": LocalHashing(local_epsilon=4, cohorts=256),
    "rappor-128": Rappor(bits=128, cohorts=8, **_BLOOM),
    "rappor-32": Rappor(bits=32, cohorts=4, **_BLOOM),  # fewer equations than candidates
    "mean-cells": CountMeanSketch(chosen_tally=PLAIN, **_SKETCH),
    "mean-list": CountMeanSketch(chosen_tally=TallyKind(LIST), **_SKETCH),
    "hadamard-cells": HadamardSketch(chosen_tally=PLAIN, **_SKETCH),
    "hadamard-list": HadamardSketch(chosen_tally=TallyKind(LIST), **_SKETCH),
}
# The unlisted share, and how many values share it equally.
POPULATIONS = [(0.0, 1), *((share, many) for share in (0.1, 0.5, 0.9) for many in (1, 3, 300))]


@dataclass(frozen=True)
class Outcome:
    """Means over the draws: the share of detections that are false, and of held values found."""

    false: float
    found: float

    @classmethod
    def of(cls, detections: list[Any]) -> "Outcome":
        """From each draw's `detected` column, in which the held values come first."""
        marks = np.array(detections)
        false = marks[:, HELD:].sum(axis=1) / marks.sum(axis=1).clip(1)
        return cls(float(false.mean()), float(marks[:, :HELD].mean()))


def under_collisions(
    mechanism: Any, share: float, unlisted: int, draws: int, absent: int = 0
) -> Outcome:
    """Each draw has new names, and so new collisions. The held counts fall as 1/rank."""
    generator, detections = np.random.default_rng([round(100 * share), unlisted]), []
    # RAPPOR's fit takes seconds with the full list.
    absent = absent or (ABSENT // 10 if isinstance(mechanism, Rappor) else ABSENT)
    weights = 1 / np.arange(1, HELD + 1)
    counts = (CLIENTS * (1 - share) * weights / weights.sum()).astype(int).tolist()
    for _ in range(draws):
        prefix = generator.integers(1 << 60)
        names = tuple(f"{prefix}-{number}" for number in range(HELD + absent))
        truth = dict(zip(names, counts, strict=False))
        truth |= {f"{prefix}+{each}": int(CLIENTS * share / unlisted) for each in range(unlisted)}
        listed = replace(mechanism, candidates=names)
        cells = _draw(listed, truth, generator).astype(np.float64)
        estimate = estimator_for(listed).estimate(cells, TallyNoise())
        detections.append(detect(estimate, TallyNoise()))
    return Outcome.of(detections)


def rolled_up(clients: int, f: float, draws: int) -> Outcome:
    """Basic RAPPOR, when the same clients report with their remembered noise in every window."""
    generator, detections = np.random.default_rng(clients), []
    rappor = Rappor(values=tuple(map(str, range(HELD + ABSENT))), f=f, p=0.25, q=0.75)
    holders = np.repeat([clients // HELD, 0], [HELD, ABSENT])
    noise, reports = TallyNoise(repeats=WINDOWS), clients * WINDOWS
    for _ in range(draws):
        kept = generator.binomial(holders, 1 - f / 2) + generator.binomial(clients - holders, f / 2)
        ones = generator.binomial(kept * WINDOWS, rappor.q)
        ones += generator.binomial(reports - kept * WINDOWS, rappor.p)
        cells = np.array([[*(2 * ones - reports), reports]], np.float64)
        detections.append(detect(estimator_for(rappor).estimate(cells, noise), noise))
    return Outcome.of(detections)


def _draw(mechanism: Any, truth: Mapping[str, int], generator: np.random.Generator) -> Ints:
    """A tally of one report from each client, drawn by cell."""
    if isinstance(mechanism, Rappor):
        return draw_bloom_cells(mechanism, truth, generator)
    if isinstance(mechanism, LocalHashing):
        rows, columns = mechanism.cohorts, mechanism.response.buckets
        held, rates = _hashed(truth, rows, columns, generator), mechanism.response.bucket_response
        kept = generator.binomial(held, rates.truth - rates.other)
        return kept + generator.multinomial((held - kept).sum(axis=1), [1 / columns] * columns)
    rows, columns = mechanism.rows, mechanism.columns
    held = _hashed(truth, rows, columns, generator)
    sizes = held.sum(axis=1, keepdims=True)
    if isinstance(mechanism, CountMeanSketch):
        flip = 1 / (1 + np.exp(mechanism.local_epsilon / 2))
        ones = generator.binomial(held, 1 - flip) + generator.binomial(sizes - held, flip)
        signs = 2 * ones - sizes
        cells = np.hstack([signs, sizes])
    else:
        matrix = linalg.hadamard(columns, np.float64)
        reports = generator.multinomial(sizes[:, 0], [1 / columns] * columns)
        mean = held @ matrix / sizes * np.tanh(mechanism.local_epsilon / 2)
        sums = 2 * generator.binomial(reports, (1 + mean) / 2) - reports
        signs, cells = (sums @ matrix).astype(np.int64), np.append(sums, sizes.sum())
    if not mechanism.tallies_candidates:
        return cells
    numbers = np.arange(rows)[:, None]
    listed = signs[numbers, buckets_of(mechanism.candidate_keys, numbers, columns)]
    return np.append(listed.sum(axis=0), sizes.sum())


def _hashed(
    truth: Mapping[str, int], rows: int, columns: int, generator: np.random.Generator
) -> Ints:
    """How many clients of each row hold a value that hashes to each column."""
    held, numbers = np.zeros((rows, columns), np.int64), np.arange(rows)[:, None]
    by_row = generator.multinomial(list(truth.values()), [1 / rows] * rows).T
    np.add.at(held, (numbers, buckets_of(keys_of(truth), numbers, columns)), by_row)
    return held


def _cell(outcome: Outcome) -> str:
    return f"{outcome.false:.1%} / {outcome.found:.0%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", default=[*SETTINGS, "roll-up"])
    parser.add_argument("--draws", type=int, default=100)
    arguments = parser.parse_args()
    names, draws = [each for each in arguments.settings if each != "roll-up"], arguments.draws
    print("Each cell: detections that are false / held values that are found")
    if names:
        lines = (
            [f"{share:.0%} in {many}"]
            + [_cell(under_collisions(SETTINGS[name], share, many, draws)) for name in names]
            for share, many in POPULATIONS
        )
        print(table(("unlisted", *names), lines))
    if "roll-up" in arguments.settings:
        lines = (
            [f"{clients:,}", *(_cell(rolled_up(clients, f, draws)) for f in (0.02, 0.1, 0.5))]
            for clients in (200, 2000, CLIENTS)
        )
        print(table(("roll-up's clients", "f = 0.02", "f = 0.1", "f = 0.5"), lines))
