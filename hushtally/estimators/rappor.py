"""The estimator of RAPPOR."""

from collections.abc import Iterator

from hushtally.base.arrays import Floats
from hushtally.estimators.estimate import ErrorProfile, Estimate, TallyNoise
from hushtally.estimators.interface import Estimator
from hushtally.estimators.parts.bit_counts import BitCounts
from hushtally.mechanisms.rappor import Rappor


class RapporEstimator(Estimator[Rappor]):
    """Fits the candidates to the Bloom filters' sums. Basic RAPPOR reads each value's own bit."""

    @property
    def _bits(self) -> BitCounts:
        return BitCounts(self.mechanism.rates)

    def estimate(self, cells: Floats, noise: TallyNoise) -> Estimate:
        rappor = self.mechanism
        if rappor.values:
            return self._bits.estimate_each_bit(rappor.values, cells[0], noise)
        from hushtally.estimators.parts.bloom import fit_candidates  # SciPy is slow to import

        return fit_candidates(
            rappor.candidates,
            rappor.candidate_bits,
            self._bits,
            cells,
            noise,
            rappor.decoder,
        )

    def variances(self, reports: float, cell_variance: float) -> tuple[float, float]:
        rappor = self.mechanism
        if rappor.values:
            return self._bits.bit_variances(reports, cell_variance)
        # A candidate is read from the distinct bits that it sets, against the cohort's other bits.
        used = rappor.bits * (1 - (1 - 1 / rappor.bits) ** rappor.hashes)
        fitted = min(len(rappor.candidates) / (rappor.cohorts * rappor.bits), 0.9)
        information = used * (1 - used / rappor.bits) * (1 - fitted)
        local = reports * self._bits.variance(0) / information
        return (local, rappor.cohorts * cell_variance * self._bits.sign_weight**2 / information)

    def error_profile(self, repeats: int) -> ErrorProfile:
        return self._bits.error_profile(repeats, self.mechanism.hashes)

    def total_variance(self, cell_variance: float) -> float:
        return cell_variance * self.mechanism.cohorts

    def cheaper_settings(self) -> Iterator[dict[str, int]]:
        rappor = self.mechanism
        bits = rappor.bits // 2
        # The fit needs equations to spare.
        fewest = max(8, 2 * rappor.hashes, 2 * len(rappor.candidates) / rappor.cohorts)
        while not rappor.values and bits >= fewest:
            yield {"bits": bits}
            bits //= 2
