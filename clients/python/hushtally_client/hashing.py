"""The hash family, and the noise that a device remembers by deriving it from its secret."""

from __future__ import annotations

import hashlib
import hmac

from .coins import Coins, uniforms_of

_WORD = 2**64 - 1


def bucket_of(value: bytes, cohort: int, buckets: int) -> int:
    """Output number `cohort` of SplitMix64, seeded with the value's SHA-256."""
    key = int.from_bytes(hashlib.sha256(value).digest()[:8], "little")
    mixed = (key + (cohort + 1) * 0x9E3779B97F4A7C15) & _WORD
    mixed = ((mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9) & _WORD
    mixed = ((mixed ^ mixed >> 27) * 0x94D049BB133111EB) & _WORD
    return ((mixed ^ mixed >> 31) >> 32) * buckets >> 32


def bloom_bits(value: str, cohort: int, bits: int, hashes: int, variant: str) -> set[int]:
    """The bits that a value sets, as the named one of Google's RAPPOR clients hashes it."""
    message = cohort.to_bytes(4, "big") + value.encode()
    digest = hashlib.md5(message, usedforsecurity=False).digest()
    size = 2 if variant == "java" or bits > 256 else 1
    words = (digest[size * each : size * (each + 1)] for each in range(hashes))
    return {int.from_bytes(word, "big" if variant == "java" else "little") % bits for word in words}


class Memory:
    """One device's lasting coins for one metric. A change here would redraw everybody's noise."""

    def __init__(self, secret: bytes, metric: str, fingerprint: int) -> None:
        self._key = hmac.digest(secret, f"{metric}\0{fingerprint}".encode(), "sha256")

    def uniforms(self, purpose: str, key: str | int, count: int) -> list[float]:
        seed = hmac.digest(self._key, f"{purpose}\0{key}".encode(), "sha256")
        return uniforms_of(hashlib.shake_256(seed).digest(8 * count))

    def coins(self, purpose: str, key: str | int) -> Coins:
        """Hands out the same numbers as `uniforms`, one after another."""
        known: list[float] = []
        taken = 0

        def take(count: int) -> list[float]:
            nonlocal known, taken
            taken += count
            if taken > len(known):
                known = self.uniforms(purpose, key, 2 * taken)
            return known[taken - count : taken]

        return Coins(take)
