"""What is published for a window. The JSON files are these classes, field for field."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import msgspec

from hushtally.config.cover import RelayedFigures
from hushtally.estimators.estimate import Fit


class Row(msgspec.Struct, frozen=True, gc=False):
    """One value in one segment. An empty segment is the total."""

    metric: str
    window_start: str
    window_end: str
    revision: int
    segment: str
    value: str
    count: float
    share: float
    raw_count: float
    std_error: float
    low: float
    high: float
    detected: bool
    # A stored result may lack these.
    share_low: float | None = None
    share_high: float | None = None
    noisy_total: int | None = None  # the reports of this row's segment that `share` is of
    partial: bool | None = None  # some generation could not report the value, and is left out


class ConditionalRow(Row, frozen=True, gc=False, kw_only=True):
    """One value of a table's field. Its share is of the reports with one value of another field."""

    given: str


class MeanRow(msgspec.Struct, frozen=True, gc=False):
    """The mean of a number in one segment, in that number's own unit."""

    metric: str
    window_start: str
    window_end: str
    revision: int
    segment: str
    reports: int  # noisy, and weighted as `noisy_total` is
    mean: float  # within the metric's range
    raw_mean: float
    std_error: float
    low: float
    high: float


class QuantileRow(msgspec.Struct, frozen=True, gc=False):
    """One quantile in one segment, with its 95% interval. An empty segment is the total."""

    metric: str
    window_start: str
    window_end: str
    revision: int
    segment: str
    quantile: float
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Unlisted:
    """The share of reports whose value is not a candidate, with its 95% interval."""

    share: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class PrivacyTotal:
    """The most that a client loses through the reports that it makes in any span this long."""

    span: str
    local: float
    release: Decimal  # if no window is revised
    release_with_revisions: Decimal  # all that the budget allows
    delta: Decimal | None  # at which the two release epsilons hold


@dataclass(frozen=True, kw_only=True)
class RelayedGuarantee:
    """What holds for the reports that came through a relay."""

    in_a_year: RelayedFigures | None  # of its whole budget; None if the terms have changed since
    has_direct: bool  # some reports could come directly, and these figures do not cover them


@dataclass(frozen=True, kw_only=True)
class Guarantee:
    """What one release reveals about a client, and what its metric's releases add up to."""

    # Of all configured metrics, at the time of decoding. A stored result may lack these three.
    summary: str | None = None  # the device total and the budget, in words
    device_total: float | None = None
    device_epsilon: float | None = None
    local_epsilon: float
    release_epsilon: Decimal
    max_reports_per_client: int
    sensitivity: int
    noise_scale: float
    budget: str
    budget_left: Decimal
    lifetime_spend: Decimal
    tally: str | None = None  # its kind; a stored result may not say
    noise: str = "laplace"
    # Only Gaussian noise has these. The release's and the budget's epsilons hold at this delta.
    delta: Decimal | None = None
    rho: Decimal | None = None
    l2_sensitivity: float | None = None
    totals: tuple[PrivacyTotal, ...] = ()  # of this metric alone, at its settings of the time
    # Over any number of reports of one value, in all generations. None if there is no such bound.
    lifetime_local_epsilon: float | None = None
    relayed: RelayedGuarantee | msgspec.UnsetType = msgspec.UNSET  # a direct result has no such key


@dataclass(frozen=True, kw_only=True)
class GenerationShare:
    """One generation's part in a result. The share is of `noisy_total`, with its interval."""

    fingerprint: int
    mechanism: str
    local_epsilon: float
    reports: int  # that were received: noisy, and not weighted
    share: float
    low: float
    high: float
    tally: str
    sensitivity: int | None  # an exact tally has neither of these
    noise_scale: float | None
    one_in: int = 1  # the weight of each of these reports


@dataclass(frozen=True, kw_only=True)
class Result:
    """Without a guarantee it was decoded from an exact tally, and is for the operator only.

    In counts and totals each report weighs its generation's `one_in`, so they are of all devices.
    """

    format_version: int = 1
    metric: str
    mechanism: str
    window_start: str
    window_end: str
    revision: int = 0
    noisy_total: int = 0
    outage_seconds: int = 0  # in which devices could not deliver, rounded up
    unlisted: Unlisted = Unlisted(0, 0, 0)
    fit: Fit | None = None
    guarantee: Guarantee | None = None
    notes: tuple[str, ...] = ()  # on how to read it
    warnings: tuple[str, ...] = ()
    estimates: tuple[Row, ...] = ()
    means: tuple[MeanRow, ...] = ()  # in place of estimates, for a mechanism that measures a mean
    generations: tuple[GenerationShare, ...] = ()  # the current one first; none in an old result

    @property
    def rows(self) -> tuple[Row, ...] | tuple[MeanRow, ...]:
        return self.means or self.estimates


MissingReason = Literal["withheld", "not_released", "outside_range", "outside_metric"]


@dataclass(frozen=True)
class MissingWindows:
    """Consecutive windows that a roll-up lacks for one reason."""

    start: str
    end: str
    windows: int
    reason: MissingReason


@dataclass(frozen=True)
class LayoutChange:
    """What a window has, or lacks, that the roll-up's window before it did not."""

    window_start: str
    generations_added: tuple[int, ...] = ()  # by fingerprint
    generations_ended: tuple[int, ...] = ()
    segments_added: tuple[str, ...] = ()
    segments_dropped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rollup:
    windows_summed: int
    windows_in_span: int
    missing: tuple[MissingWindows, ...]
    changes: tuple[LayoutChange, ...] = ()


@dataclass(frozen=True, kw_only=True)
class RolledUp(Result):
    """The result of a span of windows. It is never stored."""

    rollup: Rollup


def result_from_json(document: bytes) -> Result:
    return msgspec.json.decode(document, type=Result)
