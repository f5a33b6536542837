"""The Compose files, as Docker Compose itself resolves them. That needs no daemon."""

import json
import os
import subprocess

import pytest

from tests.support.deployment import ROOT
from tests.support.servers import ENGINES

pytestmark = pytest.mark.cloud

REQUIRED = {
    "flink": ["LEDGER_PASSWORD"],
    "one-machine": ["HUSHTALLY_DOMAIN", "HUSHTALLY_PAGE_PASSWORD"],
    "relay": ["HUSHTALLY_DOMAIN"],
}


def config(folder, **variables):
    installed = ENGINES / "docker-compose/bin/docker-compose"
    program = [installed] if installed.exists() else ["docker", "compose"]
    options = ["--file", ROOT / "deploy" / folder / "compose.yaml", "--env-file", os.devnull]
    return subprocess.run(
        [*program, *options, "--profile=*", "config", "--format=json"],
        env={name: os.environ[name] for name in ("PATH", "HOME")} | variables,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(("folder", "variables"), REQUIRED.items())
def test_a_file_resolves_without_a_warning_once_its_variables_are_set(folder, variables):
    done = config(folder, **dict.fromkeys(variables, "chosen"))
    assert (done.returncode, done.stderr) == (0, "")
    for variable in variables:
        assert f'"{variable}": "chosen"' in done.stdout
        refused = config(folder, **{each: "chosen" for each in variables if each != variable})
        assert refused.returncode != 0
        assert variable in refused.stderr


def test_a_shared_network_belongs_to_a_container_that_only_sleeps():
    services = json.loads(config("flink", LEDGER_PASSWORD="chosen").stdout)["services"]
    members = {}
    for name, service in services.items():
        if owner := service.get("network_mode", "").removeprefix("service:"):
            members.setdefault(owner, set()).add(name)
            assert services[owner]["entrypoint"] == ["sleep", "infinity"]
            assert "restart" not in service or service["depends_on"][owner]["restart"]
    assert members == {
        "jobmanager-network": {"jobmanager", "job-server", "expansion", "launcher"},
        "taskmanager-network": {"taskmanager", "workers"},
    }
    assert services["jobmanager-network"]["networks"]["default"]["aliases"] == ["jobmanager"]
