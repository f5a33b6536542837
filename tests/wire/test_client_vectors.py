"""The wire format's batches, roundings and remembered noise, against the product."""

import hashlib
import hmac
import math
import tomllib
import zlib

import numpy as np
import pytest

from hushtally.mechanisms.registry import mechanism_class
from hushtally.wire import Report, ReportBatch
from tests.support.device_coins import DeviceCoins
from tests.support.docs import table_under

SECRET = bytes(range(32))


class WithoutFreshNoise(DeviceCoins):
    def fresh(self, *shape):
        return np.full(shape, 0.5)  # between p and q, and above gamma


def toml(text):
    return tomllib.loads(f"value = {text}")["value"]


def plain_numbers(secret, fingerprint, purpose, key, count):
    scope = hmac.digest(secret, f"m\0{fingerprint}".encode(), "sha256")
    seed = hmac.digest(scope, f"{purpose}\0{key}".encode(), "sha256")
    stream = hashlib.shake_256(seed).digest(8 * count)
    return [int.from_bytes(stream[8 * i : 8 * i + 8], "little") >> 11 for i in range(count)]


def plain_report(secret, m, value):
    """The cohort, the indexes and the bits, by the page's words."""

    def u(purpose, key):
        return [n / 2**53 for n in plain_numbers(secret, m.fingerprint, purpose, key, 32)]

    if m.name == "rappor":
        cohort, r = math.floor(u("cohort", "")[0] * m.cohorts), u("permanent", value)
        bloom = m.bloom_bits([value], [cohort])[0].tolist()
        return cohort, [], [r[i] < m.f / 2 or (r[i] >= m.f and i in bloom) for i in range(m.width)]
    if m.name == "one_bit_mean":
        point = min(math.floor(float(value) / m.maximum * m.steps + u("alpha", "")[0]), m.steps)
        r = u("bit", point)
        return 0, [], [(r[0] < point / m.steps) != (r[1] < 1 / (math.exp(m.local_epsilon) + 1))]
    bucket = math.floor(float(value) * m.buckets / m.maximum)
    indexes = sorted(sorted(range(m.buckets), key=u("buckets", "").__getitem__)[: m.d])
    flips = [each < 1 / (math.exp(m.local_epsilon / 2) + 1) for each in u("bits", bucket)]
    return 0, indexes, [(each == bucket) != flips[i] for i, each in enumerate(indexes)]


def real_report(secret, mechanism, value):
    coins = WithoutFreshNoise(secret, f"m\0{mechanism.fingerprint}")
    made = mechanism.encode([value], np.zeros(1, np.int64), coins)
    return int(made.cohort[0]), made.sent_indexes()[0].tolist(), made.bits[0].tobytes().hex()


@pytest.mark.parametrize(("fields", "expected"), table_under("Golden batches")[1:])
def test_golden_batches(fields, expected):
    reports = [
        Report(metric="m", time=1767225600, bits=bytes.fromhex(each.pop("bits", "")), **each)
        for each in toml(f"[{fields}]")
    ]
    assert ReportBatch(reports=reports, id=bytes(range(16))).SerializeToString().hex() == expected


@pytest.mark.parametrize("row", table_under("Six decimal places")[1:], ids=lambda row: row[0])
def test_six_decimal_places(row):
    mechanism = mechanism_class("one_bit_mean")(local_epsilon=1, maximum=float(row[0]))
    text = f"gamma=0.000000 local_epsilon=1.000000 maximum={row[1]} mechanism=one_bit_mean "
    assert mechanism.fingerprint == zlib.crc32(f"{text}steps=1.000000 ".replace(" ", "\n").encode())


@pytest.mark.parametrize("row", table_under("Remembered noise")[1:], ids=lambda row: row[0])
def test_remembered_numbers(row):
    purpose, key, *expected = row
    plain = plain_numbers(SECRET, 813718630, purpose, key, 18)
    assert [plain[0], plain[1], plain[17]] == list(map(int, expected))
    real = DeviceCoins(SECRET, "m\0" + "813718630").remembered(purpose, [key], 18)[0]
    assert (real * 2**53).tolist() == plain


@pytest.mark.parametrize("row", table_under("Each mechanism's remembered noise")[1:])
def test_each_mechanisms_remembered_noise(row):
    name, written, fingerprint, value, cohort, indexes, bits = row
    keys = {k: tuple(v) if isinstance(v, list) else v for k, v in toml(f"{{{written}}}").items()}
    mechanism = mechanism_class(name)(**keys)
    assert mechanism.fingerprint == int(fingerprint)
    assert real_report(SECRET, mechanism, value) == (int(cohort), toml(f"[{indexes}]"), bits)
    for secret in (bytes([number]) * 32 for number in range(40)):
        *positions, plain = plain_report(secret, mechanism, value)
        packed = np.packbits(plain, bitorder="little").tobytes().hex()
        assert real_report(secret, mechanism, value) == (*positions, packed)
