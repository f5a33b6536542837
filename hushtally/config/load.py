"""Reads the TOML file into a Config."""

import math
import os
import re
import tomllib
from dataclasses import fields, replace
from decimal import Decimal
from os import PathLike
from pathlib import Path

from hushtally.base.paths import is_url, with_home
from hushtally.base.text_files import read_text
from hushtally.config.derived import even_epsilon, with_tally_setting
from hushtally.config.device_total import check_device_total, device_total
from hushtally.config.metric_section import Inherited, read_metric
from hushtally.config.model import Budget, Config, Relay
from hushtally.config.relay_section import read_relay
from hushtally.config.section import TOP_KEYS, Section, prefixed
from hushtally.errors import ConfigError, HushtallyError, require


def load_config(
    path: str | PathLike[str],
    *,
    candidates: bool = True,
    bounded: bool = True,
    text: str | None = None,
) -> Config:
    """Reads and validates a configuration file, or `text` as though the file held it.

    Paths in the file are resolved against its folder. With `candidates=False`, as in the collector,
    the candidate files are not read and need not exist. With `bounded=False`, for planning, the
    metrics may be over `device_epsilon`. Raises UsageError if the file cannot be read, and
    ConfigError, naming the key, if it is invalid.
    """
    file = Path(with_home(str(path))).absolute()
    try:
        document = tomllib.loads(read_text(file) if text is None else text)
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}{_toml_cure(file, error)}") from None
    try:
        config = _config(Section(document, file.parent), candidates)
        if bounded:
            check_device_total(config)
    except HushtallyError as error:
        raise ConfigError(f"{path}: {error}") from None
    return config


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


def _config(top: Section, candidates: bool) -> Config:
    top.allow_only(TOP_KEYS)
    relays = _relays(top)
    inherited, budgets, metrics, even = Inherited.read(top, relays), {}, {}, []
    for name, table in top.tables("budgets").items():
        with prefixed(f"budgets.{name}."):
            budgets[name] = _budget(table)
    require(bool(budgets), "budgets", "is missing; add a [budgets.NAME] table with an `epsilon`")
    for name, table in top.tables("metrics").items():
        if table.entries.get("release_epsilon", "even") == "even":
            even.append(name)  # worked out below, once the other metrics are known
            table.entries = {**table.entries, "release_epsilon": 1}
        with prefixed(f"metrics.{name}."):
            metrics[name] = read_metric(name, table, inherited, budgets, candidates)
    rejected = top.place("rejected", "rejected")
    beside_rejected = f"{rejected}/.state" if is_url(rejected) else Path(rejected).parent / "state"
    config = Config(
        metrics=metrics,
        budgets=budgets,
        relays=relays,
        ledger=top.place("ledger", "ledger.db"),
        output=top.place("output", "releases"),
        rejected=rejected,
        state=top.place("state", str(beside_rejected)),
        complete_through=top.place("complete_through", None),
        retention=top.span("retention", None),
        archive=top.place("archive", None),
        enforce_cap=top.get("enforce_cap", bool, True),
        max_reports_per_address=top.read("max_reports_per_address", _address_limit, None),
        written_limits=frozenset(top.entries.keys() & {"enforce_cap", "max_reports_per_address"}),
        ledger_password=top.get("ledger_password", str, "") or None,
        notify=top.get("notify", str, None),
        serve_password=top.get("serve_password", str, None),
        max_clock_skew=top.span("max_clock_skew", Config.max_clock_skew),
        max_pause=top.span("max_pause", Config.max_pause),
        device_epsilon=top.get("device_epsilon", float, None),
    )
    if (file := config.complete_through) and os.path.isdir(file):  # noqa: PTH112 (never raises)
        raise ConfigError(
            "complete_through: is a folder; name the file that holds the time, such as "
            f"{Path(file, 'COMPLETE')}"
        )
    derived, total, bound = {}, device_total(config), config.device_epsilon
    for name, metric in metrics.items():
        window = metric.windows.length
        _refuse_months(top, "retention", window)
        with prefixed(f"budgets.{metric.budget}."):
            _refuse_months(top.tables("budgets")[metric.budget], "per", window)
        with prefixed(f"metrics.{name}."):
            if name in even:
                epsilon = even_epsilon(metric, budgets[metric.budget], metrics, even)
                metric = replace(metric, release_epsilon=epsilon)
            metric = replace(metric, device_total=total, device_epsilon=bound)
            derived[name] = with_tally_setting(metric, metric.tally)
    return replace(config, metrics=derived)


def _relays(top: Section) -> dict[str, Relay]:
    written, relays = top.entries.get("relays", {}), {}
    require(
        isinstance(written, dict)
        and all(
            re.fullmatch(r"[\w.-]+", k, re.ASCII) and type(v) is dict for k, v in written.items()
        ),
        "relays",
        "write each relay's keys under [relays.NAME], with a name of letters, digits, '_' and '-'",
    )
    for name, table in top.tables("relays").items():
        with prefixed(f"relays.{name}."):
            relays[name] = read_relay(name, table)
    return relays


def _address_limit(written: object) -> float:
    if written == "unlimited":
        return math.inf
    if type(written) is not int or written < 1:
        raise ConfigError(f'is {written!r}; write a whole number from 1 up, or "unlimited"')
    return written


def _budget(table: Section) -> Budget:
    table.allow_only([field.name for field in fields(Budget)])
    renews = table.entries.get("per", "lifetime") != "lifetime"
    return Budget(
        epsilon=table.get("epsilon", Decimal),
        per=table.span("per") if renews else None,
        reserve=table.get("reserve", Decimal, Decimal(0)),
        delta=table.get("delta", Decimal, None),
    )


def _refuse_months(table: Section, key: str, window: int) -> None:
    """Six minutes in place of six months would delete the reports, or renew a budget at once."""
    text = str(table.entries.get(key))
    if (few := re.fullmatch(r" *([1-9][0-9]?) ?m *", text)) and 60 * int(few[1]) < window:
        raise ConfigError(
            f'{key}: "{text}" is in minutes, and shorter than a window; write '
            f'"{30 * int(few[1])}d" for months, or "{60 * int(few[1])}s" if minutes are meant'
        )
