from hushtally.mechanisms.count_mean_sketch import CountMeanSketch
from hushtally.mechanisms.parts.tally_kinds import LIST, PLAIN, TallyKind
from tests.mechanisms.contract import Case

WORDS = tuple(f"v{number}" for number in range(10))
POPULATION = dict.fromkeys(WORDS, 0) | {"v0": 1200, "v1": 500, "v2": 300}

CASES = [
    Case(
        name=f"count_mean_sketch_{tally}",
        mechanism=CountMeanSketch(
            local_epsilon=4, columns=32, rows=rows, candidates=WORDS, chosen_tally=tally
        ),
        population=POPULATION,
        release_epsilon=release_epsilon,
        small=CountMeanSketch(local_epsilon=2, columns=2, rows=16),
        farthest=("v0", "v1"),
    )
    # Without the cells there is no joint fit, so only many rows keep collisions from biasing.
    for tally, rows, release_epsilon in [(PLAIN, 32, "8"), (TallyKind(LIST), 65_536, "0.6")]
]
CASES.append(CASES[0].with_tally("list:2", "0.6", delta="1e-6"))
