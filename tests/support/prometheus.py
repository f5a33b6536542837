"""A real Prometheus on loopback, with the files of deploy/monitoring."""

import json
import os
import shutil
import subprocess
from contextlib import suppress
from urllib.parse import urlencode

import yaml

from tests.support.deployment import ROOT
from tests.support.direct_http import fetch
from tests.support.servers import ENGINES, Process, free_port

MONITORING = ROOT / "deploy/monitoring"


def program(name):
    found = shutil.which(name, path=f"{ENGINES}/prometheus/usr/bin:{os.environ['PATH']}")
    assert found, f"{name} is missing; run tests/engines/install.sh"
    return found


def promtool(*arguments, text=None):
    command = [program("promtool"), *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


class Prometheus(Process):
    """It runs the shipped configuration and rules, with these targets and a faster pace."""

    def __init__(self, folder, targets, password=""):
        config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "2s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(MONITORING / each) for each in config["rule_files"]]
        for job in config["scrape_configs"]:
            job["static_configs"] = [{"targets": [targets[job["job_name"]]]}]
            job.pop("scrape_timeout", None)
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        (folder / "page-password").write_text(f"{password}\n")
        self._address = f"127.0.0.1:{free_port()}"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=prometheus-data"]
        options.append(f"--web.listen-address={self._address}")
        super().__init__(folder, "prometheus", [program("prometheus"), *options])

    def is_ready(self):
        with suppress(OSError):
            return self.query("up")
        return False

    def get(self, path, **parameters):
        url = f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}"
        return json.loads(fetch(url))["data"]

    def query(self, expression):
        """Each series' labels, and its number."""
        found = self.get("query", query=expression)["result"]
        return [(each["metric"], float(each["value"][1])) for each in found]

    def alerts(self, name):
        return [
            each for each in self.get("alerts")["alerts"] if each["labels"]["alertname"] == name
        ]
