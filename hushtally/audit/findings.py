"""What an audit says."""

from dataclasses import dataclass
from typing import Any, Literal

from hushtally.base.times import format_time

Row = Any  # of one of the ledger's tables, with a field for each column
Verdict = Literal["pass", "fail", "note"]
# How a client's failure starts, since these two call for different cures.
LEAK, WRONG_ESTIMATES = "privacy failure", "wrong estimates"
_MOST_NAMED = 10


@dataclass(frozen=True, kw_only=True)
class Finding:
    subject: str  # a metric, a budget or the published files
    check: str
    verdict: Verdict
    detail: str = ""
    # Only a measurement has these.
    stated: float | None = None
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    samples: int | None = None


def verdict_of(holds: bool) -> Verdict:
    return "pass" if holds else "fail"


def finding_of_bound(
    subject: str, check: str, stated: float, low: float, samples: int | None = None
) -> Finding:
    """A failure if the lower bound refutes the stated figure."""
    verdict = verdict_of(low <= stated)
    return Finding(
        subject=subject, check=check, verdict=verdict, stated=stated, low=low, samples=samples
    )


def finding_of_faults(subject: str, check: str, faults: list[str], fine: str) -> Finding:
    """A failure that names the first faults or, if there are none, a pass that says `fine`."""
    more = [f"and {len(faults) - _MOST_NAMED:,} more"] * (len(faults) > _MOST_NAMED)
    detail = "; ".join(faults[:_MOST_NAMED] + more) or fine
    return Finding(subject=subject, check=check, verdict=verdict_of(not faults), detail=detail)


def release_name(row: Row) -> str:
    revision = f" revision {row.revision}" if row.revision else ""
    return f"{row.metric} {format_time(row.window_start)}{revision}"
