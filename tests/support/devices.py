"""Reports and devices for tests, from the Python client library."""

import json
import os
import time

from hushtally_client import Telemetry, randomizers, wire
from hushtally_client.manifest import read_manifest

from hushtally.manifest.document import manifest_of
from hushtally.wire import Report, ReportBatch


def manifest_text(config):
    return json.dumps(manifest_of(config, strict=False))


def report_of(config, name, value, *, secret=None, segment="", now=None):
    """One report, with no cap and no files. Without a secret, it is from a new device."""
    metric = read_manifest(manifest_text(config)).metrics[name]
    payload = randomizers.randomize(metric, value, secret or os.urandom(32))
    window = metric.window_at(time.time() if now is None else now)
    return Report.FromString(wire.report_bytes(name, metric.fingerprint, window, segment, payload))


def batch_of(reports):
    return ReportBatch(reports=reports, id=os.urandom(16)).SerializeToString()


def device(config, url, folder, *, begun=True, **options):
    """A Telemetry whose user has agreed. If it is `begun`, its first flush reports."""
    options = {"strict": True, "max_wait": 60} | options
    telemetry = Telemetry(manifest_text(config), url, folder, **options)
    is_new = telemetry.consent == "unasked"
    assert telemetry.enable()
    if begun and is_new:
        begin_periods(folder, config.metrics)
    return telemetry


def begin_periods(folder, names):
    """As after a flush in an earlier window, which a metric that has just started lacks."""
    file = folder / "hushtally-state.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"periods": sorted(names)}))
