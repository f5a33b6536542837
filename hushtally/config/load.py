"""Reads the TOML file into a Config. Every error names the key and the cure."""

import difflib
import math
import re
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields, replace
from datetime import date
from decimal import Decimal
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hushtally.base.checks import check_listed
from hushtally.base.limits import MAX_LISTED_VALUES
from hushtally.base.paths import is_url, with_home
from hushtally.base.text_files import read_text
from hushtally.base.times import LATEST, format_time, parse_loose_time, parse_span, parse_time
from hushtally.base.value_lists import parse_list
from hushtally.base.windows import Windows
from hushtally.config.derived import even_epsilon, with_tally_setting
from hushtally.config.doubts import as_inline_list, inline_list_doubts, path_doubt, span_doubts
from hushtally.config.model import Budget, Config, Generation, Metric
from hushtally.errors import ConfigError, HushtallyError, UsageError, require
from hushtally.mechanisms.interface import DERIVED_FIELDS, Mechanism
from hushtally.mechanisms.parts.domains import JOINER, ItemSet
from hushtally.mechanisms.registry import mechanism_class

T = TypeVar("T")
_REQUIRED: Any = MISSING
_SCHEDULE_KEYS = ("start", "window", "lateness")
_TOP_KEYS = (*_SCHEDULE_KEYS, *(field.name for field in fields(Config)))
_METRIC_KEYS = (
    *_SCHEDULE_KEYS,
    *("end", "mechanism", "budget", "release_epsilon", "segments"),
    *("max_reports_per_client", "expected_reports", "tally", "default", "optional"),
    *("other_segment", "earlier"),
)
_KINDS: dict[object, str] = {
    bool: "true or false, without quotes",
    int: "a whole number",
    float: "a number without quotes",
    Decimal: "a number",
    str: "text in quotes",
    dict: "a table",
    int | None: "a whole number",
    float | None: "a number without quotes",
    str | None: "text in quotes",
    tuple[float, ...] | None: "a list of numbers without quotes, such as [0, 10, 100]",
    tuple[str, ...]: 'a list of quoted strings, such as ["a", "b"]',
}


@dataclass
class Doubts:
    """What a valid configuration says that is unlikely to be meant. Each text starts with a key."""

    warnings: list[str]
    # Those of the warnings that a new ledger would fix for good, with a result known to be wrong.
    misread_starts: list[str]


def load_config(path: str | PathLike[str], *, candidates: bool = True) -> Config:
    """Reads and validates a configuration file.

    Paths in the file are resolved against its folder. With `candidates=False`, as on a device,
    the candidate files are not read and need not exist. Raises UsageError if the file cannot be
    read, and ConfigError, naming the key, if it is invalid.
    """
    return load_with_doubts(path, candidates=candidates)[0]


def load_with_doubts(
    path: str | PathLike[str], *, candidates: bool = True
) -> tuple[Config, Doubts]:
    """Like `load_config`, and also returns the warnings for the operator."""
    file, doubts = Path(with_home(str(path))).absolute(), Doubts([], [])
    try:
        document = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}{_toml_cure(file, error)}") from None
    try:
        config = _config(_Table(document, file.parent, doubts), candidates)
    except HushtallyError as error:
        key = str(error).partition(" ")[0]
        causes = (each.removeprefix(key) for each in doubts.warnings if each.startswith(key))
        raise ConfigError(f"{path}: {error}" + "".join(f". Note that{c}" for c in causes)) from None
    doubts.warnings = list(dict.fromkeys([*doubts.warnings, *span_doubts(config, document)]))
    return config, doubts


def _toml_cure(file: Path, error: tomllib.TOMLDecodeError) -> str:
    at = re.search(r"at line ([0-9]+)", str(error))
    line = read_text(file).split("\n")[int(at[1]) - 1 if at else -1]
    if "\\" in line:
        return "; in a path, write / for each backslash"
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return '; write straight quotes (") for the curly ones'
    if not line.replace("\t", "").isprintable():
        return "; the line has a hidden character, such as a no-break space, so type it again"
    if re.match(r"[^=#]+=\s*[^\s\"'\[]", line) and "overwrite" not in str(error):
        return '; put text and spans in quotes, as in "1d", and write numbers as 0.5 or 1000'
    return ""


@contextmanager
def _prefixed(prefix: str) -> Iterator[None]:
    try:
        yield
    except HushtallyError as error:
        raise ConfigError(f"{prefix}{error}") from None


