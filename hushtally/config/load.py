"""Reads the TOML file into a Config."""

import re
import tomllib
from dataclasses import fields, replace
from decimal import Decimal
from os import PathLike
from pathlib import Path

from hushtally.base.paths import is_url, with_home
from hushtally.base.text_files import read_text
from hushtally.base.windows import Windows
from hushtally.config.derived import even_epsilon, with_tally_setting
from hushtally.config.doubts import span_doubts
from hushtally.config.metric_section import read_metric
from hushtally.config.model import Budget, Config
from hushtally.config.section import TOP_KEYS, Doubts, Section, prefixed
from hushtally.errors import ConfigError, HushtallyError, require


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
        config = _config(Section(document, file.parent, doubts), candidates)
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


def _config(top: Section, candidates: bool) -> Config:
    top.allow_only(TOP_KEYS)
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
        with prefixed(f"budgets.{name}."):
            budgets[name] = _budget(table)
    for name, table in tables.items():
        if table.entries.get("release_epsilon") == "even":
            even.append(name)
            table.entries = {**table.entries, "release_epsilon": 1}
        with prefixed(f"metrics.{name}."):
            metrics[name] = read_metric(name, table, schedule, budgets, candidates)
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
        with prefixed(f"metrics.{name}."):
            if name in even:
                epsilon = even_epsilon(metric, budgets[metric.budget], metrics, even)
                metric = replace(metric, release_epsilon=epsilon)
            if "tally" in tables[name].entries:
                metric = with_tally_setting(metric, tables[name].get("tally", str))
        derived[name] = metric
    return replace(config, metrics=derived)


def _budget(table: Section) -> Budget:
    table.allow_only([field.name for field in fields(Budget)])
    renews = table.entries.get("per", "lifetime") != "lifetime"
    return Budget(
        epsilon=table.get("epsilon", Decimal),
        per=table.span("per") if renews else None,
        reserve=table.get("reserve", Decimal, Decimal(0)),
        delta=table.get("delta", Decimal) if "delta" in table.entries else None,
    )
