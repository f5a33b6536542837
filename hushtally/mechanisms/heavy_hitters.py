"""Common strings that nobody listed, found by extending prefixes a byte at a time.

A string is cut to `max_length` bytes and padded with a byte that UTF-8 never uses. Each client
sends one prefix of that, of a random length, by local hashing.
"""

import codecs
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.errors import require
from hushtally.estimators.estimate import Estimate, Noise, Traits
from hushtally.mechanisms.interface import LocallyPrivate, check_range, halvings
from hushtally.mechanisms.parts.evidence import ANY_TWO, Evidence, clues_from, truth_rate
from hushtally.mechanisms.parts.hashed_response import HashedResponse
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, pick

# It makes a cut string longer than `max_length`, so that no whole one can look the same.
CUT_MARK = "…[cut]"
_WHOLE, _CUT = b"\xff", b"\xfe"
_INVENTION_RATE = 0.02  # the chance of publishing any string that nobody holds


@dataclass(frozen=True, kw_only=True)
class HeavyHitters(LocallyPrivate):
    name = "heavy_hitters"
    server_fields = ("threshold",)

    max_length: int
    threshold: float
    cohorts: int = 256

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range(self.max_length, "max_length", 1, 256)
        check_range(self.cohorts, "cohorts", 16, 4096)
        cure = f"is {self.threshold}; write a share from 0.0001 to 1, such as 0.01"
        require(1e-4 <= self.threshold <= 1, "threshold", cure)

    @property
    def _hashed(self) -> HashedResponse:
        return HashedResponse(self.local_epsilon, self.cohorts)

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.max_length * self.cohorts, positions=self._hashed.buckets)

    @property
    def shape(self) -> tuple[int, ...]:
        """Level i holds the prefixes of i + 2 bytes."""
        return (self.max_length, self.cohorts, self._hashed.buckets)

    @property
    def sensitivity(self) -> int:
        return 1

    def _padded(self, value: str) -> bytes:
        kept = value.encode()[: self.max_length].decode(errors="ignore")  # whole characters
        return kept.encode().ljust(self.max_length + 1, _WHOLE if kept == value else _CUT)

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        cohort = pick(coins.fresh(len(held)), self.layout.cohorts)
        pairs, pair_of = np.unique(
            held * self.max_length + cohort // self.cohorts, return_inverse=True
        )
        split = (divmod(pair, self.max_length) for pair in pairs.tolist())
        keys = keys_of(self._padded(values[value])[: level + 2] for value, level in split)
        index = self._hashed.randomize(keys[pair_of], cohort, coins)
        return Payloads.of(len(held), cohort=cohort, index=index)

    def tally(self, payloads: Payloads, cells: Ints) -> None:
        np.add.at(cells, (*np.divmod(payloads.cohort, self.cohorts), payloads.index), 1)

    def estimate(self, cells: Floats, noise: Noise) -> Estimate:
        from hushtally.estimators.tails import p_values  # keeps SciPy off devices

        found = self._count(cells, noise, self._search(cells, noise))
        error = np.sqrt(found.local_variance + np.asarray(found.release_variance))
        absent = np.sqrt(found.absent_variance + np.asarray(found.release_variance))
        significant = p_values(found, noise) < _INVENTION_RATE / len(found.raw)
        reaches = found.raw + 1.96 * error >= self.threshold * found.total
        kept = sorted(np.flatnonzero(significant & reaches).tolist(), key=lambda i: -found.raw[i])
        published = found.only(kept).with_the_rest_unlisted(noise.variance * cells.size)
        if (blind := 5 * float(absent.max())) > self.threshold * found.total:
            warning = f"a string held by fewer than about {blind:,.0f} reports may be missed"
            return replace(published, warnings=(warning,))
        return published

    def estimate_part(self, cells: Floats, noise: Noise, values: Sequence[str]) -> Estimate:
        padded = [
            value.removesuffix(CUT_MARK).encode().ljust(self.max_length + 1, _CUT)
            if len(value.encode()) > self.max_length
            else self._padded(value)
            for value in values
        ]
        return self._count(cells, noise, padded)

    def _search(self, cells: Floats, noise: Noise) -> list[bytes]:
        """Every way to end a prefix that was among the commonest of its length.

        An ended string is counted on the levels past its end, which had no part in choosing it.
        """
        width = min(max(math.ceil(1.5 / self.threshold), 32), 1000)
        ended, growing = self._endings([b""]), _next_bytes(b"")
        for level in range(self.max_length):
            ended += self._endings(growing)
            if level == self.max_length - 1:
                break
            longer = [each + byte for each in growing for byte in _next_bytes(_unfinished(each))]
            # Ended strings are read too, so that the large ones among them are taken out.
            keys = keys_of([*longer, *(each[: level + 2] for each in ended)])
            counts, _ = self._hashed.read(cells[level], keys, noise.variance, level * self.cohorts)
            best = np.argsort(-counts[: len(longer)], kind="stable")[:width]
            growing = [longer[each] for each in best.tolist()]
        return ended

    def _endings(self, prefixes: list[bytes]) -> list[bytes]:
        return [
            prefix.ljust(self.max_length + 1, pad)
            for prefix in prefixes
            if not _unfinished(prefix)
            for pad in (_WHOLE, _CUT)
            if pad == _WHOLE or len(prefix) > self.max_length - 4
        ]

    def _count(self, cells: Floats, noise: Noise, padded: list[bytes]) -> Estimate:
        hashed, total = self._hashed, float(cells.sum())
        texts = [each.rstrip(_WHOLE + _CUT) for each in padded]
        first_level = np.array([max(len(each) - 1, 0) for each in texts], np.int64)
        sums, absent, crowded = np.zeros((3, len(padded)))
        for level in range(self.max_length):
            # Longer strings' prefixes are read as well, once each, to take out their collisions.
            prefixes = keys_of(each[: level + 2] for each in padded)
            keys, key_of = np.unique(prefixes, return_inverse=True)
            counts, local = hashed.read(cells[level], keys, noise.variance, level * self.cohorts)
            # Cells that a large value shares are noisier than the rest, as much as they are fuller.
            rows = np.arange(self.cohorts)[:, None]
            read = cells[level][rows, buckets_of(keys, rows + level * self.cohorts, hashed.buckets)]
            own = read.sum(axis=0) * hashed.largest_weight**2
            usable = first_level <= level
            sums += usable * counts[key_of]
            absent += usable * local
            crowded += usable * np.maximum(own, local)[key_of]
        share = 1 - first_level / self.max_length  # of the clients, whose level can be used
        raw = sums / share
        held = raw.clip(0, max(total, 0)) * (hashed.holder_variance + 1 - share) / share
        return Estimate(
            values=[
                text.decode() + CUT_MARK * each.endswith(_CUT)
                for text, each in zip(texts, padded, strict=True)
            ],
            total=total,
            raw=raw,
            best=raw,  # strings that won a search are no sample to learn a prior from
            local_variance=absent / share**2 + held,
            absent_variance=crowded / share**2,
            release_variance=hashed.variances(0, noise.variance)[1] * self.max_length / share,
            largest_weight=hashed.largest_weight / share,
            skew=hashed.skew * self.max_length,
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """For a string of the full length, which only one level can count."""
        local, release = self._hashed.variances(reports, cell_variance)
        return local * self.max_length, release * self.max_length**2

    def traits(self, repeats: int) -> Traits:
        full = f"The error is for a string of all {self.max_length} bytes. A shorter one has less."
        return replace(self._hashed.traits(self.max_length), assumption=full)

    def evidence(self) -> Evidence:
        buckets = self._hashed.buckets

        def clues(sent: Payloads, value: str) -> Ints:
            levels = range(self.max_length)
            prefixes = keys_of(value.encode().ljust(level + 2, _WHOLE) for level in levels)
            own = buckets_of(prefixes[sent.cohort // self.cohorts], sent.cohort, buckets)
            return clues_from(sent.index == own)

        return Evidence(ANY_TWO, clues, truth_rate(self.epsilon, buckets))

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        return ({"cohorts": each} for each in halvings(self.cohorts, 32))


def _unfinished(prefix: bytes) -> bytes:
    """The bytes of a last character that is not yet whole."""
    return prefix[codecs.utf_8_decode(prefix, "strict", False)[1] :]


@cache
def _next_bytes(unfinished: bytes) -> list[bytes]:
    """Those that keep the text valid UTF-8."""
    valid = []
    for byte in (bytes([number]) for number in range(256)):
        try:
            _unfinished(unfinished + byte)
        except UnicodeDecodeError:
            continue
        valid.append(byte)
    return valid
