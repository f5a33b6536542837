"""Reads a [metrics.NAME] table, with its mechanism and its earlier generations."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from decimal import Decimal
from itertools import product
from typing import Any, Self

from hushtally.base.checks import check_listed, check_range
from hushtally.base.limits import MAX_LISTED_VALUES
from hushtally.base.times import LATEST
from hushtally.base.windows import Windows
from hushtally.config.model import Budget, Generation, Metric
from hushtally.config.relay_section import cannot_relay, check_relayed, relay_named
from hushtally.config.section import Section, prefixed
from hushtally.config.watch import Watch
from hushtally.errors import ConfigError, require
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import DERIVED_FIELDS, Mechanism, check_local_epsilon
from hushtally.mechanisms.parts.domains import JOINER, NO_NUMBER, ItemSet
from hushtally.mechanisms.registry import mechanism_class

_METRIC_KEYS = (
    *("start", "window", "lateness", "end"),
    *("mechanism", "budget", "release_epsilon", "segments"),
    *("max_reports_per_client", "expected_reports", "tally", "default", "optional"),
    *("other_segment", "earlier", "fixed", "description", "watch"),
)
MAX_ONE_IN = 100_000
_LONGEST_DEFAULT_LATENESS = 6 * 3600


@dataclass(frozen=True, kw_only=True)
class Inherited:
    """The keys of the top level that a metric takes, unless it sets them itself."""

    start: int
    window: int
    lateness: int | None
    local_epsilon: float | None
    expected_reports: int | None
    relay: str
    relays: Collection[str]  # the names that `relay` may have

    @classmethod
    def read(cls, top: Section, relays: Collection[str]) -> Self:
        for key, example in (("start", "2026-01-31"), ("window", '"1d"')):
            cure = f"is missing; add it above the first [table], as in {key} = {example}"
            require(key in top.entries, key, cure)
        return cls(
            start=top.time("start"),
            window=top.span("window"),
            lateness=top.span("lateness", None),
            local_epsilon=top.get("local_epsilon", float, None),
            expected_reports=top.get("expected_reports", int, None),
            relay=relay_named(top, relays, ""),
            relays=relays,
        )

    def __post_init__(self) -> None:
        require(self.window > 0, "window", 'is zero; write a span such as "1d"')
        require(self.start >= 0, "start", "is before 1970; choose a later time")
        if self.local_epsilon is not None:
            check_local_epsilon(self.local_epsilon)
        if self.expected_reports is not None:
            check_range(self.expected_reports, "expected_reports", 1, 10**12)


def default_lateness(window: int) -> int:
    """Long enough for a retry that crosses the window's end, and short beside the window."""
    return min(window // 4, _LONGEST_DEFAULT_LATENESS)


def read_metric(
    name: str, table: Section, top: Inherited, budgets: Mapping[str, Budget], candidates: bool
) -> Metric:
    mechanism = _mechanism(table, candidates, top, relay_named(table, top.relays, top.relay))
    require(
        "budget" in table.entries or len(budgets) == 1,
        "budget",
        f"is missing, and there are several budgets; name one of: {', '.join(budgets)}",
    )
    budget = table.get("budget", str, next(iter(budgets)))
    require(
        budget in budgets,
        "budget",
        f"is {budget!r}; add a [budgets.{budget}] table, or name one of: {', '.join(budgets)}",
    )
    window = table.span("window", top.window)
    lateness = default_lateness(window) if top.lateness is None else top.lateness
    metric = Metric(
        name=name,
        mechanism=mechanism,
        windows=Windows(
            start=table.time("start", top.start),
            length=window,
            lateness=table.span("lateness", lateness),
            end=table.time("end", LATEST),
        ),
        earlier=tuple(_earlier(table, candidates, top.relays)),
        other_segment=table.get("other_segment", str, None),
        default=_default(table, mechanism),
        optional=table.get("optional", bool, False),
        fixed=table.get("fixed", tuple[str, ...], None),
        description=table.get("description", str, ""),
        watches=_watches(table, mechanism),
        has_own_start="start" in table.entries,
        budget=budget,
        budget_terms=budgets[budget],
        delta=budgets[budget].delta,
        release_epsilon=table.get("release_epsilon", Decimal),
        tally=table.get("tally", str, "open"),
        segments=table.listed("segments"),
        segment_lines=table.lines_of("segments"),
        max_reports_per_client=table.get("max_reports_per_client", int, 1),
        expected_reports=table.get("expected_reports", int, top.expected_reports),
    )
    check_relayed(metric)
    return metric


def _watches(table: Section, mechanism: Mechanism) -> tuple[Watch, ...]:
    written = table.entries.get("watch", [])
    listed = written if isinstance(written, list) else [written]
    require(
        all(isinstance(each, dict) for each in listed),
        "watch",
        'write a table or an array of them, such as { value = "yes", bad = "higher", '
        'across = "time" }',
    )
    watches: list[Watch] = []
    for number, entries in enumerate(listed, 1):
        own, key = Section(entries, table.folder), f"watch[{number}]" if number > 1 else "watch"
        with prefixed(f"{key}."):
            own.allow_only([each.name for each in fields(Watch)])
            require("bad" in entries, "bad", 'is missing; write "higher" or "lower"')
            require(
                "across" in entries, "across", 'is missing; write "time", "segments" or a field'
            )
            watch = Watch(
                bad=entries["bad"],
                across=own.get("across", str),
                value=own.get("value", str, None),
                field=own.get("field", str, None),
                quantile=own.get("quantile", float, None),
            )
            watch.check(mechanism, table.listed("segments"))
        require(watch not in watches, key, "repeats an earlier watch; remove it")
        watches.append(watch)
    return tuple(watches)


def _earlier(table: Section, candidates: bool, relays: Collection[str]) -> Iterator[Generation]:
    listed = table.entries.get("earlier", [])
    require(
        isinstance(listed, list) and all(isinstance(each, dict) for each in listed),
        "earlier",
        f"write each generation under [[{table.prefix}earlier]], with double brackets",
    )
    for number, entries in enumerate(listed, 1):
        prefix = f"earlier[{number}]."
        own = Section(entries, table.folder, table.prefix + prefix)
        with prefixed(prefix):
            allowed = {"mechanism", "end", *["default"] * _has_none(own)}
            for key in entries.keys() & {*_METRIC_KEYS} - allowed:
                raise ConfigError(f"{key}: is the metric's own; move it above the `earlier` tables")
            mechanism = _mechanism(own, candidates, None, relay_named(own, relays, ""))
            generation = Generation(mechanism, own.time("end", LATEST))
        yield generation


def _has_none(table: Section) -> bool:
    """This default alone belongs to a generation, because it adds a bucket."""
    entries = table.entries
    return entries.get("mechanism") == Histogram.name and entries.get("default") == NO_NUMBER


def _mechanism(table: Section, candidates: bool, top: Inherited | None, relay: str) -> Mechanism:
    """An earlier generation has no `top`, since it must not change when the top level does."""
    require(
        "noise_on" not in table.entries,
        "noise_on",
        'is replaced by `tally`; remove it, and give the metric tally = "least_noise" in place of '
        '"candidates", or the default, tally = "open", in place of "cells"',
    )
    kind = mechanism_class(table.get("mechanism", str))
    if relay and not kind.can_be_relayed:
        raise cannot_relay(kind.name)
    keys = [field for field in fields(kind) if field.name not in DERIVED_FIELDS]
    names = [field.name for field in keys]
    table.allow_only([*names, *["fields"] * ("values" in names), *_METRIC_KEYS])
    settings = _table_of_fields(table) if "fields" in table.entries else {}
    settings["relay"] = relay
    if "default" in names:
        settings["default"] = NO_NUMBER if _has_none(table) else None
    if "local_epsilon" in names and "local_epsilon" not in table.entries:
        where = "here or above the first [table]" if top else "here, as `earlier` inherits nothing"
        settings["local_epsilon"] = top and top.local_epsilon
        require(
            settings["local_epsilon"] is not None,
            "local_epsilon",
            f"is missing; add it {where}. Smaller is more private, and 2 is a common choice",
        )
    for field in keys:
        if field.name in settings:
            continue
        if field.name == "candidates" and not candidates:
            continue
        field_type: Any = field.type
        if field_type == tuple[str, ...] and field.name in table.entries:
            settings[field.name] = table.listed(field.name)
        else:
            settings[field.name] = table.get(field.name, field_type, field.default)
    check_range(settings["one_in"], "one_in", 1, MAX_ONE_IN)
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
    group = Section(table.get("fields", dict), table.folder, f"{table.prefix}fields.")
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
        'number, "none" for a histogram, or a value for each of a table\'s fields',
    )
    return text
