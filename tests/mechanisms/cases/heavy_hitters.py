from hushtally.estimators.heavy_hitters import HeavyHittersEstimator
from hushtally.estimators.registry import ESTIMATORS
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from tests.mechanisms.contract import Case

POPULATION = dict.fromkeys((f"v{number}" for number in range(8)), 0) | {"v0": 1500, "a": 700}


class Listed(HeavyHitters):
    """The contract needs the same rows in every trial. test_heavy_hitters.py tests the search."""


class ListedEstimator(HeavyHittersEstimator):
    def estimate(self, cells, noise):
        return self.estimate_part(cells, noise, list(POPULATION))


ESTIMATORS[Listed] = ListedEstimator


class Tiny(HeavyHitters):
    def __post_init__(self):
        """Allows so few cohorts that every possible report can be counted."""


CASES = [
    Case(
        name="heavy_hitters",
        mechanism=Listed(local_epsilon=2, max_length=2, threshold=0.1, cohorts=32),
        population=POPULATION,
        release_epsilon="0.7",
        small=Tiny(local_epsilon=1.5, max_length=2, threshold=0.1, cohorts=2),
        farthest=("a", "b"),
    ),
]
CASES.append(CASES[0].with_tally("counted:4", "2", delta="1e-6"))
