"""Packs a metric's numbers small enough to email. scripts/data.js unpacks them."""

import base64
import json
import zlib
from typing import Any

import numpy as np

from hushtally.base.arrays import Floats, Ints
from hushtally.dashboard.trends import Trends
from hushtally.dashboard.words import NUMBER_DIGITS, SHARE_DIGITS, SHARE_PLACES


def pack(description: dict[str, Any], trends: dict[str, tuple[Trends, str, Ints]]) -> str:
    """One deflate stream in base64: a line of JSON, and then the numbers of each trend.

    Each trend comes with its unit ("share", "number" or "count") and, for each of its names, how
    many of the newest windows to keep. Numbers are rounded to the digits that the page shows.
    """
    described, streams = {}, []
    for name, (trend, unit, lengths) in trends.items():
        _, _, segments, windows = trend.numbers.shape
        kept = np.arange(windows) >= windows - lengths[:, None, None]
        numbers = trend.numbers[:, np.broadcast_to(kept, trend.numbers.shape[1:])]
        table, stream = _coded(_rounded(numbers, unit))
        described[name] = {
            "names": list(trend.names),
            "unit": unit,
            "segments": segments,
            "lengths": lengths.tolist(),
            "table": table,
        }
        streams.append(stream)
    line = json.dumps(description | {"trends": described}, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(zlib.compress(b"".join([line.encode(), b"\n", *streams]))).decode()


def _rounded(numbers: Floats, unit: str) -> Floats:
    if unit == "count":
        return np.round(numbers)
    magnitude = np.floor(np.log10(np.maximum(np.abs(np.nan_to_num(numbers)), 1e-30)))
    if unit == "share":
        scale = 10.0 ** np.minimum(SHARE_DIGITS - 1 - magnitude, SHARE_PLACES)
    else:
        scale = 10.0 ** np.clip(NUMBER_DIGITS - 1 - magnitude, 0, 22)
    rounded: Floats = np.round(numbers * scale) / scale
    return rounded


def _coded(numbers: Floats) -> tuple[list[float], bytes]:
    """The distinct numbers in order, and each number's place among them, counted from 1.

    Place 0 is unknown. An estimate's place is stored as a step from the one before, and the ends
    of its interval as steps from it. Small steps, with like bytes together, deflate well.
    """
    known = np.isfinite(numbers).all(axis=0)
    table, found = np.unique(numbers[:, known], return_inverse=True)
    places = np.zeros(numbers.shape, np.int64)
    places[:, known] = found.reshape(3, -1) + 1
    level, low, high = places
    steps = np.concatenate([np.diff(level, prepend=0), low - level, high - level])
    zigzag = ((steps << 1) ^ (steps >> 63)).astype("<u4")
    return table.tolist(), zigzag.view(np.uint8).reshape(-1, 4).T.tobytes()
