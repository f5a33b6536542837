from hushtally.mechanisms.randomized_response import RandomizedResponse
from tests.mechanisms.contract import Case

BINARY = RandomizedResponse(values=("no", "yes"), local_epsilon=1)
MANY = RandomizedResponse(values=tuple("abcdefghij"), local_epsilon=2)

CASES = [
    Case(
        name="binary",
        mechanism=BINARY,
        population={"no": 1000, "yes": 0},
        release_epsilon="0.1",
        small=BINARY,
        farthest=("no", "yes"),
    ),
    Case(
        name="many_valued",
        mechanism=MANY,
        population=dict.fromkeys(MANY.values, 0) | {"a": 1400, "b": 450, "c": 150},
        release_epsilon="0.15",
        small=MANY,
        farthest=("a", "j"),
    ),
]
CASES.append(CASES[1].with_tally("plain", "0.4", delta="1e-6"))
CASES.append(CASES[1].relayed("0.4"))