class _Table:
    def __init__(
        self, entries: Mapping[str, Any], folder: Path, doubts: Doubts, prefix: str = ""
    ) -> None:
        self.entries = entries
        self.folder = folder
        self.doubts = doubts
        self.prefix = prefix

    def warn(self, key: str, *doubts: str) -> None:
        self.doubts.warnings += (f"{self.prefix}{key}: {doubt}" for doubt in doubts)

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.entries:
            if key not in known:
                near = difflib.get_close_matches(key.lower(), known, n=1)
                cure = (
                    f"did you mean {near[0]}?" if near else f"the valid keys are {', '.join(known)}"
                )
                if self.prefix and key in _TOP_KEYS:
                    cure = "move it above the first [table], since it belongs to the top level"
                raise ConfigError(f"{key}: is not a known key; {cure}")

    def read(self, key: str, convert: Callable[[Any], T], default: T = _REQUIRED) -> T:
        if key not in self.entries:
            require(default is not _REQUIRED, key, "is missing; add it")
            return default
        with _prefixed(f"{key}: "):
            return convert(self.entries[key])

    def get(self, key: str, kind: type[T], default: T = _REQUIRED) -> T:
        def convert(value: object) -> T:
            try:
                return msgspec.convert(value, kind)
            except msgspec.ValidationError:
                raise ConfigError(f"is {value!r}; write {_KINDS[kind]}") from None

        return self.read(key, convert, default)

    def span(self, key: str, default: int = _REQUIRED) -> int:
        return self.read(key, lambda text: parse_span(str(text)), default)

    def time(self, key: str, default: int = _REQUIRED) -> int:
        return self.read(key, lambda moment: self._fixed_time(key, str(moment)), default)

    def _fixed_time(self, key: str, text: str) -> int:
        if text.strip().lower() == "now":
            raise ConfigError(
                '"now" would be a different time on every run; write a fixed time, such as '
                "2026-01-31"
            )
        # Ledgers and devices hold the loose reading, so it stands wherever there is one.
        held = parse_loose_time(text)
        if held is None or held < 0:
            return parse_time(text)
        read_as = f"{text!r} is read as {format_time(held)}"
        try:
            meant = parse_time(text)
        except UsageError:
            self.warn(key, f"{read_as}; write that, or the time that you meant, in that form")
            return held
        if meant != held:
            self.warn(
                key,
                f"{read_as}, with the offset as the time of day. For midnight at that offset, "
                f"write {format_time(meant)}; if a ledger has the metric, write "
                f"{format_time(held)}",
            )
            if key == "start":
                self.doubts.misread_starts.append(self.doubts.warnings[-1])
        elif "W" in text.upper():
            self.warn(key, f"{read_as}, since ISO weeks start on Monday; write the date itself")
        return held

    def path(self, key: str, default: str = _REQUIRED) -> str:
        require(
            not isinstance(self.entries.get(key), date),
            key,
            "is a time, but this key takes a path; name a file that holds the time, in quotes",
        )
        text = self.get(key, str, default)
        require(bool(text), key, "is empty; name a path")
        require(
            "\0" not in text, key, "contains a NUL character, which a path cannot have; remove it"
        )
        path = text if is_url(text) else str(self.folder / with_home(text, self.folder))
        if key in self.entries and (doubt := path_doubt(key, text, path)):
            self.warn(key, doubt)
        return path

    def optional_path(self, key: str) -> str | None:
        return self.path(key) if key in self.entries else None

    def listed(self, key: str) -> tuple[str, ...]:
        """A list written in place or in a file, exactly as it is written."""
        return self.listed_or_csv(key, lambda lines, cells: False)

    def listed_or_csv(
        self, key: str, may_replace: Callable[[tuple[str, ...], tuple[str, ...]], bool]
    ) -> tuple[str, ...]:
        """Like `listed`, but takes a CSV file's values if they may replace its lines."""
        name = self.entries.get(key)
        if not isinstance(name, str):
            values = self.get(key, tuple[str, ...], ())
            self.warn(key, *inline_list_doubts(values, self.folder))
            return values
        path = self.path(key)
        try:
            listed = parse_list(read_text(path), path)
        except UsageError as error:
            cure = ""
            if is_url(name):
                cure = "; a list must be a local file"
            elif "cannot read" in str(error) and re.search(r"[,;|]|^[^./]*$", name):
                cure = f"; text in quotes names a file, so for values write {as_inline_list(name)}"
            raise ConfigError(f"{key}: {error}{cure}") from None
        if listed.csv_line and not may_replace(listed.lines, listed.values):
            self.warn(
                key,
                f"{listed.csv_line} is CSV, but each whole line of this list is a value, with its "
                "quotes and separators; list only the values, one on each line (under a new "
                "metric name, if the ledger has this one)",
            )
            return listed.lines
        self.warn(key, *listed.doubts)
        return listed.values

    def tables(self, key: str) -> dict[str, "_Table"]:
        group = _Table(self.get(key, dict), self.folder, self.doubts)
        with _prefixed(f"{key}."):
            return {
                name: _Table(group.get(name, dict), self.folder, self.doubts, f"{key}.{name}.")
                for name in group.entries
            }


