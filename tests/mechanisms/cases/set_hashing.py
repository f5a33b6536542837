from hushtally.mechanisms.set_hashing import SetHashing
from tests.mechanisms.contract import SetCase

WORDS = tuple(f"v{number}" for number in range(10))

CASES = [
    SetCase(
        name="set_hashing",
        mechanism=SetHashing(local_epsilon=2, max_items=3, cohorts=64, candidates=WORDS),
        population={"v0|v1|v2": 700, "v0|v1": 500, "v0": 500, "": 300},
        release_epsilon="1.3",
        small=SetHashing(local_epsilon=2, max_items=1, cohorts=16),
        farthest=("v0", "v1|v2"),
    ),
]
CASES += [
    CASES[0].with_tally("counted:9", "1.3"),
    CASES[0].with_tally("plain", "4", delta="1e-6"),
]
