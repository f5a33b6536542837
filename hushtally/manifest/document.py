"""The manifest: all that an app needs in order to report, and nothing of the server's.

Whole numbers that follow from an epsilon are written out, so that no client has to round an
exponential or format a float. docs/wire-format.md specifies the format.
"""

import math
import unicodedata
from collections.abc import Iterable, Iterator
from importlib.resources import files
from typing import Any

from hushtally.base.times import LATEST
from hushtally.base.toml_text import toml_key, toml_value
from hushtally.config.cover import configured_sigma, delivered_rho
from hushtally.config.device_total import shown_total
from hushtally.config.model import Config, Metric
from hushtally.errors import ConfigError
from hushtally.mechanisms.d_bit_flip import DBitFlip
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import REPORTING_DEFAULTS, Mechanism
from hushtally.mechanisms.local_hashing import LocalHashing
from hushtally.mechanisms.parts.domains import (
    JOINER,
    NO_NUMBER,
    Choice,
    Domain,
    ItemSet,
    Range,
    Table,
)
from hushtally.mechanisms.rappor import Rappor
from hushtally.mechanisms.set_hashing import SetHashing
from hushtally.mechanisms.subset_selection import SubsetSelection

FORMAT_VERSION = 2


def manifest_of(config: Config, *, strict: bool = True) -> dict[str, Any]:
    """The manifest as plain JSON values, with the metrics in order of name.

    Raises ConfigError, naming every such metric, if a client library could not report one
    faithfully. Without `strict` only what would weaken a relay's guarantee is refused, and a
    metric that has neither a default nor `optional` is written as optional.
    """
    metrics = [config.metrics[name] for name in sorted(config.metrics)]
    if faults := [*_relay_faults(metrics), *(_faults(metrics) if strict else ())]:
        raise ConfigError("\n".join(faults))
    return {
        "format_version": FORMAT_VERSION,
        "device_epsilon": config.device_epsilon,
        **_relay(config, metrics[0]),
        "metrics": {metric.name: _entry(metric) for metric in metrics},
    }


def manifest_schema() -> bytes:
    """The JSON Schema that every manifest of this format satisfies."""
    return (
        files("hushtally.manifest").joinpath(f"manifest-{FORMAT_VERSION}.schema.json").read_bytes()
    )


def _relay(config: Config, metric: Metric) -> dict[str, Any]:
    if not metric.mechanism.relay:
        return {}
    relay, budget = config.relay(metric.mechanism.relay), metric.budget_terms
    terms = {"epsilon": float(budget.epsilon), "delta": float(budget.delta or 0), "per": budget.per}
    return {"relay": {"url": relay.url, "public_key": relay.written_key, "budget": terms}}


def _relay_faults(metrics: list[Metric]) -> Iterator[str]:
    if not any(each.mechanism.relay for each in metrics):
        return
    ways: dict[str, list[str]] = {}
    for each in metrics:
        relay = each.mechanism.relay
        way = f"through relay {relay} under budget {each.budget}" if relay else "directly"
        ways.setdefault(way, []).append(each.name)
    budget = metrics[0].budget_terms
    if len(ways) > 1:
        listed = "; ".join(f"{way}: {', '.join(names)}" for way, names in ways.items())
        yield (
            "an app's metrics must all be direct, or all have one relay and one budget, but these "
            f"report {listed}. "
            "Give them the same `relay` and `budget`, or choose one app's metrics with --metric"
        )
    elif (rho := sum(map(delivered_rho, metrics))) > budget.accounting.limit(budget.epsilon):
        yield (
            f"budgets.{metrics[0].budget}.epsilon: is {budget.epsilon:f}, but these metrics' "
            f"deliveries would reveal {shown_total(float(budget.accounting.spent(rho)))} in its "
            "span, and a delivery cannot be withheld. Lower their `release_epsilon`, or leave it "
            "out for even shares"
        )


def _faults(metrics: list[Metric]) -> Iterator[str]:
    if undecided := [each.name for each in metrics if _may_stay_silent(each) and not each.optional]:
        yield (
            f"{', '.join(f'metrics.{name}' for name in undecided)}: whether a device sends a "
            "report would reveal whether it had a value. Set `default` to a value that means "
            '"nothing happened" or "unknown", or set optional = true if it is no secret which '
            "devices have a value"
        )
    for metric in metrics:
        if metric.segments and metric.other_segment is None:
            yield _lines_for_other_segment(metric)
        if metric.mechanism.field_names and metric.fixed is None and not metric.mechanism.lasting:
            yield _line_for_fixed(metric)
        lists = {"values": _values(metric.mechanism.domain), "segments": metric.segments}
        lists |= {f"fields.{name}": each for name, each in _fields(metric.mechanism.domain).items()}
        for key, texts in lists.items():
            for first, second in _equal_in_nfc(texts):
                yield (
                    f"metrics.{metric.name}.{key}: {first!a} and {second!a} are the same text in "
                    "Unicode's form NFC, so a client cannot tell them apart; remove one"
                )


