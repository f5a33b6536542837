"""Writes the conformance suite's expected values from the server's code.

Run `python -m tests.clients.conformance.generate`. The lives are not generated.
"""

import json
import re
import tempfile
import zlib
from pathlib import Path

import numpy as np

from hushtally import load_config
from hushtally.base.hashing import buckets_of, keys_of
from hushtally.manifest.document import manifest_of
from hushtally.mechanisms.parts.randomness import SimulatedCoins
from hushtally.wire import Report, ReportBatch
from tests.clients.conformance.values import (
    CAFE_APART,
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


def suite_config():
    head, *tables = re.split(
        r"(?=\[metrics\.)", Path(__file__).with_name("metrics.toml").read_text()
    )
    for table in tables:
        head += f'{table}budget = "app"\nrelease_epsilon = 0.001\n'
        if "rappor" not in table and "local_epsilon" not in table:
            head += "local_epsilon = 100\n"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "hushtally.toml").write_text(head)
        return load_config(path, candidates=False)


def exchange(answer, **request):
    return {"request": request, "answer": answer}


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


def manifests(entries):
    def case(valid, changes=(), **top):
        manifest = {"format_version": 1, "metrics": {"shell": entries["shell"] | dict(changes)}}
        return {"text": json.dumps(manifest | top), "valid": valid}

    yield "unknown keys are ignored", case(True, {"colour": [{"red": None}]}, comment="hello")
    indented = json.dumps(json.loads(case(True)["text"]), indent=1)
    saved = "\ufeff" + indented.replace("\n", "\r\n")
    yield "a byte-order mark and CRLF", {"text": saved, "valid": True}
    yield "a later format", case(False, format_version=2)
    yield "an unknown mechanism", case(False, {"mechanism": "telepathy"})
    yield "an unknown kind", case(False, {"kind": "picture"})
    yield "an epsilon that is no number", case(False, {"epsilon": None})
    yield "not JSON", {"text": "[metrics.shell]", "valid": False}


def fingerprints(config):
    seen = set()
    for name, metric in config.metrics.items():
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


def reports(config):
    for metric, cases in WITH_NEW_SECRETS.items():
        for name, value, *texts in cases:
            coins = SimulatedCoins(np.random.default_rng(0))
            possible = distinct_reports(config.metrics[metric].mechanism, texts, 3000, coins)
            assert len(possible) <= 64, f"{metric}, {name} has too much noise"
            case = {"metric": metric, "value": value, "counts_as": texts, "secret": None}
            count = DRAWS_PER_REPORT * len(possible)
            yield f"{metric}, {name}", case | {"count": count, "reports": possible}
    for metric, (cases, secrets) in WITH_GIVEN_SECRETS.items():
        for number, secret in enumerate(SECRETS[:secrets]):
            mechanism = config.metrics[metric].mechanism
            coins = DeviceCoins(secret, f"{metric}\0{mechanism.fingerprint}")
            for name, value, text in cases:
                case = {"metric": metric, "value": value, "counts_as": [text]}
                case |= {"secret": secret.hex(), "count": 3}
                case["reports"] = distinct_reports(mechanism, [text], 1, coins)
                yield f"{metric}, {name}, secret {number}", case


def generated():
    """The text of each file, by name. A case takes one line."""
    config = suite_config()
    entries = manifest_of(config, strict=False)["metrics"]
    files = {
        "metrics": entries.items(),
        "manifests": manifests(entries),
        "hashes": hashes(),
        "remembered": remembered(),
        "batches": batches(),
        "fingerprints": fingerprints(config),
        "reports": reports(config),
    }
    return {f"{name}.json": _one_case_a_line(list(cases)) for name, cases in files.items()}


def _one_case_a_line(cases):
    assert len(dict(cases)) == len(cases), "two cases have one name"
    lines = (f"  {json.dumps(name)}: {json.dumps(case)}" for name, case in cases)
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    for file, text in generated().items():
        (DATA / file).write_text(text)
