"""What the ledger remembers of relays: each one's key and age, and each generation's cover."""

from collections.abc import Iterable, Iterator

from sqlalchemy import Connection, Executable, insert, select, update

from hushtally.config.cover import configured_sigma
from hushtally.config.model import Config, Metric
from hushtally.database.schema import covers, relays
from hushtally.errors import ConfigError


def compare_relays(connection: Connection, config: Config) -> Iterator[Executable]:
    """What would record the relays in use. Raises ConfigError if one has another key."""
    known = {row.name: row.public_key for row in connection.execute(select(relays))}
    used = {each.relay for metric in config.metrics.values() for each in metric.mechanisms}
    for name, relay in config.relays.items():
        if name in used and name not in known:
            yield insert(relays).values(name=name, public_key=relay.written_key)
        elif known.get(name, relay.written_key) != relay.written_key:
            raise ConfigError(
                f"relays.{name}.public_key: changed since the ledger recorded it, and shipped apps "
                f'still encrypt to the old key. Put back "{known[name]}"'
                ", and give the new key a [relays.NAME] table of its own. A metric moves to that "
                "relay as a new generation"
            )


def compare_covers(
    connection: Connection, metrics: Iterable[Metric], *, lowers: bool
) -> Iterator[Executable]:
    """What would raise each remembered sigma to the configured one, or with `lowers` set it."""
    known = remembered_sigmas(connection)
    for key, sigma in configured_sigmas(metrics).items():
        own = {"metric": key[0], "fingerprint": key[1]}
        if key not in known:
            yield insert(covers).values(sigma=sigma, **own)
        elif sigma > known[key] or (lowers and sigma < known[key]):
            yield update(covers).filter_by(**own).values(sigma=sigma)


def configured_sigmas(metrics: Iterable[Metric]) -> dict[tuple[str, int], float]:
    """Of each relayed generation, by metric and fingerprint."""
    return {
        (metric.name, fingerprint): configured_sigma(own)
        for metric in metrics
        for fingerprint, own in metric.generations.items()
        if own.mechanism.relay and own.rho
    }


def remembered_sigmas(connection: Connection) -> dict[tuple[str, int], float]:
    return {(row.metric, row.fingerprint): row.sigma for row in connection.execute(select(covers))}


def oversized_covers(connection: Connection, metrics: Iterable[Metric]) -> Iterator[str]:
    """Describes each remembered sigma that is larger than the configuration needs."""
    known = remembered_sigmas(connection)
    for (name, fingerprint), sigma in configured_sigmas(metrics).items():
        if (largest := known.get((name, fingerprint), 0)) > sigma:
            yield (
                f"the cover of {name} (fingerprint {fingerprint}) goes down from sigma "
                f"{largest:.6g} to {sigma:.6g}, and the relay turns away apps that were shipped "
                "with the larger one"
            )


def first_since(connection: Connection, name: str, told: int) -> int:
    own = relays.c.name == name
    connection.execute(update(relays).where(own, relays.c.since.is_(None)).values(since=told))
    since: int | None = connection.scalar(select(relays.c.since).where(own))
    return told if since is None else since


def mark_offered(connection: Connection, generations: Iterable[tuple[str, int]], now: int) -> None:
    """Notes that a relay has the terms of these, unless it had them before."""
    for metric, fingerprint in generations:
        own = update(covers).filter_by(metric=metric, fingerprint=fingerprint, since=None)
        connection.execute(own.values(since=now))


def offered_since(connection: Connection, metric: str) -> dict[int, int]:
    """By fingerprint, when each relayed generation's first terms were taken."""
    rows = connection.execute(select(covers).filter_by(metric=metric))
    return {row.fingerprint: row.since for row in rows if row.since is not None}
