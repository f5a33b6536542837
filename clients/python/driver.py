"""Lets the conformance suite and `hushtally audit --client` drive the library by lines of JSON."""

from __future__ import annotations

import json
import os
import sys
import time
from typing import Any

from hushtally_client import Telemetry, hashing, randomizers, wire
from hushtally_client.manifest import read_manifest
from hushtally_client.outbox import is_chosen


class Driver:
    """Each public method answers the request of its name."""

    _manifest = ""
    _now: float | None = None
    _telemetry: Telemetry

    def answer(self, op: str, **request: Any) -> dict[str, Any]:
        if op in ("enable", "disable"):
            getattr(self._telemetry, op)()
        elif op in ("segment", "set", "add", "sample", "count"):
            value = [request["value"]] if "value" in request else []
            getattr(self._telemetry, op)(request["metric"], *value)
        else:
            return getattr(self, op)(**request) or {}
        return {}

    def manifest(self, text: str) -> None:
        known = read_manifest(text)
        if known.relay:
            from hushtally_client.sealing import Sealer

            self._sealer = Sealer(known.relay)
        self._metrics, self._manifest = known.metrics, text

    def seal(self, metric: str, window: int, cell: int) -> dict[str, str]:
        return {"envelope": self._sealer.envelope(self._metrics[metric], window, cell).hex()}

    def randomize(
        self, metric: str, value: object, count: int, secret: str | None
    ) -> dict[str, str]:
        known = self._metrics[metric]
        secrets = (bytes.fromhex(secret) if secret else os.urandom(32) for _ in range(count))
        payloads = (randomizers.randomize(known, value, each) for each in secrets)
        reports = (wire.report_bytes(metric, known.fingerprint, 0, "", each) for each in payloads)
        return {"batch": wire.batch_bytes(reports, os.urandom(16)).hex()}

    def chosen(self, metric: str, secret: str, times: list[int]) -> dict[str, list[bool]]:
        known, key = self._metrics[metric], bytes.fromhex(secret)
        return {"chosen": [is_chosen(known, known.window_at(each), key) for each in times]}

    def hash(self, cohort: int, buckets: int, **request: str) -> dict[str, int]:
        return {"hash": hashing.bucket_of(bytes.fromhex(request["bytes"]), cohort, buckets)}

    def remembered(
        self, secret: str, metric: str, fingerprint: int, purpose: str, key: str, count: int
    ) -> dict[str, list[int]]:
        memory = hashing.Memory(bytes.fromhex(secret), metric, fingerprint)
        return {"numbers": [int(each * 2**53) for each in memory.uniforms(purpose, key, count)]}

    def encode(self, id: str, reports: list[dict[str, Any]]) -> dict[str, str]:
        return {"batch": wire.batch_bytes(map(_report_bytes, reports), bytes.fromhex(id)).hex()}

    def clock(self, now: float) -> None:
        self._now = now

    def open(self, url: str | None = None, **options: Any) -> None:
        if options.get("for_tests"):
            self._telemetry = Telemetry.for_tests(self._manifest)
            return
        self._telemetry = Telemetry(
            self._manifest,
            url,
            max_wait=30,
            clock=lambda: time.time() if self._now is None else self._now,
            **options,
        )

    def flush(self) -> dict[str, int]:
        return {"delivered": self._telemetry.flush()}

    def flush_in_background(self) -> None:
        self._telemetry.flush_in_background()

    def flush_during(self, calls: list[dict[str, Any]]) -> None:
        self._telemetry.flush_in_background()
        for call in calls:
            self.answer(**call)
        self._telemetry.flush()

    def recorded(self, metric: str) -> dict[str, Any]:
        return {"value": self._telemetry.recorded(metric)}

    def pending(self) -> dict[str, Any]:
        answer = {key: getattr(self._telemetry, key) for key in ("enabled", "consent", "notice")}
        return {**answer, "pending": self._telemetry.pending()}


def _report_bytes(report: dict[str, Any]) -> bytes:
    bits = bytes.fromhex(report["bits"])
    payload = wire.Payload(report["cohort"], report["index"], bits, report["indexes"])
    return wire.report_bytes(
        report["metric"], report["fingerprint"], report["time"], report["segment"], payload
    )


def main() -> None:
    driver = Driver()
    for line in sys.stdin.buffer:
        try:
            answer = driver.answer(**json.loads(line))
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
