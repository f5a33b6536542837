"""Brings a target up to date with the ledger."""

from dataclasses import dataclass, field

from hushtally.base.progress import advance, progress
from hushtally.errors import UsageError
from hushtally.export.destination import Destination
from hushtally.export.windows import MetricReader, Window, stamp_of
from hushtally.privacy.ledger import Ledger

_ROWS_PER_STEP = 20_000  # bounds the memory, and the work that an interruption loses


@dataclass
class Outcome:
    """How many windows an export wrote, found up to date, or found only in the target."""

    written: int = 0
    unchanged: int = 0
    unknown: int = 0
    failures: dict[str, str] = field(default_factory=dict)  # why a metric lacks some windows


def update(ledger: Ledger, destination: Destination) -> Outcome:
    """Writes each window that the target lacks, or holds in part or at another revision.

    The ledger is read while the target is locked, so a slower export never undoes a faster one.
    """
    outcome = Outcome()
    with destination.open(ledger.id) as target:
        held = target.prepare()
        step: list[Window] = []
        rows = 0
        for name in sorted(ledger.metric_names()):
            reader = MetricReader(ledger, name)
            windows = reader.entries()
            with progress(f"exporting {name}", len(windows), "windows"):
                for start, entries in windows.items():
                    advance(f"exporting {name}")
                    if held.pop((name, start), None) == stamp_of(entries):
                        outcome.unchanged += 1
                        continue
                    try:
                        step.append(reader.read(entries))
                    except UsageError as error:  # a release that was never decoded, and cannot be
                        outcome.failures.setdefault(name, str(error))
                        continue
                    outcome.written += 1
                    rows += sum(map(len, step[-1].rows.values()))
                    if rows >= _ROWS_PER_STEP:
                        target.replace(step)
                        step, rows = [], 0
        if step:
            target.replace(step)
    outcome.unknown = len(held)
    return outcome
