"""Settles which of a run's windows have their deliveries, and which must wait."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from hushtally.base.times import format_time
from hushtally.base.windows import WindowKey
from hushtally.config.history import RecordedConfig, RecordedMetric
from hushtally.deliveries.fetching import Contacts, Fetcher
from hushtally.deliveries.opening import Delivered
from hushtally.deliveries.terms import terms_for
from hushtally.errors import ConfigError, HushtallyError, InputError, RelayError
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import charge_order

_log = logging.getLogger(__name__)


def relayed_in(metric: RecordedMetric, window: int) -> list[int]:
    """The fingerprints of the window's relayed generations."""
    return [each.fingerprint for each in metric.at(window).mechanisms if each.relay]


def has_direct(metric: RecordedMetric, window: int) -> bool:
    return not all(each.relay for each in metric.at(window).mechanisms)


def direct_metrics(ledger: Ledger) -> list[str]:
    """Those with a direct generation in some window that is still to be released."""
    names = []
    for name, metric in ledger.config.metrics.items():
        first = ledger.first_unsettled(name)
        if first in metric.windows and has_direct(metric, first):
            names.append(name)
    return names


@dataclass
class Relayed:
    """What a run has from relays. A problem there stops only the metrics that it concerns."""

    delivered: list[Delivered] = field(default_factory=list)
    held: set[WindowKey] = field(default_factory=set)  # due, but not to be released yet
    is_waiting: bool = False  # for a relay
    problems: dict[str, list[str]] = field(default_factory=dict)  # with the metrics that each stops

    def stop(self, metric: str, error: HushtallyError) -> None:
        self.problems.setdefault(str(error), []).append(metric)

    def raise_if_any(self) -> None:
        if self.problems:
            raise RelayError(
                "\n".join(
                    f"{problem}. Nothing more of {', '.join(names)} was released or charged"
                    if names
                    else problem
                    for problem, names in self.problems.items()
                )
            )


def gather(
    ledger: Ledger,
    fetcher: Fetcher,
    due: Sequence[WindowKey],
    incomplete: Collection[WindowKey],
    revision: int,
) -> Relayed:
    """`incomplete` are those of the due windows that still lack their direct input."""
    config, found, stopped = ledger.config, Relayed(), set()
    ordered = sorted(due, key=charge_order(config))
    for name, window in ordered:
        metric, own = config.metrics[name], []
        try:
            if name not in stopped and (name, window) not in incomplete:
                own = [fetcher.fetch(metric, window, each) for each in relayed_in(metric, window)]
        except (InputError, ConfigError) as error:
            found.stop(name, error)
            stopped.add(name)
        found.is_waiting |= None in own
        if None in own or name in stopped or (name, window) in incomplete:
            found.held.add((name, window))
            stopped.add(name)
        found.delivered += filter(None, own)
    found.held.update(_overtaking(ledger, ordered, found.held, revision))
    found.delivered = [e for e in found.delivered if (e.metric, e.window) not in found.held]
    return found


def _overtaking(
    ledger: Ledger, ordered: Sequence[WindowKey], held: Collection[WindowKey], revision: int
) -> list[WindowKey]:
    """The windows after a held one, in each budget that cannot pay for them all."""
    metrics, later = ledger.config.metrics, []
    for budget in {metrics[name].budget for name, _ in held}:
        own = [key for key in ordered if metrics[key[0]].budget == budget]
        account = ledger.account(budget, own[0][1], own[-1][1])
        if all(account.try_charge(at, revision, account.cost_of(metrics[n])) for n, at in own):
            continue
        first = next(position for position, key in enumerate(own) if key in held)
        if behind := [key for key in own[first:] if key not in held]:
            _log.warning(
                "%d window(s) wait for %s %s, because budget %s cannot pay for all of them",
                *(len(behind), own[first][0], format_time(own[first][1]), budget),
            )
            later += behind
    return later


def note_unsent_terms(ledger: Ledger, contacts: Contacts, found: Relayed, now: int) -> None:
    """A relay that is down fails the run, unless it has no work or its deliveries were at hand."""
    served = {each.relay for each in found.delivered}
    for name, error in contacts.failed.items():
        if name not in served and terms_for(ledger, ledger.config.relays[name], now).generations:
            found.problems.setdefault(str(error), [])
        elif str(error) not in found.problems:
            _log.warning("warning: the terms were not sent: %s", error)


def refuse_relayed(config: RecordedConfig, windows: Iterable[WindowKey]) -> None:
    """For a pipeline that has no deliveries."""
    for name, window in windows:
        if relayed_in(config.metrics[name], window):
            raise InputError(
                f"{name} {format_time(window)} has a relayed generation, and only `hushtally run` "
                "opens its deliveries. Nothing was charged. Leave the metric out of this "
                "pipeline's configuration, and release it with `run --relayed-only`"
            )
