from hushtally.mechanisms.sampled_flags import SampledFlags
from tests.mechanisms.contract import SetCase

CASES = [
    SetCase(
        name="sampled_flags",
        mechanism=SampledFlags(values=tuple("abcdefghij"), local_epsilon=2),
        population={"a|b|c": 900, "a|b": 1500, "a": 1200, "": 400},
        release_epsilon="0.2",
        small=SampledFlags(values=("a", "b", "c"), local_epsilon=1),
        farthest=("", "a|b|c"),
    ),
]
CASES.append(CASES[0].with_tally("plain", "0.6", delta="1e-6"))
