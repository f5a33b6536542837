"""Holds elements of a stream until the watermark passes them, then hands them over in order."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.coders import PickleCoder
from apache_beam.transforms.timeutil import TimeDomain
from apache_beam.transforms.userstate import (
    BagStateSpec,
    ReadModifyWriteStateSpec,
    TimerSpec,
    on_timer,
)


class InOrder(beam.DoFn):
    """Takes (key, (time, item)), and passes the items to `handle` in order of time.

    An item without a time says that the stream has ended. Nothing is handled after that.
    """

    WAITING = BagStateSpec("waiting", PickleCoder())
    EARLIEST = ReadModifyWriteStateSpec("earliest", PickleCoder())
    STATE = ReadModifyWriteStateSpec("state", PickleCoder())
    NEXT_DUE = TimerSpec("next_due", TimeDomain.WATERMARK)

    def handle(self, items: list[Any], state: dict[str, Any]) -> Iterable[Any]:
        """Processes the items of one time. Changes to `state` are kept for the next call."""
        raise NotImplementedError

    def process(
        self,
        element: tuple[str, Any],
        waiting: Any = beam.DoFn.StateParam(WAITING),
        earliest: Any = beam.DoFn.StateParam(EARLIEST),
        state: Any = beam.DoFn.StateParam(STATE),
        next_due: Any = beam.DoFn.TimerParam(NEXT_DUE),
    ) -> None:
        time, item = element[1]
        if time is None:
            state.write({"ended": True})
            return
        waiting.add((time, item))
        if (known := earliest.read()) is None or time < known:
            earliest.write(time)
            next_due.set(time)

    @on_timer(NEXT_DUE)
    def hand_over(
        self,
        timestamp: Any = beam.DoFn.TimestampParam,
        waiting: Any = beam.DoFn.StateParam(WAITING),
        earliest: Any = beam.DoFn.StateParam(EARLIEST),
        state: Any = beam.DoFn.StateParam(STATE),
        next_due: Any = beam.DoFn.TimerParam(NEXT_DUE),
    ) -> Iterator[Any]:
        kept = copy.deepcopy(state.read() or {})  # a failed bundle must not change cached state
        pending, now = list(waiting.read()), timestamp.micros / 1e6
        waiting.clear()
        earliest.clear()
        if kept.get("ended"):
            return
        later = [each for each in pending if each[0] > now]
        for each in later:
            waiting.add(each)
        if later:
            earliest.write(min(time for time, _ in later))
            next_due.set(earliest.read())
        for due_time in sorted({time for time, _ in pending if time <= now}):
            yield from self.handle([item for time, item in pending if time == due_time], kept)
        state.write(kept)
