"""The estimator of RAPPOR."""

from collections.abc import Iterator
from dataclasses import replace

from hushtally.base.arrays import Floats
from hushtally.estimators import plausibility
from hushtally.estimators.cost import MOST_CACHED_COUNTS, DecodingCost, most_rounds
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.unary_encoding import UnaryEncodingEstimator
from hushtally.mechanisms.rappor import Rappor


class RapporEstimator(UnaryEncodingEstimator[Rappor]):
    """Fits the candidates to the Bloom filters' sums. Basic RAPPOR reads each value's own bit."""

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        rappor = self.mechanism
        if rappor.values:
            return super().estimate(cells, noise)
        from hushtally.estimators.parts.bloom import fit_candidates  # SciPy is slow to import

        return fit_candidates(
            rappor.candidates, rappor.candidate_bits, self._bits, cells, noise, rappor.decoder
        )

    def anomalies(self, cells: Floats, noise: TallyNoise, estimate: Estimate) -> Iterator[str]:
        rappor = self.mechanism
        return plausibility.implausible_bits(cells, rappor.rates, rappor.hashes, "cohorts", noise)

    def decoding_cost(self) -> DecodingCost:
        rappor, cost = self.mechanism, super().decoding_cost()
        if rappor.values:
            return cost
        counts, equations = len(rappor.candidates) + 1, rappor.bits * rappor.cohorts
        per_count = rappor.cohorts * rappor.hashes
        side, entries = min(counts, equations), counts * per_count + equations
        rounds = 3 if rappor.decoder == "least_squares" else most_rounds(side) + 2
        products = side * entries  # of the sparse design with a dense matrix
        if counts > equations:
            each_round, matrices = 3e-8 * entries * per_count + 2e-5 * counts, 1.0
        elif counts > MOST_CACHED_COUNTS:
            each_round, matrices = 2 * (3e-9 * products + 2e-8 * counts * equations), 1.0
        else:
            each_round, matrices = 0, 2.0
        each_round += 5e-11 * side**3 + 5e-8 * side**2 + 1e-5 * counts
        once = 3e-6 * entries + 9e-9 * products + 8e-8 * counts * equations + 3e-4 * counts
        # The Bloom filters' temporary copies are freed before the matrix is made.
        filters = max(110 * entries, 60 * entries + 8 * matrices * side**2)
        return replace(
            cost,
            memory=filters + 80 * equations + 5000 * counts + min(64 * counts * equations, 2e8),
            seconds=0.05 + once + rounds * each_round,
            cure="list fewer `candidates`, or lower `cohorts`, `bits` or `hashes`",
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        rappor = self.mechanism
        if rappor.values:
            return super().variances(reports, cell_variance)
        # A candidate is read from the distinct bits that it sets, against the cohort's other bits.
        used = rappor.bits * (1 - (1 - 1 / rappor.bits) ** rappor.hashes)
        fitted = min(len(rappor.candidates) / (rappor.cohorts * rappor.bits), 0.9)
        information = used * (1 - used / rappor.bits) * (1 - fitted)
        local = reports * rappor.rates.variance(0.0) / information
        return (local, rappor.cohorts * cell_variance * self._bits.sign_weight**2 / information)

    def error_profile(self, repeats: int) -> ErrorProfile:
        return self._bits.error_profile(repeats, self.mechanism.hashes)

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        rappor = self.mechanism
        bits = rappor.bits // 2
        # The fit needs equations to spare.
        fewest = max(8, 2 * rappor.hashes, 2 * len(rappor.candidates) / rappor.cohorts)
        while not rappor.values and bits >= fewest:
            yield {"bits": bits}
            bits //= 2
