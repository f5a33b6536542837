"""One device's coins for the server's array encoders, to hold the client libraries against."""

import hashlib
import hmac
import math
import os

import numpy as np


class DeviceCoins:
    def __init__(self, secret, scope):
        self._key = hmac.digest(secret, scope.encode(), "sha256")

    def fresh(self, *shape):
        return _uniform(os.urandom(8 * math.prod(shape))).reshape(shape)

    def remembered(self, purpose, keys, width):
        seeds = (hmac.digest(self._key, f"{purpose}\0{key}".encode(), "sha256") for key in keys)
        stream = b"".join(hashlib.shake_256(seed).digest(8 * width) for seed in seeds)
        return _uniform(stream).reshape(len(keys), width)


def _uniform(random_bytes):
    return (np.frombuffer(random_bytes, "<u8") >> np.uint64(11)) * 2.0**-53
