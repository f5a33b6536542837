import json

import pytest
from hushtally_client import Telemetry

from hushtally.config.load import load_config
from hushtally.manifest.document import manifest_of
from hushtally.wire import ReportBatch
from tests.support.devices import begin_periods

# At this epsilon a report tells the truth.
CONFIG = """\
start = 2026-01-01T00:00:00Z
window = "1d"
lateness = "6h"

[budgets.app]
epsilon = 100

[metrics.crashed]
mechanism = "randomized_response"
values = ["no", "yes", "1"]
default = "no"
segments = ["1.4", "1.5", "other"]
other_segment = "other"
local_epsilon = 100
budget = "app"
release_epsilon = 1

[metrics.plugins]
mechanism = "set_hashing"
max_items = 2
candidates = ["git"]
local_epsilon = 2
budget = "app"
release_epsilon = 1

[metrics.startup]
mechanism = "histogram"
edges = [0, 10, 20, 30]
optional = true
local_epsilon = 100
budget = "app"
release_epsilon = 1
"""


class App:
    """Makes Telemetry objects that share a folder, a collector and a clock."""

    def __init__(self, tmp_path, server):
        self.folder, self.server, self.now = tmp_path / "device", server, 1_767_614_400
        (tmp_path / "hushtally.toml").write_text(CONFIG)
        whole = manifest_of(load_config(tmp_path / "hushtally.toml"))
        self.manifest_with_plugins = json.dumps(whole)
        del whole["metrics"]["plugins"]
        self.manifest = json.dumps(whole)

    def open(self, **options):
        options = {"max_wait": 60, "clock": lambda: self.now} | options
        return Telemetry(self.manifest, self.server.url, self.folder, **options)

    def enabled(self, *, begun=True, **options):
        """If a new device is `begun`, its first flush reports."""
        telemetry = self.open(**options)
        is_new = telemetry.consent == "unasked"
        assert telemetry.enable()
        if begun and is_new:
            begin_periods(self.folder, json.loads(self.manifest)["metrics"])
        return telemetry

    def reports(self):
        batches = map(ReportBatch.FromString, dict.fromkeys(self.server.bodies))
        return [report for batch in batches for report in batch.reports]

    def crashes(self):
        return [each.index for each in self.reports() if each.metric == "crashed"]


@pytest.fixture
def app(tmp_path, server):
    return App(tmp_path, server)
