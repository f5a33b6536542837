"""Runs a stream's graph by hand, since no local engine can carry state from one job to another."""

import pickle
from collections import defaultdict

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.pvalue import TaggedOutput
from apache_beam.testing.test_stream import TestStream
from apache_beam.transforms.core import get_function_arguments
from apache_beam.transforms.userstate import BagStateSpec, get_dofn_specs, is_stateful_dofn
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue


class Cell:
    """A value or a bag of state. It holds pickles, as an engine does."""

    def __init__(self):
        self.pickles = []

    def add(self, item):
        self.pickles.append(pickle.dumps(item))

    def clear(self):
        self.pickles = []


class Bag(Cell):
    def read(self):
        return [pickle.loads(each) for each in self.pickles]


class Value(Cell):
    def read(self):
        return pickle.loads(self.pickles[0]) if self.pickles else None

    def write(self, value):
        self.pickles = [pickle.dumps(value)]


class Timer:
    due = None

    def set(self, time):
        self.due = time


def _leaves(applied):
    if not applied.parts or isinstance(applied.transform, beam.Create):
        return [applied]
    return [leaf for part in applied.parts for leaf in _leaves(part)]


class Job:
    """The graph that `build` makes of an unbounded input. Nothing runs on the runner.

    State and timers are kept by the step's name, the key and their own name, as an engine keeps
    them. With `after`, the job goes on from another's, as from a savepoint.
    """

    def __init__(self, build, *, after=None, runner="BundleBasedDirectRunner"):
        self.cells, self.timers = (after.cells, after.timers) if after else ({}, defaultdict(Timer))
        self.outputs = after.outputs if after else []  # each with its timestamp
        self.largest_element = 0
        pipeline = beam.Pipeline(options=PipelineOptions([f"--runner={runner}", "--streaming"]))
        self._input = pipeline | TestStream()
        self._output = build(self._input)
        self._steps = _leaves(pipeline.transforms_stack[0])
        for step in self._steps:
            if isinstance(step.transform, beam.ParDo):
                step.transform.dofn.setup()

    @property
    def stateful_steps(self):
        """Their names, from the input on."""
        with_dofn = (each for each in self._steps if isinstance(each.transform, beam.ParDo))
        return [each.full_label for each in with_dofn if is_stateful_dofn(each.transform.dofn)]

    def start(self):
        """Emits what the graph creates itself. A job that is restored has done that before."""
        for step in self._steps:
            if isinstance(step.transform, beam.Create):
                for value in step.transform.values:
                    self._emit(step.outputs[None], value, 0)
        return self

    def send(self, element, time=0):
        self._emit(self._input, element, time)

    def advance(self, watermark, only=None):
        """Fires the timers that are due, in all stateful steps or in those that `only` names."""
        for step in self._steps:
            while (only is None or step.full_label in only) and (
                due := [
                    (timer.due, key, name)
                    for (label, key, name), timer in self.timers.items()
                    if label == step.full_label and timer.due is not None and timer.due <= watermark
                ]
            ):
                time, key, name = min(due)
                self.timers[step.full_label, key, name].due = None
                [spec] = (e for e in get_dofn_specs(step.transform.dofn)[1] if e.name == name)
                self._run(step, spec._attached_callback.__name__, key, time)

    def stored_sizes(self):
        return [len(each) for cell in self.cells.values() for each in cell.pickles]

    def _emit(self, collection, element, time):
        if collection is self._output:
            self.outputs.append((element, time))
        for step in (each for each in self._steps if collection in each.inputs):
            if isinstance(step.transform, beam.Flatten):
                self._emit(step.outputs[None], element, time)
                continue
            key = None
            if is_stateful_dofn(step.transform.dofn):  # the element crosses the network
                key, size = element[0], len(pickle.dumps(element))
                self.largest_element = max(self.largest_element, size)
            self._run(step, "process", key, time, element, *step.transform.args)

    def _run(self, step, method, key, time, *given):
        """One bundle."""
        dofn = step.transform.dofn
        names, defaults = get_function_arguments(dofn, method)
        wanted = {
            name: self._argument(step.full_label, default, key, time)
            for name, default in zip(reversed(names), reversed(defaults), strict=False)
            if isinstance(default, type(beam.DoFn.KeyParam))
        }
        dofn.start_bundle()
        made = list(getattr(dofn, method)(*given, **wanted) or ())
        for output in (*made, *(dofn.finish_bundle() or ())):
            tag, at = None, time
            if isinstance(output, TaggedOutput):
                tag, output = output.tag, output.value
            if isinstance(output, TimestampedValue | WindowedValue):
                output, at = output.value, output.timestamp
            if tag in step.outputs:
                self._emit(step.outputs[tag], output, at)

    def _argument(self, label, wanted, key, time):
        if spec := getattr(wanted, "state_spec", None):
            kind = Bag if isinstance(spec, BagStateSpec) else Value
            return self.cells.setdefault((label, key, spec.name), kind())
        if spec := getattr(wanted, "timer_spec", None):
            return self.timers[label, key, spec.name]
        return key if wanted is beam.DoFn.KeyParam else Timestamp.of(time)
