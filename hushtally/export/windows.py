"""Reads from the ledger what is exported for each window, at no cost in budget."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import groupby
from typing import Any

import msgspec

from hushtally.base.times import format_time
from hushtally.database.reader import Entry
from hushtally.errors import ConfigError, UsageError
from hushtally.export.columns import TABLES, WindowRow
from hushtally.privacy.ledger import Ledger
from hushtally.queries.quantiles import has_quantiles, quantile_rows
from hushtally.results.model import QuantileRow, Result, result_from_json
from hushtally.results.publishing import stored_documents
from hushtally.results.removed import find_metric, window_length

QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.95, 0.99)
_JSON = msgspec.json.Encoder(decimal_format="number")


@dataclass(frozen=True)
class Window:
    """All that is exported for one window of one metric."""

    metric: str
    start: int
    stamp: str
    rows: Mapping[str, Sequence[object]]  # for each of the TABLES


def stamp_of(entries: Sequence[Entry]) -> str:
    """Text that changes whenever a window is released, revised or withheld."""
    state = [(each.revision, each.withheld, each.read_at) for each in entries]
    return hashlib.sha256(_JSON.encode(state)).hexdigest()[:16]


class MetricReader:
    """Reads the windows of one configured or removed metric."""

    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name
        self._length = window_length(ledger, name)

    def entries(self, since: int = 0) -> dict[int, list[Entry]]:
        """The revisions of each released or withheld window. This reads no result."""
        history = self._ledger.history(self._name, since)
        return {start: list(own) for start, own in groupby(history, lambda each: each.window)}

    def read(self, entries: Sequence[Entry]) -> Window:
        """The rows of the window that has these entries, all of them from one revision."""
        ledger, name, start = self._ledger, self._name, entries[0].window
        released = [each.revision for each in entries if not each.withheld]
        rows: dict[str, Sequence[object]] = dict.fromkeys(TABLES, ())
        cells: dict[str, Any] = {}
        if entries[-1].withheld:
            withheld = ledger.withheld(name, start, start + 1)
            if not withheld or withheld[-1].revision != entries[-1].revision:  # just released
                return self.read(self.entries(start)[start])
            cells = {
                "withheld_revision": withheld[-1].revision,
                "withheld_epsilon": withheld[-1].epsilon,
                "budget": withheld[-1].budget,
                "budget_left": withheld[-1].budget_left,
            }
        if released:
            [document] = stored_documents(ledger, [(name, start, released[-1])])
            result = result_from_json(document)
            quantiles = self._quantiles(result, start)
            # Quantiles come from the newest tally, which may be that of a revision just made.
            if quantiles and ledger.current_revisions(name, start, start + 1)[start] > released[-1]:
                return self.read(self.entries(start)[start])
            rows |= {"estimates": result.estimates, "means": result.means, "quantiles": quantiles}
            cells |= _summary(result)
        row = WindowRow(
            metric=name,
            window_start=format_time(start),
            window_end=format_time(start + self._length),
            revision=released[-1] if released else entries[-1].revision,
            status="released" if released else "withheld",
            times_released=len(released),
            estimates_rows=len(rows["estimates"]),
            means_rows=len(rows["means"]),
            quantiles_rows=len(rows["quantiles"]),
            ledger_id=ledger.id,
            stamp=stamp_of(entries),
            **{key: _as_cell(each) for key, each in cells.items()},
        )
        return Window(name, start, row.stamp, rows | {"windows": [row]})

    @cached_property
    def _has_quantiles(self) -> bool:
        metric = find_metric(self._ledger, self._name)
        return metric is not None and has_quantiles(metric)

    def _quantiles(self, result: Result, start: int) -> list[QuantileRow]:
        if not self._has_quantiles:
            return []
        end = start + self._length
        try:
            return quantile_rows(self._ledger, {self._name: [result]}, QUANTILES, start, end)
        except ConfigError:
            raise
        except UsageError:
            return []  # one of this window's generations is no histogram


def _summary(result: Result) -> dict[str, Any]:
    guarantee = vars(result.guarantee) if result.guarantee else {}
    return {
        "mechanism": result.mechanism,
        "noisy_total": result.noisy_total,
        "outage_seconds": result.outage_seconds,
        **{f"unlisted_{name}": each for name, each in vars(result.unlisted).items()},
        **(vars(result.fit) if result.fit else {}),
        **{key: each for key, each in guarantee.items() if key in WindowRow.__struct_fields__},
        "generations": result.generations,
        "warnings": result.warnings,
    }


def _as_cell(value: object) -> Any:
    if isinstance(value, tuple):
        return _JSON.encode(value).decode()
    return float(value) if isinstance(value, Decimal) else value
