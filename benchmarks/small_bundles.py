"""What ParseReports costs a stream whose bundles hold one element each, as on Dataflow.

python -m benchmarks.small_bundles

It calls the transform's steps directly, in one bundle for each element. State is encoded and kept
in memory. The time leaves out what Beam and the engine spend on calls, storage and shuffles.
"""

import functools
import secrets
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms import userstate
from apache_beam.transforms.core import get_function_arguments
from apache_beam.utils.timestamp import Timestamp

from benchmarks.measuring import START, YES_NO, deploy
from hushtally.text.render import table
from hushtally.transforms import ParseReports
from hushtally.wire import Report, ReportBatch

SECONDS = 60
TARGET_MICROSECONDS = 100


class Cell:
    """One key's value or bag."""

    def __init__(self, spec: Any) -> None:
        self._spec, self._coder, self._encoded = spec, spec.coder.get_impl(), list[bytes]()

    def add(self, value: Any) -> None:
        self._encoded.append(self._coder.encode(value))

    def write(self, value: Any) -> None:
        self._encoded = [self._coder.encode(value)]

    def clear(self) -> None:
        self._encoded = []

    def read(self) -> Any:
        values = map(self._coder.decode, self._encoded)
        return values if isinstance(self._spec, userstate.BagStateSpec) else next(values, None)


class Timer:
    def __init__(self, pending: dict[Any, Any], name: Any) -> None:
        self._pending, self._name = pending, name

    def set(self, when: Any) -> None:
        self._pending[self._name] = when


class Step:
    """One ParDo, with its state and timers, and the steps that read each of its outputs."""

    def __init__(self, transform: Any, readers: dict[Any, list["Step"]]) -> None:
        self._fn, self._args, self._readers = transform.fn, transform.args, readers
        self._cells: dict[Any, Cell] = {}
        self._timers: dict[Any, Any] = {}
        self._fn.setup()
        self._process = self._fn.process
        self._wanted = functools.cache(functools.partial(_wanted_by, self._fn))

    def process(self, element: Any, timestamp: Any) -> None:
        self._fn.start_bundle()
        self._call(self._process, (element, *self._args), element, timestamp)
        self._emit(self._fn.finish_bundle(), timestamp)

    def fire_timers(self, watermark: int) -> None:
        for spec, key in [name for name, when in self._timers.items() if when < watermark]:
            when = Timestamp.of(self._timers.pop((spec, key)))
            self._call(getattr(self._fn, spec._attached_callback.__name__), (), [key], when)

    def _call(self, method: Any, args: Any, keyed: Any, timestamp: Any) -> None:
        given = {}
        for name, wanted in self._wanted(method):
            if wanted is beam.DoFn.TimestampParam:
                given[name] = timestamp
            elif hasattr(wanted, "timer_spec"):
                given[name] = Timer(self._timers, (wanted.timer_spec, keyed[0]))
            else:
                if (name, keyed[0]) not in self._cells:
                    self._cells[name, keyed[0]] = Cell(wanted.state_spec)
                given[name] = self._cells[name, keyed[0]]
        self._emit(method(*args, **given), timestamp)

    def _emit(self, outputs: Any, timestamp: Any) -> None:
        for output in outputs or ():
            tag, value = (output.tag, output.value) if hasattr(output, "tag") else (None, output)
            stamped = (value.value, value.timestamp) if hasattr(value, "timestamp") else None
            for reader in self._readers.get(tag, ()):
                reader.process(*(stamped or (value, timestamp)))


def _wanted_by(fn: Any, method: Any) -> list[tuple[str, Any]]:
    """The method's parameters that Beam fills in."""
    name = "process" if method == fn.process else method.__name__
    names, defaults = get_function_arguments(fn, name)
    return list(zip(reversed(names), reversed(defaults), strict=False))


class Steps(beam.pipeline.PipelineVisitor):
    """A pipeline's ParDos in order, and those that read each collection."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.readers: dict[Any, list[Step]] = defaultdict(list)

    def visit_transform(self, node: Any) -> None:
        if isinstance(node.transform, beam.ParDo):
            readers = {tag: self.readers[each] for tag, each in node.outputs.items()}
            self.steps.append(Step(node.transform, readers))
            self.readers[node.inputs[0]].append(self.steps[-1])


def cost(runner: str, each_second: int) -> tuple[float, int]:
    """The CPU microseconds for each batch, and the files in `rejected`. One batch in ten is bad."""
    payloads = [
        ReportBatch(
            id=secrets.token_bytes(16),
            reports=[Report(metric="crashed", time=START, index=1 if number % 10 else 2 + number)],
        ).SerializeToString()
        for number in range(SECONDS * each_second)
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = deploy(Path(folder), {"crashed": YES_NO})
        pipeline = beam.Pipeline(options=PipelineOptions([f"--runner={runner}", "--streaming"]))
        source = pipeline | TestStream().with_output_types(bytes)
        source | ParseReports(config)
        pipeline.visit(graph := Steps())
        elements = [
            (payload, Timestamp.of(START + number / each_second))
            for number, payload in enumerate(payloads)
        ]
        began = time.process_time()
        for number, element in enumerate(elements, 1):
            graph.readers[source][0].process(*element)
            if number % (10 * each_second) == 0:
                for step in graph.steps:
                    step.fire_timers(START + number // each_second)
        spent = time.process_time() - began
        return spent / len(payloads) * 1e6, len(list(Path(config.rejected).iterdir()))


def main() -> None:
    # On a local engine, ParseReports does not gather.
    cases = [("BundleBasedDirectRunner", 50), ("PortableRunner", 50), ("PortableRunner", 500)]
    costs = [cost(*case) for case in cases]
    rows = [
        ["yes" if runner == "PortableRunner" else "no", str(rate), f"{spent:.0f}", str(files)]
        for (runner, rate), (spent, files) in zip(cases, costs, strict=True)
    ]
    print(table(["gathered", "batches a second", "µs a batch", "rejected files"], rows, 1))
    if costs[-1][0] > TARGET_MICROSECONDS:
        raise SystemExit(f"the target is {TARGET_MICROSECONDS} µs a batch")


if __name__ == "__main__":
    main()
