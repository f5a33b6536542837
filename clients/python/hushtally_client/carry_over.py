"""Opens what a `hushtally.Sender` or a `hushtally.Client` stored on a device."""

from __future__ import annotations

import base64
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from .manifest import Metric
from .state import SECRET_BYTES, Batch, State, Waiting

_PATIENCE_SECONDS = 2
_QUERIES = {
    "client": "SELECT CAST(state AS BLOB) FROM client",
    "counts_lost": "SELECT time FROM counts_lost",
    "stamped": "SELECT CAST(batch AS BLOB) FROM stamped ORDER BY number",
    "waiting": "SELECT CAST(report AS BLOB) FROM waiting ORDER BY number",
}
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError)


def from_sender(file: str, metrics: dict[str, Metric], now: float) -> State | None:
    """None if the device never had a Sender. Raises OSError if its file cannot be read now."""
    try:
        os.stat(file)
    except FileNotFoundError:
        return None
    try:
        rows = _read_tables(file)
    except sqlite3.Error as error:
        # SQLite reports damage as a plain DatabaseError, and all else as a subclass.
        if type(error) is sqlite3.DatabaseError:
            return _after_damage(now)
        raise OSError(f"cannot read {file}: {error}") from None
    saved = rows["client"]
    state = from_client(saved[0], now) if saved else State(os.urandom(SECRET_BYTES))
    if state.lost_at is None:
        state.lost_at = max(rows["counts_lost"], default=None)
    for body in rows["stamped"]:
        with suppress(*_MALFORMED):
            state.queue.append(_unsent(body, metrics, now))
    for body in rows["waiting"]:  # the newest comes last
        with suppress(*_MALFORMED):
            if (report := _report(body))["metric"] in metrics:
                state.waiting[report["metric"]] = Waiting(report)
    return state


def from_client(text: str | bytes, now: float) -> State:
    """From the text of `Client.state`. A window with any report in it counts as used."""
    try:
        saved = json.loads(text)
        if saved["format_version"] > 1:
            raise OSError("the state to carry over is from a later version of hushtally")
        state = State(base64.b64decode(saved["secret"], validate=True))
        if saved["format_version"] != 1 or len(state.secret) != SECRET_BYTES:
            return _after_damage(now)
        for name, sent in saved["sent"].items():
            spans = [(each, each) for each in sent.get("counts", ())] + sent.get("forgotten", [])
            state.used[name] = sorted((int(first), int(last)) for first, last in spans)
    except _MALFORMED:
        return _after_damage(now)
    return state


def _after_damage(now: float) -> State:
    state = State(os.urandom(SECRET_BYTES))
    state.lost_at = int(now)
    return state


def _read_tables(file: str) -> dict[str, list[Any]]:
    with closing(sqlite3.connect(file, _PATIENCE_SECONDS)) as db:
        db.execute("BEGIN")  # or a report could be read both as waiting and as stamped
        tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
        return {
            name: [value for (value,) in db.execute(query)] if name in tables else []
            for name, query in _QUERIES.items()
        }


def _unsent(body: bytes, metrics: dict[str, Metric], now: float) -> Batch:
    """A Sender's batch had no expiry, so its time to be delivered starts now."""
    reports = [_report(content) for field, content in _fields(body) if field == 1]
    latest = max(int(now), max(each["time"] for each in reports))
    expires = latest + max(each.window + each.lateness for each in metrics.values())
    return Batch(body, {each["metric"]: each["fingerprint"] for each in reports}, expires)


def _report(body: bytes) -> dict[str, Any]:
    fields = dict(_fields(body))
    packed, indexes = fields.get(8, b""), []
    while packed:
        index, packed = _varint(packed)
        indexes.append(index)
    return {
        "metric": fields[1].decode(),
        "time": fields.get(2, 0),
        "cohort": fields.get(3, 0),
        "index": fields.get(4, 0),
        "bits": fields.get(5, b"").hex(),
        "fingerprint": int.from_bytes(fields.get(6, b""), "little"),
        "segment": fields.get(7, b"").decode(),
        "indexes": indexes,
    }


def _fields(rest: bytes) -> Iterator[tuple[int, Any]]:
    """A protobuf message's fields by number, each as a whole number or as bytes."""
    while rest:
        tag, rest = _varint(rest)
        field, kind = divmod(tag, 8)
        number, rest = (4, rest) if kind == 5 else _varint(rest)
        if kind == 0:
            yield field, number
        elif kind in (2, 5) and number <= len(rest):
            yield field, rest[:number]
            rest = rest[number:]
        else:
            raise ValueError("the message is damaged")


def _varint(data: bytes) -> tuple[int, bytes]:
    """The first number, and the bytes after it."""
    number = 0
    for at, byte in enumerate(data[:10]):
        number |= (byte & 127) << 7 * at
        if byte < 128:
            return number, data[at + 1 :]
    raise ValueError("the message is damaged")
