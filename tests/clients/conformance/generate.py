"""Writes the conformance suite's expected values from the server's code.

Run `python -m tests.clients.conformance.generate`. The lives are not generated.
The reports of lasting metrics come from the Python client, since the server draws in another order.
"""

import base64
import json
import re
import tempfile
import zlib
from decimal import Decimal
from itertools import product
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec

from hushtally import load_config
from hushtally.audit.python_client.manifest import Metric
from hushtally.audit.python_client.randomizers import randomize
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.config.accounting import rho_of, sigma_of
from hushtally.config.device_total import epsilon_in_a_year
from hushtally.manifest.document import manifest_of
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.wire import Report, ReportBatch
from hushtally.wire.envelopes import point_of
from tests.clients.conformance.values import (
    CAFE_APART,
    LASTING,
    LASTING_ONCE,
    SECRETS,
    SMILE,
    WITH_GIVEN_SECRETS,
    WITH_NEW_SECRETS,
)
from tests.support.deployment import ROOT, START
from tests.support.device_coins import DeviceCoins

DATA = ROOT / "clients/conformance/data"
# No possible report is much rarer than the others, so one is missed with a chance near e^-30.
DRAWS_PER_REPORT = 30
_TOTALS = ("shell", "shell--weekly", "busy", "shell--lasting", "crashed--one_in_4", "kept_text")


def key_pair(secret):
    key = ec.derive_private_key(int.from_bytes(secret), ec.SECP256R1()).public_key()
    return {"private_key": secret.hex(), "public_key": base64.b64encode(point_of(key)).decode()}


KEYS = [key_pair(each) for each in SECRETS[2:4]]


def suite_config(file="metrics.toml"):
    text = Path(__file__).with_name(file).read_text().replace("PUBLIC_KEY", KEYS[0]["public_key"])
    head, *tables = re.split(r"(?=\[metrics\.)", text)
    for table in tables:
        head += f'{table}budget = "app"\nrelease_epsilon = 0.001\n'
        if "rappor" not in table and "local_epsilon" not in table:
            head += "local_epsilon = 100\n"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "hushtally.toml").write_text(head)
        return load_config(path, candidates=False)


def exchange(answer, **request):
    return {"request": request, "answer": answer}


def name_of(key):
    return key.partition("--")[0]


def hashes():
    texts = {"empty": "", "example.com": "example.com", "emoji": SMILE, "not NFC": CAFE_APART}
    inputs = {name: text.encode() for name, text in texts.items()}
    inputs |= {"padded": b"the\xff", "zeros": bytes(3), "two blocks": bytes(range(100))}
    for name, content in inputs.items():
        for cohort, buckets in [(0, 2), (0, 56), (1, 1024), (65535, 32768), (2**20 - 1, 2**20)]:
            [number] = buckets_of(keys_of([content]), np.array([cohort]), buckets).tolist()
            request = {"op": "hash", "bytes": content.hex(), "cohort": cohort, "buckets": buckets}
            yield f"{name}, cohort {cohort} of {buckets}", exchange({"hash": number}, **request)


def remembered():
    # One block of SHAKE-256 holds 17 numbers.
    for name, secret, fingerprint, purpose, key, count in [
        ("a cohort", 0, 813718630, "cohort", "", 1),
        ("one block", 0, 813718630, "permanent", "example.com", 17),
        ("past one block", 0, 813718630, "permanent", "example.com", 18),
        ("many blocks", 2, 1, "buckets", "", 70),
        ("a fingerprint above 2^31", 3, 2**32 - 1, "bit", "12", 2),
        ("a secret of zeros", 1, 2**31, "alpha", "", 1),
        ("a key that is not normalized", 4, 7, "permanent", CAFE_APART + SMILE, 3),
        ("a long key", 5, 7, "permanent", "long " * 40, 3),
    ]:
        coins = DeviceCoins(SECRETS[secret], f"page\0{fingerprint}")
        numbers = [int(each * 2**53) for each in coins.remembered(purpose, [key], count)[0]]
        request = {"op": "remembered", "secret": SECRETS[secret].hex(), "metric": "page"}
        request |= {"fingerprint": fingerprint, "purpose": purpose, "key": key, "count": count}
        yield name, exchange({"numbers": numbers}, **request)