def _config(top: _Table, candidates: bool) -> Config:
    top.allow_only(_TOP_KEYS)
    require(
        "start" in top.entries and "window" in top.entries,
        "window" if "start" in top.entries else "start",
        'is missing; add it above the first [table], as in start = 2026-01-31 and window = "1d"',
    )
    schedule = Windows(
        start=top.time("start"),
        length=top.span("window"),
        lateness=top.span("lateness", 0),
    )
    require(schedule.length > 0, "window", 'is zero; write a span such as "1d"')
    require(schedule.start >= 0, "start", "is before 1970; choose a later time")
    budgets, metrics, even, tables = {}, {}, [], top.tables("metrics")
    for name, table in top.tables("budgets").items():
        with _prefixed(f"budgets.{name}."):
            budgets[name] = _budget(table)
    for name, table in tables.items():
        if table.entries.get("release_epsilon") == "even":
            even.append(name)
            table.entries = {**table.entries, "release_epsilon": 1}
        with _prefixed(f"metrics.{name}."):
            metrics[name] = _metric(name, table, schedule, budgets, candidates)
    rejected = top.path("rejected", "rejected")
    beside_rejected = f"{rejected}/.state" if is_url(rejected) else Path(rejected).parent / "state"
    config = Config(
        metrics=metrics,
        budgets=budgets,
        ledger=top.path("ledger", "ledger.db"),
        output=top.path("output", "releases"),
        rejected=rejected,
        state=top.path("state", str(beside_rejected)),
        complete_through=top.optional_path("complete_through"),
        retention=top.span("retention") if "retention" in top.entries else None,
        archive=top.optional_path("archive"),
        enforce_cap=top.get("enforce_cap", bool, False),
        ledger_password=top.get("ledger_password", str, "") or None,
        max_clock_skew=top.span("max_clock_skew", 3600),
        max_pause=top.span("max_pause", Config.max_pause),
    )
    derived = {}
    for name, metric in metrics.items():
        with _prefixed(f"metrics.{name}."):
            if name in even:
                epsilon = even_epsilon(metric, budgets[metric.budget], metrics, even)
                metric = replace(metric, release_epsilon=epsilon)
            if "tally" in tables[name].entries:
                metric = with_tally_setting(metric, tables[name].get("tally", str))
        derived[name] = metric
    return replace(config, metrics=derived)


def _budget(table: _Table) -> Budget:
    table.allow_only([field.name for field in fields(Budget)])
    renews = table.entries.get("per", "lifetime") != "lifetime"
    return Budget(
        epsilon=table.get("epsilon", Decimal),
        per=table.span("per") if renews else None,
        reserve=table.get("reserve", Decimal, Decimal(0)),
        delta=table.get("delta", Decimal) if "delta" in table.entries else None,
    )


def _metric(
    name: str, table: _Table, schedule: Windows, budgets: Mapping[str, Budget], candidates: bool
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


def _earlier(table: _Table, candidates: bool) -> Iterator[Generation]:
    listed = table.entries.get("earlier", [])
    require(
        isinstance(listed, list) and all(isinstance(each, dict) for each in listed),
        "earlier",
        f"write each generation under [[{table.prefix}earlier]], with double brackets",
    )
    for number, entries in enumerate(listed, 1):
        prefix = f"earlier[{number}]."
        own = _Table(entries, table.folder, table.doubts, table.prefix + prefix)
        with _prefixed(prefix):
            for key in entries.keys() & {*_METRIC_KEYS} - {"mechanism", "end"}:
                raise ConfigError(f"{key}: is the metric's own; move it above the `earlier` tables")
            generation = Generation(_mechanism(own, candidates), own.time("end", LATEST))
        yield generation


def _mechanism(table: _Table, candidates: bool) -> Mechanism:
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


def _table_of_fields(table: _Table) -> dict[str, Any]:
    """A table is sent as one value, from the list of all combinations of its fields' values."""
    require("values" not in table.entries, "fields", "stands in for `values`; remove one of them")
    group = _Table(table.get("fields", dict), table.folder, table.doubts, f"{table.prefix}fields.")
    require(len(group.entries) > 1, "fields", "needs two fields or more; for one, write `values`")
    with _prefixed("fields."):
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


def _default(table: _Table, mechanism: Mechanism) -> str | None:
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
