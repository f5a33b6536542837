"""The relay's posts a CPU-second beside the collector's, and its memory, sealing and disk.

python -m benchmarks.relay [POSTS]

Posted envelopes are random bytes, which a relay cannot tell from real ones. It needs Linux.
"""

import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.collect import collector_cpu
from benchmarks.measuring import START, YES_NO, deploy
from benchmarks.posting import Route, fixed_cost, measure_server
from benchmarks.traffic import METRICS, device_batches, with_new_ids
from hushtally.base.times import DAY
from hushtally.config.cover import cover_mean
from hushtally.relay.folder import add_project
from hushtally.relay.project import Project
from hushtally.relay.terms import Limits
from hushtally.relay.uptime import Uptime
from hushtally.wire import Report, ReportBatch
from hushtally.wire.envelopes import ENVELOPE_BYTES, point_of
from hushtally.wire.relay_pb2 import GenerationTerms, Part, Post, Terms

_POINT = point_of(ec.generate_private_key(ec.SECP256R1()).public_key())
_ROUTE = Route(b"/app/v1/envelopes", b'"refused": {}}\n')
_NOW, _CELLS = int(time.time()), 20


@contextmanager
def opened(metrics: int, sigma: float) -> Iterator[tuple[Path, Project]]:
    """A relay's folder, with one open crowd for each metric."""
    usual = {"public_key": _POINT, "cells": _CELLS, "envelopes_per_device": 1, "sigma": sigma}
    usual |= {"start": _NOW, "window": DAY, "end": _NOW + 1, "devices_per_address": 20}
    terms = Terms(generations=[GenerationTerms(metric=f"m{n}", **usual) for n in range(metrics)])
    with tempfile.TemporaryDirectory() as name:
        add_project(folder := Path(name), "app")
        with closing(Project(folder / "projects/app", Limits(10**10), Uptime(folder))) as project:
            project.crowds.set_terms(terms, _NOW)
            yield folder, project


def posts_of(metrics: int, count: int) -> Iterator[bytes]:
    usual = {"cells": _CELLS, "window": _NOW, "sigma": 0.01}
    for _ in range(count):
        parts = (
            Part(metric=f"m{n}", envelopes=[os.urandom(ENVELOPE_BYTES)], **usual)
            for n in range(metrics)
        )
        yield Post(public_key=_POINT, parts=parts).SerializeToString()


def relay_cost(metrics: int, posts: int) -> float:
    """The CPU time includes making the deliveries. It prints the memory and the disk."""

    def print_memory(pid: int) -> None:
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
        print(f"  {metrics * posts:,} envelopes: {int(peak) / 1024:.0f} MiB of memory", end="")

    with opened(metrics, 0.01) as (folder, project):
        while project.work():
            pass
        command = ["-m", "hushtally", "relay", "serve", folder, "--port", 0]
        bodies = posts_of(metrics, posts)
        cost = measure_server(
            command, bodies, forwarded=True, route=_ROUTE, before_stopping=print_memory
        )
        project.store.erase_log()
        waiting = (project.store.folder / "crowds.db").stat().st_size
        started = time.process_time()
        project.crowds.close_due(_NOW + DAY)
        while project.work():
            pass
        delivering = time.process_time() - started
        delivered = sum(each.stat().st_size for each in project.store.folder.glob("*.pages"))
    envelopes = metrics * (posts + _CELLS * cover_mean(0.01))
    if delivered // (ENVELOPE_BYTES + 1) < envelopes:
        raise RuntimeError("the deliveries are too small for what was acknowledged")
    print(f"; {waiting / envelopes:.0f} bytes each while open, {delivered / envelopes:.0f} after")
    return cost.serving + delivering


def main(posts: int = 20_000) -> None:
    single = ReportBatch(reports=[Report(metric="crashed", time=START, index=1)])
    with tempfile.TemporaryDirectory() as name:
        batches = list(device_batches(deploy(Path(name), METRICS), posts))
    for metrics, bodies in (
        ({"crashed": YES_NO}, list(with_new_ids([single.SerializeToString()], posts))),
        (METRICS, batches),
    ):
        print(f"Posts of {len(metrics)} metrics, behind a proxy:")
        fixed = sum(fixed_cost(metrics, bodies[0]))
        direct = posts / (collector_cpu(metrics, bodies, forwarded=True) - fixed)
        relayed = posts / relay_cost(len(metrics), posts)
        print(f"  collect {direct:,.0f} posts a CPU-second, and the relay {relayed:,.0f}")
    with opened(1, 20) as (_, project):
        started = time.process_time()
        while project.work():
            pass
        rate = _CELLS * cover_mean(20) / (time.process_time() - started)
    print(f"Sealing: {rate:,.0f} envelopes of cover a CPU-second, with those that it throws away")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