def batches():
    blank = {"metric": "m", "time": 0, "cohort": 0, "index": 0, "bits": ""}
    blank |= {"fingerprint": 0, "segment": "", "indexes": []}
    usual = {"metric": "crashed", "time": START, "index": 1, "fingerprint": 3049017788}
    whole = usual | {"cohort": 300, "bits": "00ff80", "segment": "1.5", "indexes": [0, 127, 128]}
    for name, reports in {
        "one answer": [usual],
        "zero and empty fields are left out": [{}],
        "every field": [whole],
        "bits and indexes of zero are kept": [{"bits": "00", "indexes": [0]}],
        "a time above 2^32": [{"time": 2**32 + 5}, {"time": 253402214400}],
        "the largest numbers": [dict.fromkeys(("cohort", "index", "fingerprint"), 2**32 - 1)],
        "a small fingerprint takes four bytes": [{"fingerprint": 1}],
        "text outside ASCII": [{"segment": f"{CAFE_APART} {SMILE}"}],
        "lengths above 127": [{"bits": "a5" * 200, "indexes": list(range(16300, 16400))}],
        "several reports keep their order": [whole, usual | {"metric": "a"}, usual],
    }.items():
        filled, batch_id = [blank | each for each in reports], bytes(range(240, 256))
        messages = [Report(**each | {"bits": bytes.fromhex(each["bits"])}) for each in filled]
        golden = ReportBatch(reports=messages, id=batch_id).SerializeToString().hex()
        yield name, exchange({"batch": golden}, op="encode", id=batch_id.hex(), reports=filled)


def manifests(metrics, entries):
    def case(valid, changes=(), key="shell", without=(), **top):
        entry = {k: v for k, v in (entries[key] | dict(changes)).items() if k not in without}
        manifest = {"format_version": 2, "device_epsilon": None, "metrics": {"m": entry}} | top
        kept = {k: v for k, v in manifest.items() if k not in without}
        return {"text": json.dumps(kept), "valid": valid}

    new_keys = ("device_epsilon", "description", "lasting", "one_in", "possible_values", "fixed")
    old = {"format_version": 1, "without": new_keys}
    yield "format 1", case(True, **old)
    yield "format 1 ignores unknown keys", case(True, {"colour": [{}]}, comment="hello", **old)
    yield "an unknown key at the top", case(False, colour="red")
    yield "an unknown key of a metric", case(False, {"colour": None})
    for key in new_keys:
        yield f"without {key}", case(False, without=[key])
    for key, value in [
        ("one_in", 0),
        ("one_in", 1.5),
        ("lasting", "false"),
        ("possible_values", 0),
        ("fixed", ["version"]),
    ]:
        yield f"{key} is {value}", case(False, {key: value})
    yield "none for another mechanism", case(False, {"default": "none"}, "minutes")
    yield "other text as a histogram's default", case(False, {"default": "few"}, "startup")
    for key in _TOTALS:
        total = epsilon_in_a_year(metrics[key])
        yield f"{key} at its device total", case(True, key=key, device_epsilon=total)
        yield f"{key} over device_epsilon", case(False, key=key, device_epsilon=total * 0.999999)
    pair = {"a": entries["shell"], "b": entries["quiet"]}
    yield "two metrics add up", case(True, metrics=pair, device_epsilon=366 * 100.125)
    yield "two metrics over device_epsilon", case(False, metrics=pair, device_epsilon=366 * 100.1)
    indented = json.dumps(json.loads(case(True)["text"]), indent=1)
    saved = "\ufeff" + indented.replace("\n", "\r\n")
    yield "a byte-order mark and CRLF", {"text": saved, "valid": True}
    yield "a later format", case(False, format_version=3)
    yield "an unknown mechanism", case(False, {"mechanism": "telepathy"})
    yield "an unknown kind", case(False, {"kind": "picture"})
    yield "an epsilon that is no number", case(False, {"epsilon": None})
    yield "not JSON", {"text": "[metrics.shell]", "valid": False}