def _lines_for_other_segment(metric: Metric) -> str:
    listed = toml_value(tuple(dict.fromkeys((*metric.segments, "other"))))
    in_file = '# and add the line "other" to the file of segments, if it lacks one'
    return (
        f"metrics.{metric.name}: a device whose segment is not set or not listed would send "
        f"nothing. Write this under [metrics.{toml_key(metric.name)}]:\n\n"
        + (
            f'other_segment = "other"  {in_file}\n'
            if metric.segment_lines
            else f'segments = {listed}\nother_segment = "other"\n'
        )
    )


def _line_for_fixed(metric: Metric) -> str:
    return (
        f"metrics.{metric.name}.fixed: is missing. A device reports an event after it happened, "
        "perhaps after an upgrade, and would blame the new version for the old one's crash. List "
        "the fields that must keep the value that they had when the period began, such as a "
        "version or an experiment's arm, and no field that is an event. Write fixed = [] if there "
        f"is none. If only the last field is an event, write this under "
        f"[metrics.{toml_key(metric.name)}]:\n\n"
        f"fixed = {toml_value(metric.mechanism.field_names[:-1])}\n"
    )


def _equal_in_nfc(texts: Iterable[str]) -> Iterator[tuple[str, str]]:
    seen: dict[str, str] = {}
    for text in texts:
        if (first := seen.setdefault(unicodedata.normalize("NFC", text), text)) != text:
            yield first, text


def _may_stay_silent(metric: Metric) -> bool:
    """Whether a device that recorded nothing has nothing to send. A set can be sent empty."""
    return metric.default is None and not metric.mechanism.takes_sets


def _entry(metric: Metric) -> dict[str, Any]:
    mechanism, domain, windows = metric.mechanism, metric.mechanism.domain, metric.windows
    lifetime = mechanism.lifetime_epsilon
    cover = mechanism.relay and {"cells": mechanism.shape[0], "sigma": configured_sigma(metric)}
    return {
        "description": metric.description,
        "mechanism": mechanism.name,
        "fingerprint": mechanism.fingerprint,
        "start": windows.start,
        "window": windows.length,
        "lateness": windows.lateness,
        "end": None if windows.end == LATEST else windows.end,
        "epsilon": mechanism.epsilon,
        "lifetime_epsilon": lifetime if math.isfinite(lifetime) else None,
        "identifies_device": mechanism.identifies_device,
        "lasting": mechanism.lasting,
        "one_in": mechanism.one_in,
        "possible_values": mechanism.possible_values,
        "segments": list(metric.segments),
        "other_segment": metric.other_segment,
        "kind": _KINDS.get(type(domain), "text"),
        "values": list(_values(domain)),
        "fields": [{"name": name, "values": list(each)} for name, each in _fields(domain).items()],
        "fixed": list(metric.fixed or ()),
        "range": [domain.lowest, domain.highest] if isinstance(domain, Range) else None,
        "default": None if metric.default is None else as_given(metric.default, domain),
        "optional": _may_stay_silent(metric),
        "parameters": _parameters(mechanism),
        **(cover or {}),
    }


_KINDS: dict[type[Domain], str] = {
    Choice: "choice",
    Range: "number",
    Table: "table",
    ItemSet: "set",
}


def _values(domain: Domain) -> tuple[str, ...]:
    single = domain.item if isinstance(domain, ItemSet) else domain
    return single.values if isinstance(single, Choice) else ()


def _fields(domain: Domain) -> dict[str, tuple[str, ...]]:
    fields = domain.fields if isinstance(domain, Table) else {}
    return {name: choice.values for name, choice in fields.items()}


def as_given(value: str, domain: Domain) -> object:
    """A value as an app would give it, from the text that `Mechanism.encode` takes."""
    match domain:
        case Range() if value != NO_NUMBER:
            return float(value)
        case Table():
            return dict(zip(domain.fields, value.split(JOINER), strict=True))
        case ItemSet():
            return domain.counted(value)
    return value


def _parameters(mechanism: Mechanism) -> dict[str, Any]:
    shared: dict[str, Any] = mechanism.parameters()
    for key in ("mechanism", "values", *REPORTING_DEFAULTS):
        shared.pop(key, None)
    match mechanism:
        case SubsetSelection():
            shared["subset_size"] = mechanism.subsets.size
        case Histogram() if mechanism.relay:
            return {"local_epsilon": mechanism.local_epsilon, "edges": list(mechanism.bucket_edges)}
        case Histogram():
            buckets, groups = mechanism.levels
            shared.pop("default", None)  # the entry has it
            shared |= {
                "edges": list(mechanism.bucket_edges),
                "group_size": mechanism.group_size,
                "groups": groups.choices,
                "bucket_subset_size": buckets.size,
                "group_subset_size": groups.size,
            }
        case LocalHashing() | SetHashing() | HeavyHitters():
            shared["buckets"] = mechanism.response.buckets
        case DBitFlip():
            del shared["maximum"]  # it is the top of `range`
        case Rappor(values=listed) if listed:
            shared |= {"bits": len(listed), "hashes": 1, "cohorts": 1, "hash": "python"}
    return shared
