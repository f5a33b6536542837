"""Every file in examples/mechanisms, through one real `collect`, `stream` and `run`."""

import json
import re
import shutil
import time
import tomllib

import pytest

from hushtally.base.times import format_time
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from tests.support.deployment import ROOT
from tests.support.devices import batch_of, report_of
from tests.support.running import Site
from tests.support.waiting import wait_for

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples/mechanisms"
CLIENTS = 20
# Drawing the noise for a full-sized tally would take most of the time.
SMALLER = {"rows": 16, "columns": 128, "cohorts": 16, "max_length": 2}


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}" = {as_toml(each)}' for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return json.dumps(value, default=str)


def example_metrics():
    """Each example's metrics with next to no release noise, and sketches with each `tally`."""
    for file in sorted(EXAMPLES.glob("*.toml")):
        for name, table in tomllib.loads(file.read_text())["metrics"].items():
            if "relay" in table:  # a collector takes none of its reports
                continue
            table |= {"budget": "app", "release_epsilon": 1_000_000}
            table |= {key: min(table[key], SMALLER[key]) for key in SMALLER.keys() & table.keys()}
            for key in ("start", "end", "window", "lateness"):
                table.pop(key, None)
            yield f"{file.stem}-{name}", table
            if "rows" in table:
                huge = {"tally": "least_noise", "rows": 65_536, "columns": 2048}
                yield f"{file.stem}-{name}-listed", table | huge  # so that only a list fits


def deploy_examples(folder, start):
    shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("*.toml"), dirs_exist_ok=True)
    metrics = "".join(f"{name} = {as_toml(table)}\n" for name, table in example_metrics())
    (folder / "hushtally.toml").write_text(
        f'start = {format_time(start)}\nwindow = "1d"\nlateness = "0s"\n'
        f"[budgets.app]\nepsilon = 1_000_000_000\n[metrics]\n{metrics}"
    )
    Ledger.create(config := RecordedConfig.assumed(load_config(folder / "hushtally.toml")))
    return config


def first_value_of(config, metric, now):
    values = getattr(metric.mechanism, "values", ()) or ("1",)
    segment = metric.segments[0] if metric.segments else ""
    return report_of(config, metric.name, values[0], segment=segment, now=now)


def totals(folder):
    files = (folder / "releases").glob("*/*.json")
    return {file.parent.name: json.loads(file.read_text())["noisy_total"] for file in files}


def test_every_example_is_collected_streamed_and_run(tmp_path):
    with Site(tmp_path) as site:
        (tmp_path / "ledger.db").unlink()
        start = int(time.time()) - 86400 - 60  # exactly one window is due
        config = deploy_examples(tmp_path, start)
        assert any(
            metric.mechanism.tallies_candidates
            for name, metric in config.metrics.items()
            if name.endswith("-listed")
        )

        text, device = site.path.read_text(), tmp_path / "collector.toml"
        device.write_text(re.sub(r'"candidates" = "[^"]+"', '"candidates" = "absent.txt"', text))
        whole, site.path = site.path, device
        collector, site.path = site.collect(), whole
        for _ in range(CLIENTS):
            reports = [first_value_of(config, metric, start) for metric in config.metrics.values()]
            assert site.post(batch_of(reports)) == 200
        collector.stop()
        assert "rejected a report" not in collector.log
        assert "not checked" not in collector.log

        site.collect()  # this one has the candidates at hand
        wait_for(lambda: site.complete_through() >= start + 86400)
        stream = site.launch("stream", site.incoming)
        wait_for(lambda: len(totals(tmp_path)) == len(config.metrics) or stream.child.poll())
        streamed = totals(tmp_path)
        assert streamed.keys() == config.metrics.keys(), stream.log
        stream.stop()

        deploy_examples(second := tmp_path / "second", start)
        site.path = second / "hushtally.toml"
        run = site.launch("run", site.incoming, "--to", format_time(start + 86400))
        assert run.child.wait(120) == 0, run.log
        assert totals(second) == streamed == dict.fromkeys(config.metrics, CLIENTS)
