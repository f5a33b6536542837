"""Gets the deliveries of due windows: from the input, from `state`, or else from the relay."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from hushtally import storage
from hushtally.base.times import DAY, LATEST, format_time
from hushtally.config.cover import cover_mean
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Relay
from hushtally.database.relays import offered_since
from hushtally.deliveries.checking import check_file, checked_pages, head_of
from hushtally.deliveries.keeping import kept_folder, name_of
from hushtally.deliveries.keys import private_key_of
from hushtally.deliveries.link import RelayLink
from hushtally.deliveries.opening import Delivered
from hushtally.deliveries.terms import Acquaintance, send_terms
from hushtally.errors import ConfigError, HushtallyError, InputError, RelayError
from hushtally.privacy.ledger import Ledger
from hushtally.wire.delivery_files import DamagedDeliveryError, file_parts
from hushtally.wire.envelopes import ENVELOPES_PER_PAGE
from hushtally.wire.relay_pb2 import Crowd, Delivery

# A relay needs a moment to put a delivery in order, so a run that follows the close waits.
_JUST_CLOSED_SECONDS, _PATIENCE_SECONDS, _POLL_SECONDS = 300, 10, 0.25
_OVERDUE_SECONDS = 7 * DAY
_WAY_OUT = (
    "If the delivery is lost for good, `run` with --from and --skip-missing releases the window "
    "without it, marked as an outage"
)
_SPARE_ENVELOPES = 10_000_000
_log = logging.getLogger(__name__)


@dataclass
class Contacts:
    """What came of sending each relay its terms. A dry run sends none."""

    known: dict[str, Acquaintance] = field(default_factory=dict)
    failed: dict[str, HushtallyError] = field(default_factory=dict)


def contact_relays(ledger: Ledger, left_out: Iterable[str] = ()) -> Contacts:
    """Sends the terms. `left_out` are relays that have a metric which the configuration lacks."""
    contacts = Contacts()
    for name in left_out:
        contacts.failed[name] = RelayError(
            f"relay {name} keeps its earlier terms while one of its metrics is refused"
        )
    for name, relay in ledger.config.relays.items():
        try:
            if name not in contacts.failed:
                contacts.known[name] = send_terms(ledger, relay)
        except (RelayError, ConfigError) as error:
            contacts.failed[name] = error
    return contacts


class Fetcher:
    """Serves one run. With `scratch`, what it fetches goes to paths that start so."""

    def __init__(
        self,
        ledger: Ledger,
        contacts: Contacts,
        given: Iterable[str],
        *,
        skip_missing: bool,
        gives_up: bool,
        scratch: str | None,
    ) -> None:
        self._ledger, self._config, self._skip_missing = ledger, ledger.config, skip_missing
        self._known, self._failed = contacts.known, dict(contacts.failed)
        self._new_files = scratch or kept_folder(self._config)
        self._gives_up = gives_up
        self._has_key: set[str] = set()
        self._patience: float = _PATIENCE_SECONDS
        self._given = defaultdict(list)
        for path in given:
            crowd = head_of(path).crowd
            self._given[crowd.metric, crowd.window].append((path, crowd.fingerprint))

    def fetch(self, metric: RecordedMetric, window: int, fingerprint: int) -> Delivered | None:
        """None while the window has to wait. The window must have closed by this run's clock."""
        found = self._fetch_or_give_up(metric, Delivered.empty(metric, window, fingerprint))
        if found and found.outage_seconds:
            unneeded = self._seconds_before_it_joined(metric, window, fingerprint)
            return replace(found, outage_seconds=max(found.outage_seconds - unneeded, 0))
        return found

    def _seconds_before_it_joined(
        self, metric: RecordedMetric, window: int, fingerprint: int
    ) -> int:
        """Until a new generation's first terms, devices sent the older ones, and lost nothing."""
        with self._ledger.transaction() as connection:
            offered = offered_since(connection, metric.name)
        since = {
            each.fingerprint: offered.get(each.fingerprint, LATEST) if each.relay else 0
            for each in metric.at(window).mechanisms
        }
        is_first = since[fingerprint] == min(since.values())
        return 0 if is_first else max(since[fingerprint] - window, 0)

    def _fetch_or_give_up(self, metric: RecordedMetric, empty: Delivered) -> Delivered | None:
        window = empty.window
        if time.time() - metric.windows.closes(window) < _OVERDUE_SECONDS:
            return self._fetch(metric, empty)
        # One window that never comes would hold back all the metric's later ones for good.
        try:
            if delivered := self._fetch(metric, empty):
                return delivered
            problem = f"relay {empty.relay} has not delivered it, a week after its close"
        except (InputError, ConfigError) as error:
            if not self._gives_up:
                _log.warning("%s %s is overdue. %s", metric.name, format_time(window), _WAY_OUT)
                raise
            problem = str(error)
        ending = "Going on without its delivery" if self._gives_up else _WAY_OUT
        _log.warning("%s %s: %s. %s", metric.name, format_time(window), problem, ending)
        return empty if self._gives_up else None

    def _fetch(self, metric: RecordedMetric, empty: Delivered) -> Delivered | None:
        window, fingerprint = empty.window, empty.fingerprint
        relay, sigma = self._relay(empty.relay), self._ledger.cover_sigma(metric.name, fingerprint)
        crowd = Crowd(
            public_key=relay.public_key,
            metric=metric.name,
            fingerprint=fingerprint,
            cells=empty.cells,
            window=window,
        )
        if not (path := self._at_hand(crowd, metric)):
            # No delivery is given up for the failure of another request.
            if relay.name in self._failed and not self._gives_up:
                raise self._failed[relay.name]
            path, link = self._new_files + name_of(crowd), RelayLink(relay)
            try:
                delivery = self._ask(link, crowd, metric)
                if delivery is None:
                    return None
                if delivery.state != Delivery.READY:
                    return empty
                _check_size(delivery, metric, empty, sigma)
                _keep(link, delivery, path, sigma)
            except RelayError as error:
                self._failed[relay.name] = error  # or each metric would wait for its timeout
                raise
        return empty.holding(check_file(path, sigma), metric)

    def _relay(self, name: str) -> Relay:
        relay = self._config.relay(name)
        if name not in self._has_key:
            private_key_of(relay)
            self._has_key.add(name)
        return relay

    def _at_hand(self, crowd: Crowd, metric: RecordedMetric) -> str | None:
        kept = kept_folder(self._config) + name_of(crowd)
        others = metric.generations.keys() - {crowd.fingerprint}
        paths = [path for path, own in self._given[metric.name, crowd.window] if own not in others]
        paths += filter(storage.exists, [kept])
        heads = list(map(head_of, paths))
        for path, head in zip(paths, heads, strict=True):
            if head.crowd != crowd:
                raise InputError(
                    f"{path} was made for another key, generation or window; move it away"
                )
            if head != heads[0]:
                raise InputError(
                    f"{paths[0]} and {path} are different deliveries of one window, and a relay "
                    "makes only one; move the wrong one away"
                )
        return paths[0] if paths else None

    def _ask(self, link: RelayLink, crowd: Crowd, metric: RecordedMetric) -> Delivery | None:
        """The relay's final answer, with the outage of any part that it has lost."""
        name, closes = link.relay.name, metric.windows.closes(crowd.window)
        while _is_pending(delivery := link.delivery(crowd), closes):
            if self._patience <= 0 or time.time() - closes > _JUST_CLOSED_SECONDS:
                _log.info(
                    "%s %s waits for its delivery; relay %s has closed its windows through %s",
                    *(metric.name, format_time(crowd.window), name),
                    format_time(min(max(delivery.closed_through, 0), closes)),
                )
                return None
            self._patience -= _POLL_SECONDS
            time.sleep(_POLL_SECONDS)
        is_ready = delivery.state == Delivery.READY
        if delivery.state not in Delivery.State.values() or (is_ready and delivery.crowd != crowd):
            raise RelayError(f"relay {name} did not answer about the window that was asked for")
        first_told, told = self._known.get(name, (0, 0))
        loss = "has deleted the delivery" if delivery.state == Delivery.DELETED else ""
        # A relay that had the project earlier is another one, and holds only what it delivers.
        is_other = crowd.window < told if told > first_told else not is_ready
        if told != first_told and closes > first_told and is_other:
            loss = (
                f"has forgotten the project or is not the same relay (check relays.{name}.url), "
                "and so lacks envelopes"
            )
            lost = min(told - crowd.window, metric.windows.length)
            delivery.outage_seconds = max(delivery.outage_seconds, lost)
        if loss:
            problem = f"relay {name} {loss} of {metric.name} {format_time(crowd.window)}"
            if not self._skip_missing:
                raise InputError(
                    f"{problem}. Put a kept copy of the delivery in the input, or pass "
                    "--skip-missing to release the window without them, marked as an outage"
                )
            _log.warning("going on without missing reports: %s", problem)
        return delivery


