"""What the Kubernetes files must hold beyond their schemas. None of them is applied."""

import tomllib

import pytest
import yaml

from hushtally.cli import main
from tests.support.deployment import ROOT

pytestmark = pytest.mark.engines


def objects_in(folder):
    paths = [ROOT / "deploy" / folder / name for name in ("kubernetes.yaml", "cronjob.yaml")]
    texts = [path.read_text() for path in paths if path.exists()]
    return [each for text in texts for each in yaml.safe_load_all(text)]


def pods_in(folder):
    """The kind and the pod template of each workload."""
    for each in objects_in(folder):
        spec = each.get("spec", {})
        if template := spec.get("jobTemplate", each).get("spec", {}).get("template"):
            yield each["kind"], template


@pytest.mark.parametrize(("folder", "count"), [("flink", 16), ("one-machine", 3)])
def test_every_container_requests_resources_and_every_server_is_probed(folder, count):
    seen = 0
    for kind, pod in pods_in(folder):
        servers = pod["spec"]["containers"] if kind in ("Deployment", "StatefulSet") else []
        for each in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            seen += 1
            assert set(each["resources"]["requests"]) == {"cpu", "memory"}, each["name"]
            if each in servers and each["name"] != "launcher":
                assert {"readinessProbe", "livenessProbe"} & set(each), each["name"]
    assert seen == count


@pytest.mark.parametrize("folder", ["flink", "one-machine"])
@pytest.mark.parametrize("verb", ["collect", "serve"])
def test_the_probes_and_the_service_reach_the_commands_port(folder, verb):
    [pod] = [pod for _, pod in pods_in(folder) if pod["spec"]["containers"][0]["name"] == verb]
    [container] = pod["spec"]["containers"]
    arguments = [str(ROOT / "deploy" / folder / "hushtally.toml"), *container["command"][3:]]
    given = main.commands[verb].make_context(verb, arguments).params
    assert (container["command"][1], given["host"]) == (verb, "0.0.0.0")
    assert container["readinessProbe"]["httpGet"] == {"path": "/health", "port": given["port"]}
    for probe in ("startupProbe", "livenessProbe"):
        assert container[probe]["tcpSocket"] == {"port": given["port"]}
    services = [each["spec"] for each in objects_in(folder) if each["kind"] == "Service"]
    selector = {"app": pod["metadata"]["labels"]["app"]}
    assert {"selector": selector, "ports": [{"port": given["port"]}]} in services


@pytest.mark.parametrize(
    ("folder", "guide"), [("flink", "deployment.md"), ("one-machine", "one-machine.md")]
)
def test_the_page_gets_its_password_from_the_secret_that_the_guide_creates(folder, guide):
    [pod] = [pod for _, pod in pods_in(folder) if pod["spec"]["containers"][0]["name"] == "serve"]
    [container] = pod["spec"]["containers"]
    config = tomllib.loads((ROOT / "deploy" / folder / "hushtally.toml").read_text())
    secret, variable = container["envFrom"][-1]["secretRef"]["name"], config["serve_password"][4:]
    assert f"generic {secret} --from-literal={variable}=" in (ROOT / "docs" / guide).read_text()
    assert "--public" not in container["command"]


def test_no_pod_relies_on_fsgroup_for_the_shared_volume():
    shared = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    users = [pod["spec"] for _, pod in pods_in("flink") if shared in pod["spec"].get("volumes", [])]
    owner, *writers = users
    assert len(writers) == 3
    for pod in writers:
        ids = "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])
        assert owner["containers"][0]["command"] == ["chown", ids, "/data"]
        assert pod["initContainers"][0]["command"][-1].startswith("test -w /data")
