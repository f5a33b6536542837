"""Scores the RAPPOR decoder on the cases in ../shared/rappor, beside upstream's scores.

python -m benchmarks.rappor_accuracy [--decoder NAME] [--fresh SEED]
"""

import argparse
import csv
import resource
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.value_lists import read_population, read_values
from hushtally.estimators.estimate import TallyNoise
from hushtally.mechanisms.rappor import DECODERS, Rappor
from hushtally.results.decode import decode_cells
from hushtally.results.model import Result
from hushtally.text.render import table

CASES = Path(__file__).resolve().parents[2] / "shared/rappor/cases"


def draw_cells(mechanism: Rappor, truth: Mapping[str, int], generator: np.random.Generator) -> Ints:
    """The tally of one report from each client, drawn by cohort and bit instead of by client."""
    cohorts, values = mechanism.cohorts, list(truth)
    held = generator.multinomial(list(truth.values()), np.full(cohorts, 1 / cohorts))
    cells = np.zeros(mechanism.shape, np.int64)
    for cohort in range(cohorts):
        blooms = np.zeros((len(values), mechanism.bits), np.int64)
        np.put_along_axis(blooms, mechanism.bloom_bits(values, [cohort] * len(values)), 1, axis=1)
        clients, true_ones, rates = held[:, cohort].sum(), held[:, cohort] @ blooms, mechanism.rates
        ones = generator.binomial(true_ones, rates.when_set)
        ones += generator.binomial(clients - true_ones, rates.when_clear)
        cells[cohort] = [*(2 * ones - clients), clients]
    return cells


def decode(mechanism: Rappor, cells: Ints) -> Result:
    header = Result(metric="", mechanism="rappor", window_start="", window_end="")
    return decode_cells(header, mechanism, cells[None], (), [TallyNoise()])


def load_case(name: str, decoder: str) -> tuple[Rappor, dict[str, int], Ints]:
    folder = CASES / name
    k, h, m, p, q, f = np.loadtxt(folder / "params.csv", delimiter=",", skiprows=1).tolist()
    candidates = read_values(folder / "candidates.txt")
    mechanism = Rappor(
        bits=int(k),
        hashes=int(h),
        cohorts=int(m),
        p=p,
        q=q,
        f=f,
        candidates=candidates,
        decoder=decoder,
    )
    counts = np.loadtxt(folder / "counts.csv", delimiter=",", dtype=np.int64)
    cells = np.column_stack([2 * counts[:, 1:] - counts[:, :1], counts[:, 0]])
    return mechanism, read_population(folder / "truth.csv"), cells


@dataclass(frozen=True)
class Score:
    error: float
    covered: int
    candidates: int
    true_found: int
    false_found: int
    holds_unlisted: bool

    @classmethod
    def of(cls, result: Result, truth: Mapping[str, int]) -> "Score":
        rows, reports = result.estimates, sum(truth.values())
        pairs = [(row, truth.get(row.value, 0)) for row in rows]
        unlisted = 1 - sum(count for _, count in pairs) / reports
        return cls(
            sum(abs(row.count - count) for row, count in pairs) / 2 / reports,
            sum(abs(row.raw_count - count) <= 1.96 * row.std_error for row, count in pairs),
            len(rows),
            sum(row.detected and count > 0 for row, count in pairs),
            sum(row.detected and count == 0 for row, count in pairs),
            result.unlisted.low <= unlisted <= result.unlisted.high,
        )


def compare(decoder: str, seed: int | None) -> None:
    generator = np.random.default_rng(seed)
    with (CASES / "upstream_scores.csv").open() as file:
        upstream = list(csv.DictReader(file))
    rows, ratios, scores, by_setting = [], [], [], defaultdict(list)
    for theirs in upstream:
        mechanism, truth, cells = load_case(theirs["case"], decoder)
        if seed is not None:
            cells = draw_cells(mechanism, truth, generator)
        score = Score.of(decode(mechanism, cells), truth)
        scores.append(score)
        ratios.append(score.error / float(theirs["error"]))
        by_setting[theirs["case"].split("-", 1)[-1]].append(score)
        found = (
            f"{score.true_found}+{score.false_found}",
            f"{theirs['true_found']}+{theirs['false_found']}",
        )
        rows.append(
            (theirs["case"], f"{score.error:.4f}", f"{ratios[-1]:.2f}", coverage([score]), *found)
        )
    print(table(("case", "error", "relative", "coverage", "found true+false", "upstream"), rows))
    true, false = sum(each.true_found for each in scores), sum(each.false_found for each in scores)
    mean = np.exp(np.log(ratios).mean())
    print(f"\nrelative error: geometric mean {mean:.3f}, worst {max(ratios):.2f}")
    settings = ", ".join(f"{key} {coverage(each)}" for key, each in by_setting.items())
    print(f"coverage: {coverage(scores)} pooled; {settings}")
    found_share = true / sum(float(each["true_found"]) for each in upstream)
    print(
        f"detected: {false / (true + false):.1%} false; {found_share:.0%} of upstream's true ones"
    )
    held = sum(each.holds_unlisted for each in scores)
    print(f"unlisted share within its interval: {held} of {len(scores)}")


def coverage(scores: list[Score]) -> str:
    return f"{sum(each.covered for each in scores) / sum(each.candidates for each in scores):.1%}"


def wrong_candidates(decoder: str, trials: int = 5) -> None:
    results = []
    for folder in sorted(path for path in CASES.iterdir() if path.is_dir()):
        mechanism, _, cells = load_case(folder.name, decoder)
        for trial in range(trials):
            wrong = tuple(f"wrong-{folder.name}-{trial}-{number}" for number in range(20))
            results.append(decode(replace(mechanism, candidates=wrong), cells))
    warned = sum(bool(result.warnings) for result in results)
    detected = sum(any(row.detected for row in result.estimates) for result in results)
    print(f"20 wrong candidates, {len(results)} lists: {warned} warned, {detected} had a detection")


def chrome_scale(decoder: str) -> None:
    candidates = tuple(f"site{number}.example" for number in range(10_000))
    mechanism = Rappor(
        bits=128,
        hashes=2,
        cohorts=32,
        f=0.75,
        p=0.5,
        q=0.75,
        candidates=candidates,
        decoder=decoder,
    )
    truth = {value: int(2e6 / rank) for rank, value in enumerate(candidates[:3000], 1)}
    cells = draw_cells(mechanism, truth, np.random.default_rng(1))
    began, cpu = time.perf_counter(), time.process_time()
    score = Score.of(decode(mechanism, cells), truth)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"10,000 candidates, 128 bits, 32 cohorts: {time.perf_counter() - began:.1f} s "
        f"({time.process_time() - cpu:.1f} CPU-s), {peak:.0f} MiB; coverage {coverage([score])}, "
        f"found {score.true_found}+{score.false_found}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decoder", choices=DECODERS, default=DECODERS[0])
    parser.add_argument("--fresh", type=int, metavar="SEED", help="draw new reports of each truth")
    arguments = parser.parse_args()
    compare(arguments.decoder, arguments.fresh)
    if arguments.fresh is None:
        wrong_candidates(arguments.decoder)
        chrome_scale(arguments.decoder)