def _is_pending(delivery: Delivery, closes: int) -> bool:
    is_early = delivery.state != Delivery.READY and delivery.closed_through < closes
    return is_early or delivery.state == Delivery.WAITING


def _check_size(delivery: Delivery, metric: RecordedMetric, of: Delivered, sigma: float) -> None:
    """Before any page is fetched, so that a relay cannot fill the disk."""
    each_device = metric.generations[of.fingerprint].mechanism.envelopes
    cover = cover_mean(sigma) * of.cells * len(of.means)
    most = _SPARE_ENVELOPES + 10 * (cover + each_device * (metric.expected_reports or 0))
    if (len(delivery.page_digests) - 1) * ENVELOPES_PER_PAGE >= most:
        raise InputError(
            f"the delivery of {metric.name} {format_time(of.window)} from relay {of.relay} has "
            f"more than {most:,} envelopes, so it was not fetched. If so many devices report, "
            f"raise metrics.{metric.name}.expected_reports"
        )


def _keep(link: RelayLink, delivery: Delivery, path: str, sigma: float) -> None:
    """The file appears only once the whole delivery has passed its checks."""
    crowd = delivery.crowd
    pages = (link.page(crowd, number) for number in range(len(delivery.page_digests)))
    try:
        storage.write(
            path, file_parts(delivery, checked_pages(delivery, pages, sigma)), private=True
        )
    except DamagedDeliveryError as error:
        raise InputError(
            f"the delivery of {crowd.metric} {format_time(crowd.window)} from relay "
            f"{link.relay.name} cannot be used: {error}. If that happens again, tell whoever runs "
            "the relay"
        ) from None
