"""The configuration as validated, immutable values that can be sent to Beam workers."""

import base64
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Self

from hushtally.base.checks import check_listed, check_range
from hushtally.base.limits import MAX_TALLY_CELLS
from hushtally.base.paths import is_inside, is_url
from hushtally.base.times import DAY, LATEST, format_time
from hushtally.base.windows import Windows
from hushtally.config.accounting import Accounting, rho_of
from hushtally.config.epsilon import check_epsilon
from hushtally.config.secrets import check_reference
from hushtally.config.watch import Watch
from hushtally.errors import ConfigError, UsageError, require
from hushtally.mechanisms.interface import Mechanism

_SAFE_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,98}[A-Za-z0-9_])?")
_PASSWORD_IN_URL = re.compile(r"^\w+://[^/@:]*:.*@|[?&]\w*password=", re.IGNORECASE)
_LEDGER_CURES = {
    "sqlite": "; remove sqlite:/// and write the path alone",
    "file": "; remove file:// and write the path alone",
    "postgres": "; write postgresql:// for postgres://",
    "postgresql": "; remove the driver's name after the +",
}
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Budget:
    """A limit on the total release epsilon of the metrics that use it.

    With `per`, the limit holds for the windows that start in any period of that length. Only
    revisions may spend `reserve`. A `delta` makes the noise Gaussian, and the accounting zCDP.
    """

    epsilon: Decimal
    per: int | None = None  # seconds; None is the lifetime
    reserve: Decimal = Decimal(0)
    delta: Decimal | None = None

    def __post_init__(self) -> None:
        check_epsilon(self.epsilon, "epsilon")
        check_epsilon(self.reserve, "reserve", allow_zero=True)
        require(self.reserve < self.epsilon, "reserve", f"must be below epsilon, {self.epsilon}")
        require(self.per != 0, "per", 'is zero; write a span such as "30d", or "lifetime"')
        require(
            self.delta is None
            or (self.delta.is_finite() and Decimal("1e-30") <= self.delta <= Decimal("0.01")),
            "delta",
            f"is {self.delta}; write a number from 1e-30 to 0.01 that is well below one over the "
            "number of devices, such as 1e-6, or leave it out for Laplace noise",
        )

    @property
    def accounting(self) -> Accounting:
        return Accounting(self.delta)


@dataclass(frozen=True)
class Relay:
    """Someone else's server, which holds encrypted answers and mixes in cover."""

    name: str
    url: str  # the project's, without a slash at its end
    public_key: bytes  # an uncompressed point of P-256
    # These two say where to find a secret, and never hold it.
    private_key: str
    token: str

    @property
    def written_key(self) -> str:
        """The public key as a configuration and a manifest write it."""
        return base64.b64encode(self.public_key).decode()


@dataclass(frozen=True)
class Generation:
    """A mechanism whose reports a metric takes, in the windows that start before `end`."""

    mechanism: Mechanism
    end: int = LATEST


