"""Reads the TOML file into a Config. Every error names the key and the cure."""

import difflib
import math
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import MISSING, fields, replace
from decimal import Decimal
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hushtally.base.paths import is_url
from hushtally.base.text_files import read_text, read_values
from hushtally.base.times import LATEST, parse_span, parse_time
from hushtally.base.windows import Windows
from hushtally.config.model import Budget, Config, Metric
from hushtally.errors import ConfigError, HushtallyError, require
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.registry import mechanism_class

T = TypeVar("T")
_REQUIRED: Any = MISSING
_SCHEDULE_KEYS = ("start", "window", "lateness")
_TOP_KEYS = (*_SCHEDULE_KEYS, *(field.name for field in fields(Config)))
_METRIC_KEYS = (
    *_SCHEDULE_KEYS,
    *("end", "mechanism", "budget", "release_epsilon", "segments"),
    *("max_reports_per_client", "expected_reports"),
)
_KINDS: dict[object, str] = {
    bool: "true or false, without quotes",
    int: "a whole number",
    float: "a number without quotes",
    Decimal: "a number",
    str: "text in quotes",
    dict: "a table",
    tuple[str, ...]: 'a list of quoted strings, such as ["a", "b"]',
}


def load_config(path: str | PathLike[str], *, candidates: bool = True) -> Config:
    """Reads and validates a configuration file.

    Paths in the file are resolved against its folder. With `candidates=False`, as on a device,
    the candidate files are not read and need not exist. Raises UsageError if the file cannot be
    read, and ConfigError, naming the key, if it is invalid.
    """
    file = Path(path).absolute()
    try:
        document = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    with _prefixed(f"{path}: "):
        return _config(_Table(document, file.parent), candidates)


@contextmanager
def _prefixed(prefix: str) -> Iterator[None]:
    try:
        yield
    except HushtallyError as error:
        raise ConfigError(f"{prefix}{error}") from None


class _Table:
    def __init__(self, entries: Mapping[str, Any], folder: Path) -> None:
        self.entries = entries
        self.folder = folder

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.entries:
            if key not in known:
                near = difflib.get_close_matches(key.lower(), known, n=1)
                cure = (
                    f"did you mean {near[0]}?" if near else f"the valid keys are {', '.join(known)}"
                )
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

    def path(self, key: str, default: str = _REQUIRED) -> str:
        text = self.get(key, str, default)
        require(bool(text), key, "is empty; name a path")
        require(
            "\0" not in text, key, "contains a NUL character, which a path cannot have; remove it"
        )
        return text if is_url(text) else str(self.folder / text)

    def optional_path(self, key: str) -> str | None:
        return self.path(key) if key in self.entries else None

    def listed(self, key: str) -> tuple[str, ...]:
        """A list written in place, or the name of a file that holds it."""
        if isinstance(self.entries.get(key), str):
            return self.read(key, lambda name: read_values(self.folder / name))
        return self.get(key, tuple[str, ...], ())

    def tables(self, key: str) -> dict[str, "_Table"]:
        group = _Table(self.get(key, dict), self.folder)
        with _prefixed(f"{key}."):
            return {name: _Table(group.get(name, dict), self.folder) for name in group.entries}


def _config(top: _Table, candidates: bool) -> Config:
    top.allow_only(_TOP_KEYS)
    schedule = Windows(
        start=top.read("start", _fixed_time),
        length=top.span("window"),
        lateness=top.span("lateness", 0),
    )
    require(schedule.length > 0, "window", 'is zero; write a span such as "1d"')
    require(schedule.start >= 0, "start", "is before 1970; choose a later time")
    budgets, metrics, even = {}, {}, []
    for name, table in top.tables("budgets").items():
        with _prefixed(f"budgets.{name}."):
            budgets[name] = _budget(table)
    for name, table in top.tables("metrics").items():
        if table.entries.get("release_epsilon") == "even":
            even.append(name)
            table = _Table({**table.entries, "release_epsilon": 1}, table.folder)
        with _prefixed(f"metrics.{name}."):
            metrics[name] = _metric(name, table, schedule, candidates)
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
    shared = {
        name: replace(metrics[name], release_epsilon=_even_share(config, name, even))
        for name in even
    }
    return replace(config, metrics=metrics | shared)


def _fixed_time(moment: Any) -> int:
    if str(moment).strip().lower() == "now":
        raise ConfigError(
            '"now" would be a different time on every run; write a fixed time, such as 2026-01-31'
        )
    return parse_time(moment)


def _budget(table: _Table) -> Budget:
    table.allow_only([field.name for field in fields(Budget)])
    renews = table.entries.get("per", "lifetime") != "lifetime"
    return Budget(
        epsilon=table.get("epsilon", Decimal),
        per=table.span("per") if renews else None,
        reserve=table.get("reserve", Decimal, Decimal(0)),
    )


def _metric(name: str, table: _Table, schedule: Windows, candidates: bool) -> Metric:
    return Metric(
        name=name,
        mechanism=_mechanism(table, candidates),
        windows=Windows(
            start=table.read("start", _fixed_time, schedule.start),
            length=table.span("window", schedule.length),
            lateness=table.span("lateness", schedule.lateness),
            end=table.read("end", _fixed_time, LATEST),
        ),
        has_own_start="start" in table.entries,
        budget=table.get("budget", str),
        release_epsilon=table.get("release_epsilon", Decimal),
        segments=table.listed("segments"),
        max_reports_per_client=table.get("max_reports_per_client", int, 1),
        expected_reports=(
            table.get("expected_reports", int) if "expected_reports" in table.entries else None
        ),
    )


def _mechanism(table: _Table, candidates: bool) -> Mechanism:
    kind = mechanism_class(table.get("mechanism", str))
    table.allow_only([*(field.name for field in fields(kind)), *_METRIC_KEYS])
    settings: dict[str, Any] = {}
    for field in fields(kind):
        if field.name == "candidates" and not candidates:
            continue
        field_type: Any = field.type
        if field_type == tuple[str, ...] and field.name in table.entries:
            settings[field.name] = table.listed(field.name)
        else:
            settings[field.name] = table.get(field.name, field_type, field.default)
    mechanism = kind(**settings)
    # A server needs the candidates that a client can do without. Basic RAPPOR lists values instead.
    if candidates and "candidates" in settings and not settings.get("values"):
        require(
            bool(settings["candidates"]),
            "candidates",
            "is missing; name a file with one value on each line",
        )
    return mechanism


def _even_share(config: Config, name: str, even: Collection[str]) -> Decimal:
    """Each "even" metric gets an equal part of what is left, spread over its own windows."""
    key = f"metrics.{name}.release_epsilon"
    metric = config.metrics[name]
    budget = config.budgets[metric.budget]
    if budget.per is None:
        raise ConfigError(
            f'{key}: "even" needs a renewing budget; set budgets.{metric.budget}.per, '
            "or write a number"
        )
    peers = [each for each in config.metrics.values() if each.budget == metric.budget]
    windows = {each.name: -(-budget.per // each.windows.length) for each in peers}
    fixed = [each for each in peers if each.name not in even]
    left = Fraction(budget.epsilon) - Fraction(budget.reserve)
    left -= sum(Fraction(each.release_epsilon) * windows[each.name] for each in fixed)
    millionths = math.floor(left / (len(peers) - len(fixed)) / windows[name] * 10**6)
    require(
        millionths > 0,
        key,
        f'is "even", but the reserve and the fixed epsilons leave nothing of budget '
        f"{metric.budget}; lower them, or raise the budget",
    )
    return Decimal(millionths) / 10**6
