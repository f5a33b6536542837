"""What a reader must know in order to read a metric's results rightly."""

from hushtally.config.model import Metric

EVENT_NOTE = (
    "An event is dated by the window in which it was reported, which can be later than it "
    "happened. Results are of the devices that came back to report it."
)


def reading_notes(metric: Metric) -> tuple[str, ...]:
    """A device reports an event at its next flush in a later window, if there is one."""
    return () if all(each.lasting for each in metric.mechanisms) else (EVENT_NOTE,)
