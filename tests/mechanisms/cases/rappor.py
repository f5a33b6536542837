from hushtally.mechanisms.rappor import Rappor
from tests.mechanisms.contract import Case

NOISE = {"f": 0.25, "p": 0.25, "q": 0.8}
WORDS = tuple(f"v{number}" for number in range(12))
POPULATION = dict.fromkeys(WORDS, 0) | {"v0": 1200, "v1": 600, "v2": 200}

CASES = [
    Case(
        name="rappor",
        mechanism=Rappor(bits=20, hashes=2, cohorts=4, candidates=WORDS, **NOISE),
        population=POPULATION,
        release_epsilon="1.5",
        small=Rappor(bits=4, hashes=2, **NOISE),
        farthest=("v1", "v2"),  # between them they set all four bits
    ),
    Case(
        name="basic_rappor",
        mechanism=Rappor(values=WORDS, **NOISE),
        population=POPULATION,
        release_epsilon="0.6",
        small=Rappor(values=WORDS[:3], **NOISE),
        farthest=("v0", "v1"),
    ),
]
CASES += [
    CASES[0].with_tally("list:2", "0.6", delta="1e-6", bits=64, cohorts=16),
    CASES[1].with_tally("clipped:6", "0.5"),
]
