"""The Python client's driver with one fault, which the first argument names."""

import hashlib
import json
import os
import random
import sys
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[2] / "clients" / "python"))

from driver import Driver
from hushtally_client import hashing, randomizers

from hushtally.wire import ReportBatch

FAULT = sys.argv[1]
EPSILON_FACTORS = {"little_noise": 2, "much_noise": 0.5}


def changed_request(request):
    if request["op"] == "manifest":
        manifest = json.loads(request["text"])
        for metric in manifest["metrics"].values():
            if "local_epsilon" in metric["parameters"]:
                metric["parameters"]["local_epsilon"] *= EPSILON_FACTORS.get(FAULT, 1)
            if "relay" in manifest:  # or the library would refuse the changed manifest
                metric["epsilon"] *= EPSILON_FACTORS.get(FAULT, 1)
            if FAULT == "answers_always":
                metric["one_in"] = 1
        if FAULT in ("ignores_bound", "answers_always"):
            manifest["device_epsilon"] = None
        return request | {"text": json.dumps(manifest)}
    value, secret = request.get("value"), request["secret"]
    match FAULT:
        case "cannot_choose" if request["op"] == "chosen":
            request["op"] = "unknown"
        case _ if request["op"] == "chosen":
            pass
        case "new_stand_in" if value is None:
            request["value"] = os.urandom(8).hex()
        case "ascii_only" if isinstance(value, str):
            request["value"] = value.encode("ascii", "replace").decode()
        case "ignores_default" if value is None:
            request["value"] = "yes"
        case "redraws":
            request["secret"] = None
        case "forgets_at_exit" if secret:
            request["secret"] = hashlib.sha256(f"{secret}{os.getpid()}".encode()).hexdigest()
        case "one_secret" if secret:
            request["secret"] = "00" * 32
        case "secret_for_each_value" if secret:
            request["secret"] = hashlib.sha256(f"{secret}{value}".encode()).hexdigest()
    return request


def change_reports(request, reports):
    for report in reports:
        match FAULT:
            case "unsorted":
                report.indexes.reverse()
            case "no_fingerprint":
                report.fingerprint = 0
            case "long_bits":
                report.bits += b"\0"
            case "unknown_field":
                report.MergeFromString(b"\x78\x01")
            case "bad_value_unrandomized" if request["value"] is None:
                report.index = 0
            case "cohort_from_value" if request["value"] == "a":
                report.cohort |= 1
            case "no_lasting_noise" if request["secret"]:
                report.index = int(request["value"] == "bash")
            case "none_unrandomized" if request["value"] == "none":
                report.indexes[-1] = (20, 5)[report.cohort]
            case "repeats" if request["secret"] and report is not reports[0]:
                report.index = reports[0].index
    if FAULT == "one_short":
        del reports[-1]


def patch_client():
    respond, uniforms = randomizers._respond, hashing.Memory.uniforms

    def next_bucket(coins, truth, choices, epsilon):
        return (truth + (respond(coins, truth, choices, epsilon) != truth)) % choices

    def without_key(self, purpose, key, count):
        return uniforms(self, purpose, "", count)

    def drawn_anew(self, purpose, key, count):
        kept = uniforms(self, purpose, key, count)
        return [random.random() for _ in kept] if purpose == "permanent" else kept

    match FAULT:
        case "lies_next_door":
            mock.patch.object(randomizers, "_respond", next_bucket).start()
        case "one_noise_for_all_values":
            mock.patch.object(hashing.Memory, "uniforms", without_key).start()
        case "redraws_but_keeps_cohort":
            mock.patch.object(hashing.Memory, "uniforms", drawn_anew).start()


patch_client()
driver = Driver()
for line in sys.stdin.buffer:
    request = changed_request(json.loads(line))
    try:
        answer = driver.answer(**request)
    except (AttributeError, ValueError) as error:
        answer = {"error": str(error)}
    if "batch" in answer:
        batch = ReportBatch.FromString(bytes.fromhex(answer["batch"]))
        change_reports(request, batch.reports)
        answer["batch"] = batch.SerializeToString().hex()
    print(json.dumps(answer), flush=True)
