"""Our error over that of pure-ldp and multi-freq-ldpy, before release noise.

pip install -e '.[bench]' && python -m benchmarks.peer_errors [--seeds N] [--only NAME...]

pure-ldp's raw counts meet our `raw_count`, and multi-freq-ldpy's clipped ones our `count`.
RAPPOR is left out: pure-ldp's client never clears a set bit, so it is not equally private.
"""

import argparse
import random
from collections.abc import Iterator
from functools import partial

import numba
import numpy as np
from multi_freq_ldpy.long_freq_est import dBitFlipPM
from multi_freq_ldpy.pure_frequency_oracles import GRR, LH, SS, UE
from pure_ldp import frequency_oracles as pure

from benchmarks.mechanism_errors import commonest, tally_of
from hushtally.base.arrays import Floats
from hushtally.estimators.estimate import TallyNoise
from hushtally.mechanisms.registry import mechanism_class
from hushtally.results.decode import decode_cells
from hushtally.results.model import Result

CLIENTS, EPSILON, COLUMNS, ROWS, D = 3000, 2.0, 128, 256, 4
POPULATIONS = (("census-education", None), ("census-country", None), ("english-words", 100))


def pure_ldp(name: str, size: int, held: list[int]) -> Floats:
    if name.endswith("sketch"):
        hadamard = name == "hadamard_sketch"
        server = pure.CMSServer(EPSILON, ROWS, COLUMNS, is_hadamard=hadamard)
        client = pure.CMSClient(EPSILON, server.get_hash_funcs(), COLUMNS, is_hadamard=hadamard)
    else:
        *sides, options = {
            "randomized_response": (pure.DEClient, pure.DEServer, {}),
            "unary_encoding": (pure.UEClient, pure.UEServer, {"use_oue": True}),
            "local_hashing": (pure.LHClient, pure.LHServer, {"use_olh": True}),
        }[name]
        client, server = (side(EPSILON, size, **options) for side in sides)
    server.aggregate_all(client.privatise(value + 1) for value in held)
    return server.estimate_all(range(1, size + 1), suppress_warnings=True)


def multi_freq_ldpy(name: str, size: int, held: list[int]) -> Floats:
    client, server, sizes = {
        "randomized_response": (GRR.GRR_Client, partial(GRR.GRR_Aggregator_MI, k=size), [size]),
        "unary_encoding": (UE.UE_Client, UE.UE_Aggregator_MI, [size]),
        "local_hashing": (LH.LH_Client, partial(LH.LH_Aggregator_MI, k=size), [size]),
        "subset_selection": (SS.SS_Client, partial(SS.SS_Aggregator_MI, k=size), [size]),
        "d_bit_flip": (
            dBitFlipPM.dBitFlipPM_Client,
            lambda reports, epsilon: dBitFlipPM.dBitFlipPM_Aggregator_MI(reports, size, D, epsilon),
            [size, size, D],
        ),
    }[name]
    return len(held) * server([client(value, *sizes, EPSILON) for value in held], epsilon=EPSILON)


def ours(name: str, values: tuple[str, ...], held: list[int], column: str, seed: int) -> Floats:
    keys: dict[str, object] = {"candidates": values}
    if name.endswith("sketch"):
        keys |= {"columns": COLUMNS, "rows": ROWS}
    elif name == "d_bit_flip":
        keys, values = {"buckets": len(values), "d": D}, tuple(map(str, range(len(values))))
    elif name != "local_hashing":
        keys = {"values": values}
    mechanism = mechanism_class(name)(local_epsilon=EPSILON, **keys)
    cells = tally_of(mechanism, values, np.array(held), np.random.default_rng([seed, 1]))
    header = Result(metric="", mechanism=name, window_start="", window_end="")
    result = decode_cells(header, mechanism, cells[None], (), [TallyNoise()])
    return np.array([getattr(row, column) for row in result.estimates])


@numba.njit
def seed_compiled_code(seed: int) -> None:
    np.random.seed(seed)


def ratios(name: str, peer, column: str, seeds: int) -> Iterator[str]:
    """Of the root mean squared errors, with its standard error over the seeds."""
    for population in POPULATIONS:
        values, shares = commonest(*population)
        squares = []
        for seed in range(seeds):
            for set_seed in (random.seed, np.random.seed, seed_compiled_code):
                set_seed(seed)
            held = np.random.default_rng(seed).choice(len(values), CLIENTS, p=shares).tolist()
            counts = np.array(
                [ours(name, values, held, column, seed), peer(name, len(values), held)]
            )
            squares.append(
                np.mean((counts - np.bincount(held, minlength=len(values))) ** 2, axis=1)
            )
        means = np.mean(squares, axis=0)
        ratio = np.sqrt(means[0] / means[1])
        relative = np.std(np.diff(squares / means), ddof=1) / np.sqrt(seeds) / 2
        yield f"{ratio:.2f} ± {ratio * relative:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--only", nargs="+", help="mechanisms or peers")
    options = parser.parse_args()
    shared = ("randomized_response", "unary_encoding", "local_hashing")
    print("mechanism", "peer", *(name for name, _ in POPULATIONS), sep=" | ")
    for peer, column, names in (
        (pure_ldp, "raw_count", (*shared, "count_mean_sketch", "hadamard_sketch")),
        (multi_freq_ldpy, "count", (*shared, "subset_selection", "d_bit_flip")),
    ):
        for name in names:
            if not options.only or {name, peer.__name__} & set(options.only):
                found = ratios(name, peer, column, options.seeds)
                print(name, peer.__name__.replace("_", "-"), *found, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
