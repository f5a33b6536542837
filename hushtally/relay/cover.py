"""The cover: how many envelopes of its own the relay adds to each cell."""

import threading
import time

import numpy as np

from hushtally.base.arrays import Ints
from hushtally.config.cover import cover_mean
from hushtally.privacy.noise import ReleaseNoise
from hushtally.wire.relay_pb2 import Cover

_sampler = threading.Lock()  # threads must not share one of OpenDP's measurements
_CELLS_PER_TURN = 256


def draw_cover(cells: int, sigma: float) -> Ints:
    """One draw: `max(0, mean + Z)` for each cell, where Z is OpenDP's discrete Gaussian."""
    counts = np.full(cells, cover_mean(sigma), np.int64)
    for first in range(0, cells, _CELLS_PER_TURN):
        some = counts[first : first + _CELLS_PER_TURN]
        with _sampler:
            some[:] = ReleaseNoise(sigma, is_gaussian=True).add_to(some)
        time.sleep(0)  # another project's posts may be waiting for a draw
    return np.maximum(counts, 0)


def stated_cover(segment: str, *sigmas: float) -> Cover:
    """What a delivery says of a segment that has one draw for each of these sigmas."""
    return Cover(
        segment=segment,
        mean=sum(map(cover_mean, sigmas)),
        variance=sum(sigma**2 for sigma in sigmas),
    )
