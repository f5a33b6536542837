"""The ledger's tables. A change here needs a step in `migrations`."""

import io
import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    bindparam,
    select,
)

from hushtally.base.arrays import Ints

metadata = MetaData()

about = Table(
    "ledger",
    metadata,
    Column("format_version", Integer, nullable=False),
    Column("id", Text, primary_key=True),
    Column("created", BigInteger, nullable=False),
    # The latest time that is known to have come, against which a run checks its clock.
    Column("last_active", BigInteger, nullable=False),
)

# Every epsilon is a whole number of billionths. Sums of charges are in their budget's own units
# (see config/accounting.py), as text, since they have no bound.
budgets = Table(
    "budgets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("epsilon", BigInteger, nullable=False),
    Column("per", BigInteger),
    Column("reserve", BigInteger, nullable=False),
    Column("delta", Text),
    Column("spent_on_firsts", Text, nullable=False),
    Column("spent_on_revisions", Text, nullable=False),
)

metrics = Table(
    "metrics",
    metadata,
    Column("name", Text, primary_key=True),
    Column("parameters", Text, nullable=False),  # JSON: all that may never change
    Column("segments", Text, nullable=False),  # JSON
    Column("budget", Text, nullable=False),
    Column("first_window", BigInteger, nullable=False),
    # Windows before this time may have lost reports to retention.
    Column("pruned_before", BigInteger, nullable=False),
    Column("former_segments", Text, nullable=False),  # JSON: those that old windows keep
    Column("settings", Text, nullable=False),  # JSON: the rest, as the configuration last had it
)

# The mechanisms that a metric has had, numbered from 0 in the order that they were recorded.
generations = Table(
    "generations",
    metadata,
    Column("metric", Text, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("parameters", Text, nullable=False),  # JSON: all that may never change
    Column("ends", BigInteger),
    Column("settings", Text),  # JSON: every key, with lists in full
    Column("settings_digest", Text),
)

relays = Table(
    "relays",
    metadata,
    Column("name", Text, primary_key=True),
    Column("public_key", Text, nullable=False),  # base64
    Column("since", BigInteger),  # when the relay first had terms, as it first told this ledger
)

# The largest sigma that each relayed generation has had, which a shipped app may insist on.
covers = Table(
    "covers",
    metadata,
    Column("metric", Text, primary_key=True),
    Column("fingerprint", BigInteger, primary_key=True, autoincrement=False),
    Column("sigma", Double, nullable=False),
    Column("since", BigInteger),  # when the relay first took terms with this generation
)

# What `notify` has to tell, and who has been told. A recipient is a digest of a URL.
findings = Table(
    "findings",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sentence", Text, nullable=False),
    Column("found", Double, nullable=False),
)
notified = Table(
    "notified",
    metadata,
    Column("recipient", Text, primary_key=True),
    Column("finding", Text, primary_key=True),
)

# The releases' costs summed by budget and date, so that a check reads few rows.
charges = Table(
    "charges",
    metadata,
    Column("budget", Text, primary_key=True),
    Column("window_start", BigInteger, primary_key=True),
    Column("firsts", Text, nullable=False),
    Column("revisions", Text, nullable=False),
)

releases = Table(
    "releases",
    metadata,
    Column("metric", Text, primary_key=True),
    Column("window_start", BigInteger, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("withheld", Boolean, nullable=False),
    Column("published", Boolean, nullable=False),
    Column("read_at", Double, nullable=False),  # when the run listed its input
    Column("budget", Text, nullable=False),
    Column("epsilon", BigInteger, nullable=False),
    Column("budget_left", BigInteger, nullable=False),
    Column("lifetime_spend", Text, nullable=False),
    Column("sensitivity", BigInteger, nullable=False),
    Column("noise_scale", Double, nullable=False),
    # Only Gaussian noise has these three.
    Column("delta", Text),
    Column("rho", Text),
    Column("squared_sensitivity", BigInteger),
    Column("tally", Text, nullable=False),  # its kind
    Column("fingerprint", BigInteger, nullable=False),  # 0 in rows from before format 4
    Column("parts", Text, nullable=False),  # JSON, if it has several generations
    Column("segments", Text, nullable=False),  # JSON
    # For how long in the window devices could not deliver.
    Column("outage_seconds", BigInteger, nullable=False, default=0),
    # JSON: the variance of a relay's cover in each segment, if the tally has one.
    Column("cover_variance", Text, nullable=False, default="[]"),
    Column("cells", LargeBinary),  # the noisy tally: .npy under zlib
    Column("result", LargeBinary),  # the published JSON under zlib
)
# Answers "what is still due" without reading the tallies.
Index(
    "release_states",
    *releases.c["metric", "window_start", "revision", "withheld", "published", "read_at"],
)

_newer = releases.alias("newer")
is_current = ~releases.c.withheld & ~(
    select(_newer.c.revision)
    .where(
        _newer.c.metric == releases.c.metric,
        _newer.c.window_start == releases.c.window_start,
        _newer.c.revision > releases.c.revision,
        ~_newer.c.withheld,
    )
    .exists()
)


BY_KEY = (
    (releases.c.metric == bindparam("key_metric"))
    & (releases.c.window_start == bindparam("key_window"))
    & (releases.c.revision == bindparam("key_revision"))
)
WITHOUT_RESULT = select(*(column for column in releases.c if column.name != "result"))
WITHOUT_CELLS = select(*(each for each in releases.c if each.name not in ("result", "cells")))


def in_range(metric: str, since: int, before: int) -> ColumnElement[bool]:
    return (releases.c.metric == metric) & releases.c.window_start.between(since, before - 1)


def key_of(metric: str, window: int, revision: int) -> dict[str, object]:
    return {"key_metric": metric, "key_window": window, "key_revision": revision}


def pack_cells(cells: Ints) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, cells, allow_pickle=False)
    return zlib.compress(buffer.getbuffer(), 1)


def unpack_cells(packed: bytes) -> Ints:
    content = zlib.decompress(packed)
    start = content.index(b"\n", 10) + 1  # the header's one line follows ten bytes
    shape, is_fortran, dtype = _read_header(content[:start])
    cells = np.frombuffer(content, dtype, offset=start)
    return cells.reshape(shape, order="F" if is_fortran else "C").copy()


@lru_cache(maxsize=256)  # `np.load` spends most of its time on this
def _read_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    file = io.BytesIO(header)
    np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file)