@dataclass(frozen=True, kw_only=True)
class Metric:
    """One question that devices answer: its mechanism, its windows and the cost of a release.

    This is as it is configured. `history.RecordedMetric` adds what the ledger knows of its past.
    """

    name: str
    mechanism: Mechanism
    windows: Windows
    budget: str
    budget_terms: Budget
    release_epsilon: Decimal
    segments: tuple[str, ...] = ()
    segment_lines: frozenset[str] = field(default=frozenset(), compare=False)  # of their file
    max_reports_per_client: int = 1
    expected_reports: int | None = None
    other_segment: str | None = None
    earlier: tuple[Generation, ...] = ()
    has_own_start: bool = False
    default: str | None = None  # as `encode` takes it; sent when the app set nothing
    optional: bool = False
    delta: Decimal | None = None  # its budget's
    tally: str = "open"  # the setting by which the mechanism's kind of tally was chosen
    fixed: tuple[str, ...] | None = None  # a table's fields that keep their value for a period
    description: str = ""
    watches: tuple[Watch, ...] = ()
    # Of the whole file, so that they stay true where only some of its metrics are at work.
    device_total: float | None = field(default=None, compare=False)
    device_epsilon: float | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        require(
            bool(_SAFE_NAME.fullmatch(self.name)) and not _WINDOWS_DEVICE.fullmatch(self.name),
            "name",
            f"{self.name!r} is not safe as a folder's name; use up to 100 letters, digits, "
            "'_', '-' and '.', and start with a letter or a digit",
        )
        check_epsilon(self.release_epsilon, "release_epsilon")
        require(self.rho != 0, "release_epsilon", "is too small for this delta; raise it")
        require(
            self.default is None or not self.optional,
            "optional",
            "lets a device send nothing, and `default` says what it sends instead; remove one",
        )
        self._check_fixed()
        check_range(self.max_reports_per_client, "max_reports_per_client", 1, 10_000)
        if self.expected_reports is not None:
            check_range(self.expected_reports, "expected_reports", 1, 10**12)
        check_listed(self.segments, "segments", at_least=0)
        require(
            "" not in self.segments,
            "segments",
            'lists "", which results use for the total of all segments; remove it',
        )
        require(
            self.other_segment in (None, *self.segments),
            "other_segment",
            f"is {self.other_segment!r}; add it to `segments`",
        )
        require(
            len({each.fingerprint for each in self.mechanisms}) == len(self.mechanisms),
            "earlier",
            "two generations have the same fingerprint, so their reports cannot be told apart; "
            "remove the one that repeats the other's settings",
        )
        require(
            len(answers := {each.answer for each in self.mechanisms}) == 1,
            "earlier",
            f"the generations measure {' and '.join(sorted(answers))}, which cannot be added up; "
            "ask the new question under a new metric name",
        )
        require(self.windows.length > 0, "window", 'is zero; write a span such as "1d"')
        require(self.windows.start >= 0, "start", "is before 1970; choose a later time")
        require(self.windows.end > self.windows.start, "end", "must come after start")
        require(
            math.prod(self.shape) <= MAX_TALLY_CELLS,
            "mechanism",
            f"needs a tally of {math.prod(self.shape):,} cells, and the limit is "
            f"{MAX_TALLY_CELLS:,}; choose smaller sizes or fewer segments",
        )

    def _check_fixed(self) -> None:
        if not self.fixed:
            return
        fields = self.mechanism.field_names
        require(bool(fields), "fixed", "names fields of a table, and this is none; remove it")
        check_listed(self.fixed, "fixed", at_least=0)
        for name in self.fixed:
            require(name in fields, "fixed", f"lists {name!r}; the fields are {', '.join(fields)}")
        require(
            not self.mechanism.lasting,
            "fixed",
            "keeps a field as it was when the period began, and a lasting metric has no period; "
            "remove `fixed` if every field is a setting, and otherwise remove `lasting`",
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the tally. The first axis is the segment, and has length 1 without any.

        With several generations, a segment's row holds their parts end to end.
        """
        sizes = sum(math.prod(each.shape) for each in self.mechanisms)
        return (len(self.segments) or 1, *((sizes,) if self.earlier else self.mechanism.shape))

    @property
    def mechanisms(self) -> tuple[Mechanism, ...]:
        """Of each generation, the current one first."""
        return (self.mechanism, *(each.mechanism for each in self.earlier))

    @cached_property
    def generations(self) -> dict[int, Self]:
        """By fingerprint, the metric as it would be with that generation alone."""
        return {
            each.fingerprint: replace(self, mechanism=each, earlier=()) if self.earlier else self
            for each in self.mechanisms
        }

    def under(self, terms: Budget) -> Self:
        """The metric as it would be if its budget had these terms."""
        return replace(self, budget_terms=terms, delta=terms.delta)

    @property
    def sensitivity(self) -> int:
        """The most that one client's reports in one window can change the tally, in L1 norm.

        It is that of the current generation. Each of `generations` has its own.
        """
        return self.mechanism.sensitivity * self.max_reports_per_client

    @property
    def squared_sensitivity(self) -> int:
        """The square of the same in L2 norm. Equal reports add up in the same cells."""
        return self.mechanism.squared_sensitivity * self.max_reports_per_client**2

    @property
    def rho(self) -> int | None:
        """What a Gaussian release costs, in the units of `accounting`. None for Laplace noise."""
        return None if self.delta is None else rho_of(self.release_epsilon, self.delta)

    def window_at(self, time: int) -> int:
        """The start of the window that contains this time. Raises UsageError if there is none."""
        window = self.windows.containing(time)
        if window not in self.windows:
            limit = (
                f"starts at {format_time(self.windows.start)}; choose a later time"
                if window < self.windows.start
                else f"ends at {format_time(self.windows.end)}; choose an earlier time"
            )
            raise UsageError(f"{format_time(time)} is in no window of {self.name}, which {limit}")
        return window

    def segment_position(self, segment: str) -> int:
        """The segment's index in the tally. Raises UsageError if the metric does not list it."""
        listed = self.segments or ("",)
        if segment not in listed and self.other_segment is not None:
            return listed.index(self.other_segment)
        if segment not in listed:
            wanted = f"one of the segments {', '.join(listed)}" if self.segments else "no segment"
            raise UsageError(f"metric {self.name} takes {wanted}, not {segment!r}")
        return listed.index(segment)


@dataclass(frozen=True, kw_only=True)
class Config:
    """A whole, validated configuration. Its paths are absolute paths or URLs."""

    metrics: Mapping[str, Metric]
    budgets: Mapping[str, Budget]
    ledger: str
    output: str
    rejected: str
    state: str
    relays: Mapping[str, Relay] = field(default_factory=dict)
    complete_through: str | None = None
    retention: int | None = None
    archive: str | None = None
    ledger_password: str | None = None  # where to find it; never the password itself
    serve_password: str | None = None  # likewise
    notify: str | None = None  # likewise, for Apprise URLs
    max_clock_skew: int = 3600
    enforce_cap: bool = True
    max_reports_per_address: float | None = None  # infinite for "unlimited"; None is the default
    written_limits: frozenset[str] = frozenset()  # which of those two keys the file has
    max_pause: int = 35 * DAY
    device_epsilon: float | None = None  # the bound on the device total

    def __post_init__(self) -> None:
        require(bool(self.metrics), "metrics", "is empty; add a [metrics.NAME] table")
        require(
            self.device_epsilon is None or 0 < self.device_epsilon < math.inf,
            "device_epsilon",
            f"is {self.device_epsilon}; write a finite number above 0, or leave it out",
        )
        folders: set[str] = set()
        for name, metric in self.metrics.items():
            require(
                metric.budget_terms == self.budgets.get(metric.budget)
                and metric.delta == metric.budget_terms.delta,
                f"metrics.{name}",
                "must have the terms and the delta of its budget",
            )
            require(
                name.lower() not in folders,
                f"metrics.{name}",
                "differs from another metric only in letter case, so on some systems both would "
                "share one folder; rename it",
            )
            folders.add(name.lower())
        self._check_ledger()
        private = {"rejected": self.rejected, "state": self.state, "archive": self.archive}
        for key, reference in (("serve_password", self.serve_password), ("notify", self.notify)):
            if reference is not None:
                check_reference(key, reference)
                if reference.startswith("file:"):
                    private[key] = reference.removeprefix("file:")
        for name, relay in self.relays.items():
            for key, place in (("private_key", relay.private_key), ("token", relay.token)):
                if place.startswith("file:"):
                    private[f"relays.{name}.{key}"] = place.removeprefix("file:")
        for key, folder in private.items():
            require(
                not (folder and is_inside(folder, self.output)),
                key,
                "must stay private, and `output` is for publishing; choose a folder outside "
                "`output`",
            )
        require(
            not is_inside(self.ledger, self.output),
            "ledger",
            "must be kept even if the published files are deleted; choose a path outside `output`",
        )
        require(
            not is_inside(self.output, self.rejected),
            "output",
            "is for publishing, and `rejected` must stay private; choose a folder outside "
            "`rejected`",
        )

    def _check_ledger(self) -> None:
        # These messages quote nothing, in case a password was written by mistake.
        require(
            not is_url(self.ledger) or self.ledger.startswith("postgresql://"),
            "ledger",
            "must be the path of a SQLite file or a postgresql:// URL"
            + _LEDGER_CURES.get(re.split(r"[:+]", self.ledger)[0], ""),
        )
        require(
            not (is_url(self.ledger) and _PASSWORD_IN_URL.search(self.ledger)),
            "ledger",
            "contains a password, which would be stored in Beam's job graph; remove it from the "
            "URL and set ledger_password",
        )
        if self.ledger_password is not None:
            check_reference("ledger_password", self.ledger_password)

    @property
    def longest_pause(self) -> int:
        """A clock that is further ahead of the last run is not believed."""
        return max(self.max_pause, *(2 * each.windows.length for each in self.metrics.values()))

    @property
    def addresses_are_unlimited(self) -> bool:
        return self.max_reports_per_address == math.inf

    def address_limit(self, metric: Metric) -> float:
        """The most reports that count from one address in one of the metric's windows.

        By default they move an estimate by about a standard error, and one device always fits.
        """
        one_in = max(each.one_in for each in metric.mechanisms)  # the weight of a forged report
        by_size = math.ceil(math.sqrt((metric.expected_reports or 0) / one_in) / 2)
        return self.max_reports_per_address or max(20, by_size, metric.max_reports_per_client)

    def relay(self, name: str) -> Relay:
        """Raises ConfigError if a retired generation's relay has been removed from the file."""
        if name not in self.relays:
            raise ConfigError(
                f"relays.{name}: is missing, and a retired generation still has windows there; "
                "put the table back until they are released"
            )
        return self.relays[name]

    def metric(self, name: str) -> Metric:
        """The metric with this name. Raises UsageError if there is none."""
        if name not in self.metrics:
            raise UsageError(
                f"no metric is named {name!r}; choose one of: {', '.join(self.metrics)}"
            )
        return self.metrics[name]
