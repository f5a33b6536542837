"""What the ledger remembers of notifications: each finding, and who has received it."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from filelock import FileLock, Timeout
from sqlalchemy import Connection, func, insert, literal, select

from hushtally.database.connection import Database
from hushtally.database.schema import about, findings, notified

# As a finding, it is when `notify` was turned on. A recipient that has it has been seen before.
_START = "start"
_SENDING = int.from_bytes(b"hushsay")


class Finding(NamedTuple):
    """Something to tell. `name` is the same whenever it is found again."""

    name: str
    sentence: str = ""  # empty for a mere note that something was checked


def notifying_since(connection: Connection, now: float) -> float:
    """When `notify` was first on. The first call decides."""
    record(connection, Finding(_START), now)
    return float(connection.execute(select(findings.c.found).filter_by(name=_START)).scalar_one())


def is_recorded(connection: Connection, name: str) -> bool:
    return connection.scalar(select(findings.c.name).filter_by(name=name)) is not None


def names_like(connection: Connection, prefix: str) -> list[str]:
    is_alike = findings.c.name.startswith(prefix, autoescape=True)
    return list(connection.scalars(select(findings.c.name).where(is_alike)))


def record(connection: Connection, finding: Finding, now: float) -> bool:
    """Says whether the finding is new."""
    if is_new := not is_recorded(connection, finding.name):
        connection.execute(insert(findings).values(found=now, **finding._asdict()))
    return is_new


def unsent(connection: Connection, since: float, recipient: str | None = None) -> list[Finding]:
    """The findings since a time that a recipient has not had, oldest first. Without one, all."""
    had = select(notified.c.finding).where(notified.c.recipient == recipient)
    query = select(findings.c.name, findings.c.sentence).order_by("found", "name")
    query = query.where(findings.c.found >= since, findings.c.sentence != "")
    return list(map(Finding._make, connection.execute(query.where(findings.c.name.not_in(had)))))


def admit(connection: Connection, recipients: Collection[str]) -> None:
    """A new recipient is spared whatever has reached another one."""
    known = set(connection.scalars(select(notified.c.recipient).filter_by(finding=_START)))
    for recipient in set(recipients) - known:
        told = select(notified.c.finding, literal(recipient)).distinct()
        connection.execute(insert(notified).from_select(["finding", "recipient"], told))
        mark_sent(connection, recipient, _START)


def mark_sent(connection: Connection, recipient: str, name: str) -> None:
    row = {"recipient": recipient, "finding": name}
    if connection.scalar(select(notified.c.finding).filter_by(**row)) is None:
        connection.execute(insert(notified).values(**row))


def ledger_id(connection: Connection) -> str:
    return str(connection.execute(select(about.c.id)).scalar_one())


@contextmanager
def turn_to_send(database: Database) -> Iterator[bool]:
    """Gives False if another process is sending. A kill ends a turn, and no release needs one."""
    with ExitStack() as stack:
        if database.is_file:
            try:
                stack.enter_context(FileLock(f"{database.location}.notify-lock", timeout=0))
                is_ours = True
            except Timeout:
                is_ours = False
        else:
            connection = stack.enter_context(database.connect())
            is_ours = bool(connection.scalar(select(func.pg_try_advisory_xact_lock(_SENDING))))
        yield is_ours
