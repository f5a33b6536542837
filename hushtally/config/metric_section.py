"""Reads a [metrics.NAME] table, with its mechanism and its earlier generations."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import fields
from decimal import Decimal
from itertools import product
from typing import Any

from hushtally.base.checks import check_listed
from hushtally.base.limits import MAX_LISTED_VALUES
from hushtally.base.times import LATEST
from hushtally.base.windows import Windows
from hushtally.config.model import Budget, Generation, Metric
from hushtally.config.section import SCHEDULE_KEYS, Section, prefixed
from hushtally.errors import ConfigError, require
from hushtally.mechanisms.interface import DERIVED_FIELDS, Mechanism
from hushtally.mechanisms.parts.domains import JOINER, ItemSet
from hushtally.mechanisms.registry import mechanism_class

_METRIC_KEYS = (
    *SCHEDULE_KEYS,
    *("end", "mechanism", "budget", "release_epsilon", "segments"),
    *("max_reports_per_client", "expected_reports", "tally", "default", "optional"),
    *("other_segment", "earlier"),
)


def read_metric(
    name: str, table: Section, schedule: Windows, budgets: Mapping[str, Budget], candidates: bool
) -> Metric:
    mechanism, budget = _mechanism(table, candidates), table.get("budget", str)
    return Metric(
        name=name,
        mechanism=mechanism,
        windows=Windows(
            start=table.time("start", schedule.start),
            length=table.span("window", schedule.length),
            lateness=table.span("lateness", schedule.lateness),
            end=table.time("end", LATEST),
        ),
        earlier=tuple(_earlier(table, candidates)),
        other_segment=table.get("other_segment", str) if "other_segment" in table.entries else None,
        default=_default(table, mechanism),
        optional=table.get("optional", bool, False),
        has_own_start="start" in table.entries,
        budget=budget,
        delta=budgets[budget].delta if budget in budgets else None,
        release_epsilon=table.get("release_epsilon", Decimal),
        segments=table.listed("segments"),
        max_reports_per_client=table.get("max_reports_per_client", int, 1),
        expected_reports=(
            table.get("expected_reports", int) if "expected_reports" in table.entries else None
        ),
    )


def _earlier(table: Section, candidates: bool) -> Iterator[Generation]:
    listed = table.entries.get("earlier", [])
    require(
        isinstance(listed, list) and all(isinstance(each, dict) for each in listed),
        "earlier",
        f"write each generation under [[{table.prefix}earlier]], with double brackets",
    )
    for number, entries in enumerate(listed, 1):
        prefix = f"earlier[{number}]."
        own = Section(entries, table.folder, table.doubts, table.prefix + prefix)
        with prefixed(prefix):
            for key in entries.keys() & {*_METRIC_KEYS} - {"mechanism", "end"}:
                raise ConfigError(f"{key}: is the metric's own; move it above the `earlier` tables")
            generation = Generation(_mechanism(own, candidates), own.time("end", LATEST))
        yield generation


def _mechanism(table: Section, candidates: bool) -> Mechanism:
    kind = mechanism_class(table.get("mechanism", str))
    keys = [field for field in fields(kind) if field.name not in DERIVED_FIELDS]
    names = [field.name for field in keys]
    table.allow_only([*names, *["fields"] * ("values" in names), *_METRIC_KEYS])
    settings = _table_of_fields(table) if "fields" in table.entries else {}
    for field in keys:
        if field.name in settings:
            continue
        if field.name == "candidates" and not candidates:
            continue
        field_type: Any = field.type
        if field.name == "candidates":
            settings[field.name] = ()  # read below, once the other settings are known
        elif field_type == tuple[str, ...] and field.name in table.entries:
            settings[field.name] = table.listed(field.name)
        else:
            settings[field.name] = table.get(field.name, field_type, field.default)

    def is_free(*lists: tuple[str, ...]) -> bool:
        """Whether the ledger would fix none of these lists of candidates."""
        # Only the first release's sketches can have fixed a list that was read as whole lines.
        if "noise_on" not in settings:
            return True
        variants: list[dict[str, Any]] = [settings | {"candidates": each} for each in lists]
        kinds = (kind(**each).tally_kind for each in variants)
        return not any(each.fixes_list for each in kinds)

    if "candidates" in settings:
        settings["candidates"] = table.listed_or_csv("candidates", is_free)
    mechanism = kind(**settings)
    require(
        not (mechanism.field_names and isinstance(mechanism.domain, ItemSet)),
        "fields",
        "makes a table of single answers, and this mechanism takes a set; list `values` instead",
    )
    # A server needs the candidates that a client can do without. Basic RAPPOR lists values instead.
    if candidates and "candidates" in settings and not settings.get("values"):
        require(
            bool(settings["candidates"]),
            "candidates",
            "is missing; name a file with one value on each line",
        )
    return mechanism


def _table_of_fields(table: Section) -> dict[str, Any]:
    """A table is sent as one value, from the list of all combinations of its fields' values."""
    require("values" not in table.entries, "fields", "stands in for `values`; remove one of them")
    group = Section(table.get("fields", dict), table.folder, table.doubts, f"{table.prefix}fields.")
    require(len(group.entries) > 1, "fields", "needs two fields or more; for one, write `values`")
    with prefixed("fields."):
        columns = {name: group.listed(name) for name in group.entries}
        for name, values in columns.items():
            check_listed(values, name, at_least=1)
            for value in values:
                cure = f"lists {value!r}, but {JOINER} joins the fields; write another character"
                require(JOINER not in value, name, cure)
    size = math.prod(map(len, columns.values()))
    require(
        size <= MAX_LISTED_VALUES,
        "fields",
        f"make a table of {size:,} combinations, and the limit is {MAX_LISTED_VALUES:,}; list "
        "fewer values, or ask for some fields in a metric of their own",
    )
    combinations = tuple(map(JOINER.join, product(*columns.values())))
    return {"values": combinations, "field_names": tuple(columns)}


def _default(table: Section, mechanism: Mechanism) -> str | None:
    if (written := table.entries.get("default")) is None:
        return None
    text = None if isinstance(written, bool) else mechanism.domain.read(written)
    require(
        text is not None,
        "default",
        f"is {written!r}, which the metric cannot report; write one of its values, a number for a "
        "number, or a value for each of a table's fields",
    )
    return text
