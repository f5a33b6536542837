"""What devices really send: one batch each, with one report for each of six metrics."""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import cycle, islice

from benchmarks.measuring import START
from hushtally.config.model import Config
from hushtally.simulation import Simulation
from hushtally.wire import ReportBatch

_DISTINCT = 20_000  # batches; with new ids they stand for any number
_VALUES = [str(number) for number in range(32)]
_LISTED, _CANDIDATES = f"values = {json.dumps(_VALUES)}", f"candidates = {json.dumps(_VALUES)}"
METRICS = {
    "shell": f'mechanism = "randomized_response"\nlocal_epsilon = 4\n{_LISTED}',
    "theme": f'mechanism = "unary_encoding"\nlocal_epsilon = 2\n{_LISTED}',
    "home_page": f'mechanism = "rappor"\nbits = 128\nhashes = 2\ncohorts = 16\n{_CANDIDATES}\n'
    "f = 0.5\np = 0.5\nq = 0.75",
    "search_engine": f'mechanism = "local_hashing"\nlocal_epsilon = 4\n{_CANDIDATES}',
    "minutes_used": 'mechanism = "one_bit_mean"\nlocal_epsilon = 1\nmaximum = 360',
    "startup_time": 'mechanism = "d_bit_flip"\nlocal_epsilon = 1\nbuckets = 32\nd = 4',
}


def with_new_ids(batches: Iterable[bytes], count: int) -> Iterator[bytes]:
    """Repeats batches that have no id, each time under a new one."""
    for batch in islice(cycle(batches), count):
        yield batch + ReportBatch(id=os.urandom(16)).SerializeToString()


def device_batches(config: Config, count: int, at: int = START) -> Iterator[bytes]:
    population = {value: 10**6 // rank for rank, value in enumerate(_VALUES, 1)}
    by_metric = [
        [
            report
            for batch in Simulation(metric, population, seed).batches(min(count, _DISTINCT), at)
            for report in ReportBatch.FromString(batch).reports
        ]
        for seed, metric in enumerate(config.metrics.values())
    ]
    batches = [ReportBatch(reports=own).SerializeToString() for own in zip(*by_metric, strict=True)]
    return with_new_ids(batches, count)
