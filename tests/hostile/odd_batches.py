"""Batches as no ordinary encoder writes them. `random` is a `random.Random`."""

from tests.hostile.reference import CONFIG
from tests.support.deployment import day

VARINT, FIXED64, SIZED, GROUP, GROUP_END, FIXED32 = range(6)
EDGES = [0, 1, 2, 3, 4, 5, 127, 128, 2**31, 2**32 - 1, 2**32 + 1, 2**63 - 1, 2**63, 2**64 - 1]
TIMES = [day(0), day(1) - 1, day(1), day(2) - 1] * 3
TIMES += [day(0) - 1, day(2), day(3) + 3600, day(3) + 3601]


def varint(random, number):
    length = max((number.bit_length() + 6) // 7, 1)
    if random.random() < 0.05:
        length = max(length, random.choice([2, 3, 5, 5, 5, 10]))
    return bytes(number >> 7 * at & 127 | 128 * (at < length - 1) for at in range(length))


def field(random, number, kind, content):
    tag = varint(random, number << 3 | kind)
    if kind == VARINT:
        return tag + varint(random, content)
    if kind == SIZED:
        return tag + varint(random, len(content)) + content
    if kind == GROUP:
        return tag + content + varint(random, number << 3 | GROUP_END)
    return tag + content


def stray_field(random):
    """Known or unknown, of any wire type."""
    kind = random.choice([VARINT, FIXED64, SIZED, GROUP, FIXED32])
    content = {
        VARINT: lambda: random.choice(EDGES),
        FIXED64: lambda: random.randbytes(8),
        SIZED: lambda: random.choice([b"", b"a", b"x", b"\x01\x02", "é".encode(), b"\x08\x01"]),
        GROUP: lambda: stray_field(random),
        FIXED32: lambda: random.randbytes(4),
    }[kind]()
    return field(random, random.choice([*range(1, 10), 1000, 2**29 - 1]), kind, content)


def shuffled_with_strays(random, fields, in_order):
    if in_order and random.random() < 0.9:
        return b"".join(fields)
    while random.random() < 0.25:
        fields.append(stray_field(random))
    random.shuffle(fields)
    return b"".join(fields)


def report(random, in_order=False):
    metric = random.choice(list(CONFIG.metrics.values()))
    layout = metric.mechanism.layout

    def below(limit):
        return random.randrange(limit) if random.random() < 0.93 else random.choice(EDGES)

    bits = random.getrandbits(layout.bits + (layout.bits > 0 and random.random() < 0.1))
    fields = [
        (1, SIZED, metric.name.encode()),
        (2, VARINT, random.choice(TIMES)),
        (3, VARINT, below(layout.cohorts)),
        (4, VARINT, below(layout.positions)),
        (5, SIZED, bits.to_bytes(layout.bytes, "little")),
        (6, FIXED32, metric.mechanism.fingerprint.to_bytes(4, "little")),
        (7, SIZED, random.choice(metric.segments or [""]).encode()),
    ]
    sizes = layout.by_cohort or [(layout.samples, layout.sampled_from)]
    indexes = [below(random.choice(sizes)[1]) for _ in range(random.choice(sizes)[0])]
    if layout.ascending and random.random() < 0.7:
        indexes.sort()
    unpacked = 0 if in_order else random.randint(0, len(indexes))
    fields += [(8, VARINT, each) for each in indexes[:unpacked]]
    fields.append((8, SIZED, b"".join(varint(random, each) for each in indexes[unpacked:])))
    return shuffled_with_strays(
        random, [field(random, *each) for each in fields if random.random() < 0.98], in_order
    )


def batch(random):
    """Half of them have most fields in order, as the usual encoding has."""
    in_order = random.random() < 0.5
    fields = [field(random, 1, SIZED, report(random, in_order)) for _ in range(random.randrange(5))]
    fields += [field(random, 2, SIZED, random.randbytes(3)) for _ in range(random.randrange(3))]
    fields += [field(random, 3, VARINT, random.choice(EDGES)) for _ in range(random.randrange(3))]
    payload = bytearray(shuffled_with_strays(random, fields, in_order))
    while payload and random.random() < 0.2:
        at = random.randrange(len(payload))
        payload[at : at + random.randrange(2)] = random.randbytes(random.randrange(2))
    return bytes(payload)
