from hushtally.mechanisms.hadamard_sketch import HadamardSketch
from tests.mechanisms.contract import Case

WORDS = tuple(f"v{number}" for number in range(10))
POPULATION = dict.fromkeys(WORDS, 0) | {"v0": 1200, "v1": 500, "v2": 300}

CASES = [
    Case(
        name=f"hadamard_sketch_{noise_on}",
        mechanism=HadamardSketch(
            local_epsilon=4, columns=32, rows=rows, candidates=WORDS, noise_on=noise_on
        ),
        population=POPULATION,
        release_epsilon=release_epsilon,
        small=HadamardSketch(local_epsilon=2, columns=2, rows=16),
        farthest=("v0", "v1"),
    )
    # Without the cells there is no joint fit, so only many rows keep collisions from biasing.
    for noise_on, rows, release_epsilon in [("cells", 32, "2"), ("candidates", 65_536, "0.4")]
]
CASES.append(CASES[0].with_tally("list:3", "0.4", noise_on="auto"))
