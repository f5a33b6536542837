"""The estimator of heavy hitters: finds common strings by extending prefixes a byte at a time."""

import codecs
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from hushtally.base.arrays import Floats
from hushtally.base.hashing import keys_of
from hushtally.estimators import plausibility
from hushtally.estimators.cost import DecodingCost
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator, halvings
from hushtally.estimators.parts.hashed import reading_seconds, sums_at
from hushtally.estimators.parts.hashed_response import HashedCounts
from hushtally.mechanisms.heavy_hitters import CUT_PAD, WHOLE_PAD, HeavyHitters

# It makes a cut string longer than `max_length`, so that no whole one can look the same.
CUT_MARK = "…[cut]"
_MOST_QUIET_LEVELS = 16  # the search ends after so many in a row where no prefix stands out
_FALSE_STRING_RATE = 0.02  # the chance of publishing any string that nobody holds


class HeavyHittersEstimator(Estimator[HeavyHitters]):
    """Searches for strings above the threshold, and counts those that noise cannot explain."""

    @property
    def _hashed(self) -> HashedCounts:
        return HashedCounts(self.mechanism.response)

    @property
    def _width(self) -> int:
        """How many prefixes the search keeps at each level."""
        return min(max(math.ceil(1.5 / self.mechanism.threshold), 32), 1000)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        from scipy.special import ndtri  # SciPy is slow to import

        from hushtally.estimators.tails import p_values, selection_margin

        found = self._count(cells, noise, self._search(cells, noise))
        absent = np.sqrt(found.absent_variance + np.asarray(found.release_variance))
        chances, allowed = p_values(found, noise), _FALSE_STRING_RATE / len(found.raw)
        least = self.mechanism.threshold * found.total - 1.96 * found.std_error
        passing = np.flatnonzero((chances < allowed) & (found.raw >= least))
        kept = sorted(passing.tolist(), key=lambda i: -found.raw[i])
        published = found.only(kept).with_the_rest_unlisted(noise.variance * cells.size)
        # About the least count that would have been significant.
        significant = published.raw * ndtri(allowed) / ndtri(chances[kept])
        bar = np.maximum(significant, least[kept])
        margin = selection_margin(published.raw, published.std_error, bar)
        published = replace(published, selection_margin=margin)
        if (smallest_visible := 5 * float(absent.max())) > self.mechanism.threshold * found.total:
            reports = smallest_visible * noise.divisor * self.mechanism.one_in
            warning = f"strings with under about {reports:,.0f} reports may be missed"
            return replace(published, warnings=(warning,))
        return published

    def estimate_part(self, cells: Floats, noise: TallyNoise, values: Sequence[str]) -> Estimate:
        padded = [
            value.removesuffix(CUT_MARK).encode().ljust(self.mechanism.max_length + 1, CUT_PAD)
            if len(value.encode()) > self.mechanism.max_length
            else self.mechanism.padded(value)
            for value in values
        ]
        return self._count(cells, noise, padded)

    def _search(self, cells: Floats, noise: TallyNoise) -> list[bytes]:
        """Every way to end a prefix that was among the commonest of its length.

        An ended string is counted on the levels past its end, which had no part in choosing it.
        """
        levels, cohorts = self.mechanism.max_length, self.mechanism.cohorts
        quiet = 0
        ended, growing = self._endings([b""]), _next_bytes(b"")
        for level in range(levels):
            ended += self._endings(growing)
            if level == levels - 1 or quiet == _MOST_QUIET_LEVELS:
                break
            longer = [each + byte for each in growing for byte in _next_bytes(_unfinished(each))]
            # Ended strings are read too, so that the large ones among them are taken out.
            keys = keys_of([*longer, *(each[: level + 2] for each in ended)])
            counts, local, _ = self._hashed.read(
                cells[level], keys, noise.variance, level * cohorts
            )
            error = math.sqrt(local + self._hashed.variances(0, noise.variance)[1])
            # The largest of n normal errors is about sqrt(2 ln n) standard errors.
            by_chance = (math.sqrt(2 * math.log(len(longer))) + 0.5) * error + self._hashed.skew * 4
            quiet = 0 if counts[: len(longer)].max() > by_chance else quiet + 1
            best = np.argsort(-counts[: len(longer)], kind="stable")[: self._width]
            growing = [longer[each] for each in best.tolist()]
        return ended

    def _endings(self, prefixes: list[bytes]) -> list[bytes]:
        return [
            prefix.ljust(self.mechanism.max_length + 1, pad)
            for prefix in prefixes
            if not _unfinished(prefix)
            for pad in (WHOLE_PAD, CUT_PAD)
            if pad == WHOLE_PAD or len(prefix) > self.mechanism.max_length - 4
        ]

    def _count(self, cells: Floats, noise: TallyNoise, padded: list[bytes]) -> Estimate:
        levels, cohorts = self.mechanism.max_length, self.mechanism.cohorts
        hashed, total = self._hashed, float(cells.sum())
        texts = [each.rstrip(WHOLE_PAD + CUT_PAD) for each in padded]
        first_level = np.array([max(len(each) - 1, 0) for each in texts], np.int64)
        sums, absent, crowded = np.zeros((3, len(padded)))
        for level in range(levels):
            # Longer strings' prefixes are read as well, once each, to take out their collisions.
            prefixes = keys_of(each[: level + 2] for each in padded)
            keys, key_of = np.unique(prefixes, return_inverse=True)
            counts, local, _ = hashed.read(cells[level], keys, noise.variance, level * cohorts)
            # Cells that a large value shares are noisier than the rest, as much as they are fuller.
            own = sums_at(cells[level], keys, level * cohorts) * hashed.largest_weight**2
            usable = first_level <= level
            sums += usable * counts[key_of]
            absent += usable * local
            crowded += usable * np.maximum(own, local)[key_of]
        share = 1 - first_level / levels  # of the clients, whose level can be used
        raw = sums / share
        held = raw.clip(0, max(total, 0)) * (hashed.holder_variance + 1 - share) / share
        return Estimate(
            values=[
                text.decode() + CUT_MARK * each.endswith(CUT_PAD)
                for text, each in zip(texts, padded, strict=True)
            ],
            total=total,
            raw=raw,
            best=raw,  # the search selects large counts, so no prior can be learned from them
            local_variance=absent / share**2 + held,
            absent_variance=crowded / share**2,
            release_variance=hashed.variances(0, noise.variance)[1] * levels / share,
            largest_weight=hashed.largest_weight / share,
            skew=hashed.skew * levels,
            total_covariance=0,  # a count is read against its cohort's mean
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        table, rates = cells.reshape(-1, cells.shape[-1]), self.mechanism.response.rates
        return plausibility.implausible_groups(table, rates, "cohorts", noise)

    def decoding_cost(self) -> DecodingCost:
        """The cost when strings of the full length keep the search going to the last level."""
        levels, cohorts, buckets = self.mechanism.shape
        longer, ended = self._width * len(_next_bytes(b"")), self._width * (levels + 4)
        rows = min(math.ceil(2 / self.mechanism.threshold), ended)

        def reading(keys: int) -> float:
            return levels * (reading_seconds(cohorts, buckets, keys) + 2e-6 * keys)

        return DecodingCost(
            memory=24 * levels * cohorts * buckets + (longer + 4 * ended) * (200 + 2 * levels),
            seconds=reading(longer + ended // 2) + reading(ended),
            part_seconds=reading(rows),
            rows=rows,
            value_bytes=rows * levels,
            cure="raise `threshold`, or lower `max_length` or `cohorts`",
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        """The variances of a string of the full length, which only one level can count."""
        local, release = self._hashed.variances(reports, cell_variance)
        return local * self.mechanism.max_length, release * self.mechanism.max_length**2

    def error_profile(self, repeats: int) -> ErrorProfile:
        length = self.mechanism.max_length
        full = f"The error is for a string of all {length} bytes. A shorter one has less."
        return replace(self._hashed.error_profile(length), assumption=full)

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        return ({"cohorts": each} for each in halvings(self.mechanism.cohorts, 32))


def _unfinished(prefix: bytes) -> bytes:
    """The bytes of a last character that is not yet whole."""
    return prefix[codecs.utf_8_decode(prefix, "strict", False)[1] :]


@cache
def _next_bytes(unfinished: bytes) -> list[bytes]:
    """The bytes that can follow these and keep the text valid UTF-8."""
    valid = []
    for byte in (bytes([number]) for number in range(256)):
        try:
            _unfinished(unfinished + byte)
        except UnicodeDecodeError:
            continue
        valid.append(byte)
    return valid
