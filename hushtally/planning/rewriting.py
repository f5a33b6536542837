"""Writes new `one_in` and `release_epsilon` into a configuration's text, and keeps the rest."""

import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import tomlkit
from tomlkit.items import AoT, Table

from hushtally.config.model import Config, Metric
from hushtally.config.recorded import earlier_table, settings_of
from hushtally.mechanisms.interface import Mechanism


def rewritten(text: str, config: Config, fitted: Iterable[Metric]) -> str:
    """The text of `config`, with these in place of its metrics."""
    document: Any = tomlkit.parse(text)
    for new in fitted:
        old, table = config.metrics[new.name], document["metrics"][new.name]
        with comments_kept(table):
            if new.budget_terms.per is not None:
                table["release_epsilon"] = tomlkit.value(f"{new.release_epsilon:f}")
            if new.mechanism.one_in != old.mechanism.one_in:
                table["one_in"] = new.mechanism.one_in
                if old.mechanism.fingerprint in new.generations:
                    add_earlier(table, old.mechanism)
                drop_earlier(table, old, new.mechanism)
    return tomlkit.dumps(document)


@contextmanager
def comments_kept(table: Any) -> Iterator[None]:
    """A comment above the next table is, to the parser, the end of this one. It stays last."""
    body, after = _last_body(table), []
    while body and body[-1][0] is None:
        after.append(body.pop())
    yield
    _last_body(table).extend(reversed(after))


def add_earlier(table: Any, mechanism: Mechanism) -> None:
    """Adds the mechanism that the metric's table has, as an earlier generation."""
    written = tomllib.loads(earlier_table("m", settings_of(mechanism)))
    [settings] = written["metrics"]["m"]["earlier"]
    if "candidates" in settings:  # they may be a long list, in a file
        settings["candidates"] = table["candidates"].unwrap()
    if "earlier" not in table:
        has_header = isinstance(table, Table) and not table.is_super_table()
        table["earlier"] = tomlkit.aot() if has_header else tomlkit.array()
    table["earlier"].append(settings)


def drop_earlier(table: Any, metric: Metric, current: Mechanism) -> None:
    """Removes the earlier generation that is current again, if there is one."""
    for position, each in enumerate(metric.earlier):
        if each.mechanism.fingerprint == current.fingerprint:
            del table["earlier"][position]


def _last_body(table: Any) -> list[Any]:
    """The lines that end a table, which may be those of a table within it."""
    if isinstance(table, AoT) and table:
        return _last_body(table[-1])
    if not isinstance(table, Table):
        return []
    key, last = table.value.body[-1] if table.value.body else (None, None)
    is_section = isinstance(last, AoT | Table) and key is not None and not key.is_dotted()
    return _last_body(last) if is_section else table.value.body
