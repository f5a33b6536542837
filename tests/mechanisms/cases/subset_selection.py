from hushtally.mechanisms.subset_selection import SubsetSelection
from tests.mechanisms.contract import Case

FOUR_OF_36 = SubsetSelection(values=tuple(f"v{each}" for each in range(36)), local_epsilon=2)

CASES = [
    Case(
        name="subset_selection",
        mechanism=FOUR_OF_36,
        population={value: 40 * (at % 2) for at, value in enumerate(FOUR_OF_36.values)}
        | {"v0": 1280},
        release_epsilon="0.4",
        small=SubsetSelection(values=tuple("abcdef"), local_epsilon=1),  # sends two of the six
        farthest=("a", "f"),
    )
]
CASES.append(CASES[0].with_tally("plain", "0.6", delta="1e-6"))
