"""What matters in a metric, and which way is bad. No device and no ledger learns of a watch."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hushtally.errors import require
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.parts.domains import Range, Table

TIME, SEGMENTS = "time", "segments"
_CATCH_ALLS = ("other", "none", "unknown")
_MOST_NAMED = 10


@dataclass(frozen=True)
class Watch:
    """A value's share, a quantile or a mean, compared across time, segments or a field."""

    bad: Literal["higher", "lower"]
    across: str
    value: str | None = None
    field: str | None = None
    quantile: float | None = None

    def compared(
        self, mechanism: Mechanism, segments: Sequence[str], other_segment: str | None
    ) -> list[str]:
        """The segments or the field's values, each of which is compared with the one before it."""
        if self.across == TIME:
            return []
        if self.across == SEGMENTS:
            return [each for each in segments if each != other_segment]
        values = list(_fields(mechanism)[self.across])
        return values[:-1] if len(values) > 2 and values[-1].lower() in _CATCH_ALLS else values

    def check(self, mechanism: Mechanism, segments: Sequence[str]) -> None:
        """Raises ConfigError if the metric lacks something that the watch names."""
        require(
            self.bad in ("higher", "lower"), "bad", f'is {self.bad!r}; write "higher" or "lower"'
        )
        fields = _fields(mechanism)
        if fields:
            _require_among(self.field, "field", list(fields))
        else:
            require(self.field is None, "field", "is for a table, and this is none; remove it")
        self._check_figure(mechanism, fields.get(self.field or "", ()))
        require(
            self.across != SEGMENTS or bool(segments),
            "across",
            'is "segments", and the metric has none; add `segments`, or write "time"',
        )
        others = [name for name, own in fields.items() if name != self.field and len(own) > 1]
        _require_among(self.across, "across", [TIME, *[SEGMENTS] * bool(segments), *others])

    def _check_figure(self, mechanism: Mechanism, of_field: Sequence[str]) -> None:
        if isinstance(mechanism, Histogram):
            require(
                self.value is None, "value", "is not for a histogram; write quantile = 0.95 instead"
            )
            require(
                self.quantile is not None and 0 < self.quantile < 1,
                "quantile",
                "must be between 0 and 1, such as 0.5 for the median or 0.95",
            )
            require(
                len(mechanism.bucket_edges) > 2, "quantile", "needs two buckets or more; add one"
            )
            return
        require(
            self.quantile is None, "quantile", "is for a histogram, and this is none; remove it"
        )
        if isinstance(mechanism.domain, Range):
            require(self.value is None, "value", "is not for a mean, which has none; remove it")
            return
        listed = (
            of_field or getattr(mechanism, "values", ()) or getattr(mechanism, "candidates", ())
        )
        require(
            bool(listed) or hasattr(mechanism, "candidates"),
            "value",
            f"must be listed, and {mechanism.name} lists none; ask in a metric with `candidates`",
        )
        if listed:  # a client's configuration is read without its candidates
            _require_among(self.value, "value", listed)


def _fields(mechanism: Mechanism) -> dict[str, tuple[str, ...]]:
    table = mechanism.domain
    return {name: e.values for name, e in table.fields.items()} if isinstance(table, Table) else {}


def _require_among(written: str | None, key: str, known: Sequence[str]) -> None:
    if written not in known:
        near = difflib.get_close_matches(written or "", known) if len(known) > _MOST_NAMED else ()
        named = ", ".join(map(repr, near or known[:_MOST_NAMED]))
        cure = f"name a listed one, such as {named}" if len(known) > _MOST_NAMED else None
        found = "missing" if written is None else repr(written)
        require(False, key, f"is {found}; {cure or f'write one of: {named}'}")
