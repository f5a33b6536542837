from hushtally.mechanisms.padded_set import PaddedSet
from tests.mechanisms.contract import SetCase

CASES = [
    SetCase(
        name="padded_set",
        mechanism=PaddedSet(values=tuple("abcdefghij"), max_items=3, local_epsilon=3, relay="r"),
        population={"a|b|c": 900, "a|b": 1500, "a": 1200, "": 400},
        release_epsilon="0.4",
        delta="1e-6",
        # Only with one item is the stated epsilon reached.
        small=PaddedSet(values=("a", "b"), max_items=1, local_epsilon=1, relay="r"),
        farthest=("", "a"),
    ),
]
