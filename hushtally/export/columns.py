"""The exported tables and their columns, which are the same for every target and window."""

import msgspec

from hushtally.results.csv_rows import columns_of
from hushtally.results.model import MeanRow, QuantileRow, Row

FORMAT_VERSION = 2  # a change of columns needs a new one, and a way to upgrade old exports


class WindowRow(msgspec.Struct, frozen=True, kw_only=True):
    """A released or withheld window. A withheld one has no result and no guarantee."""

    metric: str
    window_start: str
    window_end: str
    revision: int
    status: str
    times_released: int
    withheld_revision: int | None = None
    withheld_epsilon: float | None = None
    mechanism: str | None = None
    noisy_total: int | None = None
    unlisted_share: float | None = None
    unlisted_low: float | None = None
    unlisted_high: float | None = None
    chi_square: float | None = None
    degrees_of_freedom: int | None = None
    local_epsilon: float | None = None
    lifetime_local_epsilon: float | None = None
    release_epsilon: float | None = None
    delta: float | None = None
    rho: float | None = None
    max_reports_per_client: int | None = None
    tally: str | None = None
    noise: str | None = None
    noise_scale: float | None = None
    sensitivity: int | None = None
    l2_sensitivity: float | None = None
    budget: str | None = None
    budget_left: float | None = None
    lifetime_spend: float | None = None
    totals: str | None = None  # JSON, as are the next two
    generations: str | None = None
    warnings: str | None = None
    # With these, a later export sees what is outdated, deleted or another ledger's.
    estimates_rows: int = 0
    means_rows: int = 0
    quantiles_rows: int = 0
    ledger_id: str
    stamp: str
    outage_seconds: int | None = None  # last, since an upgrade from format 1 appends it


RESULT_TABLES = {
    "estimates": columns_of(Row),
    "means": columns_of(MeanRow),
    "quantiles": columns_of(QuantileRow),
}
# `windows` comes last, so that its row is written once the window's other rows are there.
TABLES = RESULT_TABLES | {"windows": columns_of(WindowRow)}
