from hushtally.estimators.registry import estimator_for
from hushtally.mechanisms.histogram import Histogram
from tests.mechanisms.contract import Case


class HistogramCase(Case):
    def truth(self, population):
        names = estimator_for(self.mechanism).listed
        counts = dict.fromkeys(names, 0)
        for value, clients in population.items():
            counts[names[self.mechanism.buckets_of([value])[0]]] += clients
        return counts


CASES = [
    HistogramCase(
        name=f"histogram_{buckets}",
        mechanism=Histogram(
            local_epsilon=epsilon, minimum=10, maximum=60_000, scale="log", buckets=buckets
        ),
        population={"10": 200, "400": 1300, "60000": 500},
        release_epsilon=release_epsilon,
        delta=delta,
        small=Histogram(local_epsilon=small_epsilon, edges=(0, 1, 2, 3, 4, 5)),
        farthest=("0", "5"),
    )
    for buckets, epsilon, release_epsilon, delta, small_epsilon in [
        (30, 2, "0.5", None, 0.8),
        (16, 3, "0.6", "1e-6", 2),
    ]
] + [
    HistogramCase(
        name="histogram_none",
        mechanism=Histogram(local_epsilon=2, minimum=0, maximum=100, buckets=30, default="none"),
        population={"10": 200, "100": 500, "none": 1300},
        release_epsilon="0.5",
        small=Histogram(local_epsilon=0.8, edges=(0, 1, 2, 3, 4, 5), default="none"),
        farthest=("5", "none"),
    )
]
CASES += [CASES[1].relayed("0.6"), CASES[2].relayed("0.4")]