def relayed_manifests(relay, entries):
    def case(valid, changes=(), key="shell--relayed", budget=(), top=(), **settings):
        entry = {k: v for k, v in (entries[key] | dict(changes)).items() if v is not ...}
        own = relay | {"budget": relay["budget"] | dict(budget)} | settings
        manifest = {"format_version": 2, "device_epsilon": None, "relay": own}
        manifest |= {"metrics": {"m": entry}} | dict(top)
        return {"text": json.dumps({k: v for k, v in manifest.items() if v is not ...})} | {
            "valid": valid
        }

    for key in ("shell", "table", "startup", "features", "wide_a"):
        cells = entries[name := f"{key}--relayed"]["cells"]
        yield name, case(True, key=name)
        yield f"{name} with a cell more", case(False, {"cells": cells + 1}, name)
        yield f"{name} with a cell less", case(False, {"cells": cells - 1}, name)
    for url in ("http://localhost:1/p", "http://127.8.0.255/p/", "http://[::1]:1/p", "https://a.b"):
        yield f"a relay at {url}", case(True, url=url)
    for url in (
        *("http://relay.example/p", "http://127.0.0.1.example/p", "http://localhost.example/p"),
        *("http://127.0.0.256/p", "http://localhost@relay.example/p", "ftp://localhost/p"),
        *("https://a.b/p?x=1", "https://a.b/p#x", "", None),
    ):
        yield f"a relay at {url!r}", case(False, url=url)
    point = base64.b64decode(relay["public_key"])
    for name, damaged in {
        "off the curve": point[:-1] + bytes([point[-1] ^ 1]),
        "that is compressed": bytes([2 + point[-1] % 2]) + point[1:33],
        "in the hybrid form": bytes([6 + point[-1] % 2]) + point[1:],
    }.items():
        yield f"a key {name}", case(False, public_key=base64.b64encode(damaged).decode())
    for key, values in {
        "epsilon": (0, "8", 1_000_001),
        "delta": (0, 1, None),
        "per": (0, 0.5),
    }.items():
        for value in values:
            yield f"a budget whose {key} is {value!r}", case(False, budget={key: value})
    for key, values in {
        "sigma": (0, -500, "500", ...),
        "cells": (...,),
        "optional": (True,),
        "epsilon": (99.99,),
        "parameters": ({"local_epsilon": -1000}, {"local_epsilon": "100"}),
    }.items():
        for value in values:
            said = "missing" if value is ... else repr(value)
            yield f"a relayed metric whose {key} is {said}", case(False, {key: value})
    for size in (0, 65):
        changes = {"cells": 2 + size, "parameters": {"local_epsilon": 100, "max_items": size}}
        yield f"max_items is {size}", case(False, changes, "wide_a--relayed")
    yield "the epsilon of one envelope of many", case(False, {"epsilon": 100}, "wide_a--relayed")
    yield "a relayed table without fields", case(False, {"kind": "table", "cells": 1})
    yield "a padded set without values", case(False, {"values": [], "cells": 64}, "wide_a--relayed")
    yield "a mechanism that cannot be relayed", case(False, {"mechanism": "unary_encoding"})
    yield "a relayed mechanism of another kind", case(False, {"kind": "text"})
    yield "an unknown key of the relay", case(False, colour="red")
    yield "an unknown key of the budget", case(False, budget={"colour": 1})
    mixed = {"a": entries["shell"], "b": entries["shell--relayed"]}
    yield "direct and relayed metrics", case(False, top={"metrics": mixed})
    yield "a relay for a direct metric", case(False, key="shell")
    yield "a relay that is null", case(False, key="shell", top={"relay": None})
    yield "a relayed metric without a relay", case(False, top={"relay": ...})
    yield "a relay in format 1", case(False, top={"format_version": 1})
    direct = {"cells": ..., "sigma": ...}
    yield "a direct padded set", case(False, direct, "features--relayed", top={"relay": ...})
    yield "relayed and over device_epsilon", case(False, top={"device_epsilon": 36_599})
    for epsilon, delta, key, window, copies in [
        (8, 1e-6, "shell--relayed", 86_400, 1),
        (8, 1e-6, "features--relayed", 7 * 86_400, 3),
        (0.1, 1e-30, "shell--relayed_lasting", 400 * 86_400, 1),
        (100, 0.01, "crashed--relayed_one_in_4", 86_400, 2),
    ]:
        windows = -(-relay["budget"]["per"] // window)
        envelopes = copies * windows * entries[key]["parameters"].get("max_items", 1)
        least = sigma_of(envelopes, rho_of(Decimal(str(epsilon)), Decimal(str(delta))))
        for name, valid, factor in (("just enough", True, 1), ("too little", False, 0.9999)):
            entry = entries[key] | {"window": window, "sigma": round(least * factor, 7)}
            top = {"metrics": {f"m{each}": entry for each in range(copies)}}
            budget = {"epsilon": epsilon, "delta": delta}
            yield f"{name} cover for {key}", case(valid, budget=budget, top=top)


def envelopes():
    for name, metric, key, window, cell in [
        ("cell 0", "crashed--relayed", 0, START, 0),
        ("another key", "shell--relayed", 1, START, 3),
        ("a window above 2^32", "features--relayed", 0, 2**32 + 5, 5),
        ("four different bytes", "startup--relayed", 0, 0, 0x01020384),
    ]:
        yield name, {"metric": metric, "key": key, "window": window, "cell": cell}


def fingerprints(metrics):
    seen = set()
    for name, metric in metrics.items():
        text = "".join(
            f"{key}={item if isinstance(item, str) else format(item, '.6f')}\n"
            for key, value in sorted(metric.mechanism.parameters().items())
            for item in (value if isinstance(value, tuple) else [value])
        )
        fingerprint = metric.mechanism.fingerprint
        assert zlib.crc32(text.encode()) == fingerprint
        if fingerprint not in seen:
            seen.add(fingerprint)
            yield name, {"metric": name, "text": text, "fingerprint": fingerprint}
    assert min(seen) < 2**31 < max(seen)


def distinct_reports(mechanism, texts, devices, coins):
    """The reports that so many devices make of these values. Enough of them make every one."""
    sent = mechanism.encode(texts, np.arange(devices) % len(texts), coins)
    indexes, counts = sent.sent_indexes()
    rows = zip(
        sent.cohort.tolist(),
        sent.index.tolist(),
        (bits.tobytes().hex() for bits in sent.bits),
        (tuple(each.tolist()) for each in np.split(indexes, counts.cumsum()[:-1])),
        strict=True,
    )
    return sorted(set(rows))


def reports(metrics):
    for metric, cases in WITH_NEW_SECRETS.items():
        for name, value, *texts in cases:
            coins = SimulatedCoins(np.random.default_rng(0))
            possible = distinct_reports(metrics[metric].mechanism, texts, 3000, coins)
            assert len(possible) <= 64, f"{metric}, {name} has too much noise"
            case = {"metric": metric, "value": value, "counts_as": texts, "secret": None}
            count = DRAWS_PER_REPORT * len(possible)
            yield f"{metric}, {name}", case | {"count": count, "reports": possible}
    for metric, (cases, secrets) in WITH_GIVEN_SECRETS.items():
        for number, secret in enumerate(SECRETS[:secrets]):
            mechanism = metrics[metric].mechanism
            coins = DeviceCoins(secret, f"{name_of(metric)}\0{mechanism.fingerprint}")
            for name, value, text in cases:
                case = {"metric": metric, "value": value, "counts_as": [text]}
                case |= {"secret": secret.hex(), "count": 3}
                case["reports"] = distinct_reports(mechanism, [text], 1, coins)
                yield f"{metric}, {name}, secret {number}", case


def lasting(entries):
    """Several secrets take each branch of a mechanism, and so fix the order of its draws."""
    for table, secrets in ((LASTING, 6), (LASTING_ONCE, 1)):
        for key, groups in table.items():
            metric = Metric(name_of(key), entries[key])
            for (name, values), number in product(groups.items(), range(secrets)):
                sent = randomize(metric, values[0], SECRETS[number])
                report = [sent.cohort, sent.position, sent.bits.hex(), list(sent.indexes)]
                case = {"metric": key, "values": values, "secret": SECRETS[number].hex()}
                yield f"{key}, {name}, secret {number}", case | {"reports": [report]}


def generated():
    """The text of each file, by name. A case takes one line."""
    config = suite_config()
    entries = manifest_of(config, strict=False)["metrics"]  # one lacks other_segment
    relayed = suite_config("relayed.toml")
    relayed_manifest = manifest_of(relayed)
    relay, entries = relayed_manifest["relay"], entries | relayed_manifest["metrics"]
    metrics = {**config.metrics, **relayed.metrics}
    files = {
        "relay": {"budget": relay["budget"], "keys": KEYS}.items(),
        "envelopes": envelopes(),
        "metrics": entries.items(),
        "manifests": [*manifests(metrics, entries), *relayed_manifests(relay, entries)],
        "hashes": hashes(),
        "remembered": remembered(),
        "batches": batches(),
        "fingerprints": fingerprints(metrics),
        "reports": reports(metrics),
        "lasting": lasting(entries),
    }
    return {f"{name}.json": _one_case_a_line(list(cases)) for name, cases in files.items()}


def _one_case_a_line(cases):
    assert len(dict(cases)) == len(cases), "two cases have one name"
    lines = (f"  {json.dumps(name)}: {json.dumps(case)}" for name, case in cases)
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    for file, text in generated().items():
        (DATA / file).write_text(text)
