"""RAPPOR: a Bloom filter under permanent, then instantaneous, randomized response."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.base.checks import check_choice, check_listed, check_range
from hushtally.base.limits import MAX_BLOOM_ENTRIES, MAX_FIT_SIZE
from hushtally.errors import require
from hushtally.mechanisms.interface import Mechanism, Parameter
from hushtally.mechanisms.parts.bit_rates import BitRates
from hushtally.mechanisms.parts.bit_tallies import BitTally, least_noise_bit_tally
from hushtally.mechanisms.parts.list_tallies import HashedList, ListTally
from hushtally.mechanisms.parts.payloads import Layout, Payloads
from hushtally.mechanisms.parts.randomness import Coins, lasting_choice
from hushtally.mechanisms.parts.tally_kinds import PLAIN, TallyGoal, TallyKind
from hushtally.mechanisms.parts.tally_rules import TalliedByRule, TallyRule
from hushtally.mechanisms.parts.values import positions_in

DECODERS = ("empirical_bayes", "least_squares")


@dataclass(frozen=True, kw_only=True)
class Rappor(TalliedByRule, Mechanism):
    """A report is the client's cohort and a randomized Bloom filter of its value.

    With `values` this is basic RAPPOR, which has one bit for each value and no hashing.
    """

    name = "rappor"
    remembers_noise = True

    f: float
    p: float
    q: float
    bits: int = 0
    hashes: int = 1
    cohorts: int = 1
    hash: str = "python"
    candidates: tuple[str, ...] = ()
    decoder: str = "empirical_bayes"
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for key in "fpq":
            check_range(getattr(self, key), key, 0, 1)
        require(self.f < 1, "f", "is 1, so reports would say nothing about the values; try 0.5")
        require(
            abs(self.rates.gap) > 1e-6,
            "q",
            "equals p, so reports would say nothing about the values; try 0.75",
        )
        require(
            all(0 < rate < 1 for rate in (self.rates.when_clear, self.rates.when_set)),
            "f",
            "is 0 while p or q is 0 or 1, so a report could reveal its value; try f = 0.5",
        )
        require(
            self.f > 0 or not self.lasting,
            "lasting",
            "needs remembered noise, and RAPPOR has none while f is 0; try f = 0.5",
        )
        check_choice(self.decoder, "decoder", DECODERS)
        if self.values:
            check_listed(self.values, "values", at_least=1)
            require(
                self.bits in (0, len(self.values))
                and (self.hashes, self.cohorts, self.candidates) == (1, 1, ()),
                "values",
                "selects basic RAPPOR; remove bits, hashes, cohorts and candidates",
            )
            return
        require(self.bits != 0, "bits", "is missing; set it, or list `values` for basic RAPPOR")
        check_choice(self.hash, "hash", ("python", "cpp", "java"))
        check_range(self.bits, "bits", 2, 256 if self.hash == "python" else 1024)
        require(
            self.hash != "cpp" or self.bits <= 256 or self.bits in (512, 1024),
            "bits",
            "must be at most 256, or 512 or 1024, for the C++ client's hash",
        )
        check_range(self.hashes, "hashes", 1, min(8 if self._takes_two_bytes else 16, self.bits))
        check_range(self.cohorts, "cohorts", 1, 65_536)
        check_listed(self.candidates, "candidates", at_least=0)
        require(
            min(len(self.candidates), self.bits * self.cohorts) <= MAX_FIT_SIZE
            and len(self.candidates) * self.cohorts * self.hashes <= MAX_BLOOM_ENTRIES,
            "candidates",
            f"lists {len(self.candidates):,} values, which is too many to decode with so many bits "
            "and cohorts; shorten the list (see docs/limits.md)",
        )

    @property
    def _takes_two_bytes(self) -> bool:
        """Whether each hash uses two bytes of the digest instead of one."""
        return self.hash == "java" or self.bits > 256

    @property
    def width(self) -> int:
        """The number of bits in a report."""
        return len(self.values) or self.bits

    @property
    def rates(self) -> BitRates:
        return BitRates.of_rappor(self.f, self.p, self.q)

    @property
    def epsilon(self) -> float:
        return self.hashes * self.rates.log_odds_ratio

    @property
    def lifetime_epsilon(self) -> float:
        return 2 * self.hashes * math.log(2 / self.f - 1) if self.f else math.inf

    @property
    def possible_values(self) -> None:
        """Each report has fresh noise too, so one value can cost more than `epsilon`."""

    @property
    def identifies_device(self) -> bool:
        return self.f > 0 or self.cohorts > 1  # a device keeps its cohort

    @property
    def layout(self) -> Layout:
        return Layout(cohorts=self.cohorts, bits=self.width)

    @property
    def _rule(self) -> TallyRule:
        if self.tally_kind.fixes_list:
            signs = partial(Payloads.summed_signs, bits=self.width)
            return ListTally(self.hashed_list, self.tally_kind.size, signs)
        return BitTally(self.cohorts, self.width, self.tally_kind)

    @property
    def hashed_list(self) -> HashedList:
        return HashedList(
            candidates=len(self.candidates),
            cohorts=self.cohorts,
            columns=self.width,
            hashes=self.hashes,
            rates=self.rates,
            positions=lambda cohorts, some: self.candidate_bits[some, cohorts].swapaxes(0, 1),
        )

    def _own_parameters(self) -> dict[str, Parameter]:
        unused = ("bits", "hashes", "cohorts", "hash") if self.values else ("values",)
        return {key: each for key, each in super()._own_parameters().items() if key not in unused}

    def bloom_bits(self, values: Sequence[str], cohorts: Sequence[int]) -> Ints:
        """For each pair of a value and a cohort, the bit that each hash sets."""
        if self.values:
            return positions_in(self.values, values)[:, None]
        digests = b"".join(
            hashlib.md5(cohort.to_bytes(4, "big") + value.encode(), usedforsecurity=False).digest()
            for value, cohort in zip(values, cohorts, strict=True)
        )
        word = ">u2" if self.hash == "java" else "<u2" if self._takes_two_bytes else "u1"
        words = np.frombuffer(digests, word).reshape(-1, 16 // np.dtype(word).itemsize)
        return words[:, : self.hashes].astype(np.int64) % self.bits

    def encode(self, values: Sequence[str], held: Ints, coins: Coins) -> Payloads:
        clients = len(held)
        cohort = lasting_choice(coins, "cohort", clients, self.cohorts)
        pairs, pair_of = np.unique(held * self.cohorts + cohort, return_inverse=True)
        set_bits = self.bloom_bits(
            [values[i] for i in (pairs // self.cohorts).tolist()], (pairs % self.cohorts).tolist()
        )
        bloom = np.zeros((clients, self.width), np.bool_)
        np.put_along_axis(bloom, set_bits[pair_of], True, axis=1)
        kept = coins.remembered("permanent", [values[i] for i in held.tolist()], self.width)
        permanent = (kept < self.f / 2) | (bloom & (kept >= self.f))
        fresh = coins.fresh(clients, self.width)
        sent = np.where(permanent, fresh < self.q, fresh < self.p)
        return Payloads.of(clients, cohort=cohort, bits=sent)

    def least_noise_tally(self, goal: TallyGoal) -> TallyKind:
        if self.values:
            return least_noise_bit_tally(self.rates, self.width, goal)
        hashed, cell = self.hashed_list, goal.cell_variance(self.width + 1, self.width + 1)
        # Only the plain tally lets the decoder work with more candidates than it can solve for.
        if not hashed.is_solved:
            return PLAIN
        read = self.cohorts * self.hashes * cell * hashed.cell_weight**2 / hashed.signal**2
        fitted = hashed.variances(goal.reports, 0, 1)[0]
        fitted += read * (1 - hashed.density) / (1 - hashed.candidates / hashed.freedom)
        errors = {PLAIN: goal.error(fitted, cell * self.cohorts)} | hashed.errors(goal)
        return min(errors, key=errors.__getitem__)

    @cached_property
    def candidate_bits(self) -> Ints:
        """The bit that each candidate sets, by candidate, cohort and hash."""
        by_cohort = [
            self.bloom_bits(self.candidates, [cohort] * len(self.candidates))
            for cohort in range(self.cohorts)
        ]
        return np.stack(by_cohort, axis=1)
