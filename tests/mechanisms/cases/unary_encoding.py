from hushtally.mechanisms.unary_encoding import UnaryEncoding
from tests.mechanisms.contract import Case

WORDS = tuple(f"v{number}" for number in range(10))
POPULATION = dict.fromkeys(WORDS, 0) | {"v0": 1200, "v1": 500, "v2": 300}

CASES = [
    Case(
        name="unary_encoding",
        mechanism=UnaryEncoding(values=WORDS, local_epsilon=2),
        population=POPULATION,
        release_epsilon="0.7",
        small=UnaryEncoding(values=WORDS[:3], local_epsilon=2),
        farthest=("v0", "v1"),
    ),
]
CASES.append(CASES[0].with_tally("clipped:3", "0.6", delta="1e-6"))
