"""Building and opening the dashboard of 20 metrics with 90 days of hourly windows.

python -m benchmarks.dashboard [DAYS]
"""

import json
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as replace_row

from benchmarks.measuring import HOUR, START, deploy, hushtally
from hushtally.base.json_text import to_json
from hushtally.base.times import format_time
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.results.decode import decode
from hushtally.results.documents import keep_documents
from hushtally.results.guarantee import guarantee_of
from tests.dashboard.browsing import chromium

METRICS = 20
VALUES = [f"value {number}" for number in range(10)]
MECHANISM = f'mechanism = "randomized_response"\nvalues = {json.dumps(VALUES)}\nlocal_epsilon = 3'
SEGMENTS = '\nsegments = ["linux", "mac", "windows"]'
RATES = 500 + 5000 / np.arange(1, len(VALUES) + 1)
DISTINCT_WINDOWS = 96


def fill(folder: Path, days: int) -> None:
    """Half of the metrics have segments.

    Decoding is not measured, so a few results repeat, in a random order that does not compress.
    """
    config = deploy(folder, {f"m{n}": MECHANISM + SEGMENTS * (n % 2) for n in range(METRICS)})
    random = np.random.default_rng(1)

    def sampler(cells, scale):
        return cells + random.laplace(0, scale, cells.shape).round().astype(np.int64)

    with Ledger(config) as ledger:
        for name, metric in config.metrics.items():
            rates = np.broadcast_to(RATES, metric.shape)
            windows = range(START, START + days * 24 * HOUR, HOUR)
            tallies = (Tally(name, window, random.poisson(rates)) for window in windows)
            releases = ledger.charge([draft(metric, each, sampler=sampler) for each in tallies], 0)
            decoded = [decode(metric, each) for each in releases[:DISTINCT_WINDOWS]]
            documents = {}
            for release in releases:
                result = decoded[random.integers(len(decoded))]
                times = {
                    "window_start": format_time(release.window),
                    "window_end": format_time(release.window + HOUR),
                }
                rows = tuple(replace_row(row, **times) for row in result.estimates)
                result = replace(
                    result, estimates=rows, guarantee=guarantee_of(metric, release), **times
                )
                documents[name, release.window, 0] = to_json(result)
            keep_documents(ledger, documents)


def main(days: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fill(folder, days)
        out = folder / "report.html"
        cost = hushtally("report", folder / "hushtally.toml", "--out", out)
        print(f"build: {cost.wall:.1f} s, {cost.cpu:.1f} CPU-s, {cost.peak_mib:.0f} MiB")
        print(f"file: {out.stat().st_size / 1e6:.1f} MB")
        with chromium() as browser:
            page = browser.new_page()
            page.set_default_timeout(120_000)
            began = time.perf_counter()
            page.goto(out.as_uri())
            page.wait_for_selector("body.started")
            print(f"load: {time.perf_counter() - began:.2f} s")
            for metric in ("#metric-m0", "#metric-m1", "#metric-m2"):
                began = time.perf_counter()
                page.click(f"{metric} > summary")
                page.wait_for_selector(f"{metric}.drawn")
                print(f"open {metric}: {time.perf_counter() - began:.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 90)
