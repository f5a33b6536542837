from hushtally.mechanisms.local_hashing import LocalHashing
from tests.mechanisms.contract import Case

WORDS = tuple(f"v{number}" for number in range(10))
POPULATION = dict.fromkeys(WORDS, 0) | {"v0": 1200, "v1": 500, "v2": 300}

CASES = [
    Case(
        name="local_hashing",
        mechanism=LocalHashing(local_epsilon=2, cohorts=64, candidates=WORDS),
        population=POPULATION,
        release_epsilon="0.7",
        small=LocalHashing(local_epsilon=2, cohorts=16),
        farthest=("v0", "v1"),
    ),
]
CASES += [
    CASES[0].with_tally("counted:9", "0.7"),
    CASES[0].with_tally("list:2", "0.7", delta="1e-6"),
]
