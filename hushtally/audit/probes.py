"""The values that a client is asked to randomize: easy ones, awkward ones and bad ones."""

import json
import unicodedata
from dataclasses import dataclass

from hushtally.config.model import Metric
from hushtally.manifest.document import as_given
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.interface import Mechanism
from hushtally.mechanisms.padded_set import PaddedSet
from hushtally.mechanisms.parts.domains import JOINER, AnyText, Choice, ItemSet, Range
from hushtally.mechanisms.set_hashing import SetHashing

# Not in NFC, and with characters of one to four bytes in UTF-8.
_AWKWARD_TEXT = "Cafe\u0301 \u20ac\U0001f600"
_OFF_EVERY_EDGE = 0.381966  # a share of a range at which no bucket is likely to end


@dataclass(frozen=True)
class Probe:
    """A value for the client, and what it must count as."""

    given: object  # as JSON holds it
    meant: str | None  # as `encode` takes it, or None if the client may pick any valid value
    is_bad: bool = False

    def __str__(self) -> str:
        text = json.dumps(self.given)
        return text if len(text) <= 40 else f"{text[:37]}..."


def probe_of(mechanism: Mechanism, text: str) -> Probe:
    """The probe for a valid value, which is written as `encode` takes it."""
    return Probe(as_given(text, mechanism.domain), text)


def is_hashed(mechanism: Mechanism) -> bool:
    """Whether the mechanism takes any text, or sets of it."""
    return mechanism.domain in (AnyText(), ItemSet(AnyText()))


def awkward_probes(mechanism: Mechanism) -> list[Probe]:
    """Valid values on which a client that handles the easy ones can still go wrong."""
    composed = unicodedata.normalize("NFC", _AWKWARD_TEXT)
    if isinstance(mechanism, SetHashing):
        too_many = JOINER.join(f"item{each}" for each in range(2 * mechanism.max_items + 1))
        return [Probe([], ""), Probe([_AWKWARD_TEXT], composed), probe_of(mechanism, too_many)]
    if isinstance(mechanism, PaddedSet):
        sets = "", mechanism.values[-1], JOINER.join(mechanism.values)
        return [probe_of(mechanism, each) for each in dict.fromkeys(sets)]
    match mechanism.domain:
        case AnyText():
            return [Probe(_AWKWARD_TEXT, composed), probe_of(mechanism, "\u20acx" * 70)]
        case Range(lowest, highest):
            inside = lowest + _OFF_EVERY_EDGE * (highest - lowest)
            if isinstance(mechanism, Histogram):
                inside = mechanism.bucket_edges[len(mechanism.bucket_edges) // 2]
            return [Probe(inside, repr(inside)), Probe(2 * highest - lowest, repr(highest))]
        case ItemSet(Choice(values)):
            return [probe_of(mechanism, JOINER.join(values[::3]))]
    return [probe_of(mechanism, each) for each in getattr(mechanism, "values", ())[-1:]]


def bad_probes(metric: Metric) -> list[Probe]:
    """No value at all, and one that the metric does not take."""
    wrong: object = 12
    match metric.mechanism.domain:
        case Range():
            wrong = "twelve"
        case Choice(values):
            wrong = max(values, key=len) + " (not listed)"
    meant = metric.default or "" if metric.mechanism.takes_sets else metric.default
    if meant and is_hashed(metric.mechanism):
        meant = unicodedata.normalize("NFC", meant)
    return [Probe(given, meant, is_bad=True) for given in (None, wrong)]
