"""The files in deploy/, checked by linters and schemas. No image is built and none is run."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from hushtally.cli import main
from hushtally.config.load import load_config
from hushtally.inputs.completeness import COMPLETE_FILE
from hushtally.runners.arguments import split_arguments
from hushtally.runners.engines import check_reachable
from tests.support.deployment import ROOT
from tests.support.servers import ENGINES

pytestmark = pytest.mark.engines

DEPLOY = ROOT / "deploy"
COMPOSE, KUBERNETES = DEPLOY / "flink/compose.yaml", DEPLOY / "flink/kubernetes.yaml"
GUIDE = (ROOT / "docs/deployment.md").read_text()


def check_with(tool, *arguments):
    command = [Path(sys.executable).with_name(tool), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def handed_to(program, folder, script, *arguments):
    """The arguments with which a script starts a program."""
    (folder / program).write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"\n")
    (folder / program).chmod(0o755)
    command = [DEPLOY / "flink" / script, *arguments]
    return subprocess.check_output(command, env={"PATH": str(folder)}, text=True).splitlines()


def parsed(verb, *arguments):
    return main.commands[verb].make_context(verb, list(arguments)).params


def test_the_dockerfiles():
    check_with("hadolint", *DEPLOY.rglob("Dockerfile"))


def test_the_images_have_the_versions_that_are_tested():
    assert f"_sdk:{version('apache-beam')}\n" in (DEPLOY / "Dockerfile").read_text()
    [flink] = re.findall(r"FROM flink:([\d.]+)", (DEPLOY / "flink/Dockerfile").read_text())
    assert (ENGINES / f"flink/pyflink/lib/flink-dist-{flink}.jar").exists()
    [kafka] = set(re.findall(r"apache/kafka:(\S+)", COMPOSE.read_text() + KUBERNETES.read_text()))
    assert (ENGINES / f"kafka/kafka_2.13-{kafka}.jar").exists()


def test_compose():
    check_with("check-jsonschema", "--builtin-schema", "vendor.compose-spec", COMPOSE)
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    for name in ("jobmanager", "job-server", "taskmanager", "workers", "launcher"):
        assert "data:/data" in services[name]["volumes"]
    assert "message.timestamp.type=LogAppendTime" in services["topic"]["command"]


def test_kubernetes_is_valid_and_starts_what_compose_does():
    check_with("kubernetes-validate", "--strict", KUBERNETES)
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    objects = {
        (each["kind"], each["metadata"]["name"]): each
        for each in yaml.safe_load_all(KUBERNETES.read_text())
    }

    def containers(*key):
        return {
            each["name"]: each for each in objects[key]["spec"]["template"]["spec"]["containers"]
        }

    workers = containers("Deployment", "taskmanager")["workers"]
    assert workers["command"] == services["workers"]["entrypoint"]
    topic = containers("Job", "topic")["topic"]
    assert topic["command"] == shlex.split(services["topic"]["command"])
    assert objects["ConfigMap", "flink"]["data"] == services["taskmanager"]["environment"]
    broker = {
        each["name"]: each["value"] for each in containers("StatefulSet", "kafka")["kafka"]["env"]
    }
    for settings in (broker, services["kafka"]["environment"]):
        assert settings["KAFKA_LOG_FLUSH_INTERVAL_MESSAGES"] == "1"


def test_the_template_metadata():
    from google.cloud.dataflow_v1beta3 import TemplateMetadata

    metadata = TemplateMetadata.from_json((DEPLOY / "dataflow/metadata.json").read_text())
    command, image = metadata.parameters
    assert f"{image.name}=" in GUIDE
    [example] = re.findall(rf'"{command.name}=(.+?)"', GUIDE)
    assert re.fullmatch(command.regexes[0], example)


@pytest.mark.parametrize("script", sorted(DEPLOY.rglob("*.sh")), ids=lambda path: path.name)
def test_a_script_parses(script):
    assert os.access(script, os.X_OK)
    subprocess.run(["sh", "-n", script], check=True)


@pytest.mark.parametrize(
    ("folder", "runner"), [("flink", "PortableRunner"), ("dataflow", "DataflowRunner")]
)
def test_a_configuration_suits_its_runner(folder, runner):
    config = load_config(DEPLOY / folder / "hushtally.toml")
    check_reachable(config, runner)
    assert config.archive


@pytest.mark.parametrize("service", ["job-server", "expansion"])
def test_a_service_names_a_class_that_the_jars_have(tmp_path, service):
    arguments = handed_to("java", tmp_path, "beam-service.sh", service)
    name = arguments[arguments.index("-cp") + 2].replace(".", "/") + ".class"
    jars = (ENGINES / "flink/pyflink/lib").glob("beam-*.jar")
    assert any(zipfile.Path(jar, name).exists() for jar in jars)


def test_the_documented_submissions_reach_the_services(tmp_path):
    job_server = handed_to("java", tmp_path, "beam-service.sh", "job-server")
    expansion = handed_to("java", tmp_path, "beam-service.sh", "expansion")
    pool = yaml.safe_load(COMPOSE.read_text())["services"]["workers"]["entrypoint"]
    pages = GUIDE + (ROOT / "docs/operations.md").read_text()
    lines = re.findall(r"hushtally-on-flink ((?:run|stream) .+)", pages.replace("\\\n", ""))
    assert {line.split()[0] for line in lines} == {"run", "stream"}
    for line in lines:
        line = line.replace("/config/", f"{DEPLOY}/flink/")
        given = parsed(*handed_to("hushtally", tmp_path, "submit.sh", *shlex.split(line)))
        options = split_arguments(given["arguments"])[1].get_all_options()
        assert f"--job-port={options['job_endpoint'].split(':')[1]}" in job_server
        assert f"--service_port={options['environment_config'].split(':')[1]}" in pool
        if line.startswith("stream"):
            assert given["expansion_service"].split(":")[1] in expansion


ONE_MACHINE = DEPLOY / "one-machine"
INSTALLED = "/opt/hushtally/bin/hushtally"


def scraped_addresses():
    jobs = yaml.safe_load((DEPLOY / "monitoring/prometheus.yml").read_text())["scrape_configs"]
    return {job["static_configs"][0]["targets"][0] for job in jobs}


def scheduled_pod():
    job = yaml.safe_load((ONE_MACHINE / "cronjob.yaml").read_text())["spec"]["jobTemplate"]
    return job["spec"]["template"]["spec"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_the_systemd_units(tmp_path):
    program = str(Path(sys.executable).with_name("hushtally"))  # it must exist to be verified
    for unit in DEPLOY.glob("*/hushtally-*"):
        (tmp_path / unit.name).write_text(unit.read_text().replace(INSTALLED, program))
    units = sorted(tmp_path.iterdir())
    assert len(units) == 6
    command = ["systemd-analyze", "verify", *units]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "hushtally" not in done.stderr  # an unknown key is only a warning


def test_every_service_waits_for_the_clock():
    units = [unit.read_text() for unit in DEPLOY.glob("*/*.service")]
    assert {bool(re.search(r"^After=.*time-sync\.target", each, re.M)) for each in units} == {True}


def test_compose_on_one_machine_publishes_only_the_proxy():
    path = ONE_MACHINE / "compose.yaml"
    check_with("check-jsonschema", "--builtin-schema", "vendor.compose-spec", path)
    own = yaml.safe_load(path.read_text())["services"]["hushtally"]
    given = parsed(*own["command"])
    private = given["port"] + 1, given["operator_port"]
    assert own["ports"] == [f"127.0.0.1:{port}:{port}" for port in private]
    assert {f"127.0.0.1:{port}" for port in private} == scraped_addresses()
    assert given["operator_host"] == "0.0.0.0"  # a published port does not reach loopback
    assert f":hushtally:{given['port']}}}" in (ONE_MACHINE / "Caddyfile").read_text()
    ledger = Path(load_config(ONE_MACHINE / "hushtally.toml").ledger)
    assert f"data:{ledger.parent}" in own["volumes"]
    [variable] = own["environment"]
    assert load_config(ONE_MACHINE / "hushtally.toml").serve_password == f"env:{variable}"
    assert not given["public"]


def test_the_relay_is_reached_only_through_its_proxy_and_keeps_its_folder():
    path = DEPLOY / "relay/compose.yaml"
    check_with("check-jsonschema", "--builtin-schema", "vendor.compose-spec", path)
    own = yaml.safe_load(path.read_text())["services"]["relay"]
    unit = (DEPLOY / "relay/hushtally-relay.service").read_text()
    started = shlex.split(re.search(r"^ExecStart=\S+ (.+)", unit, re.M)[1])
    composed, served = (
        main.commands[group].commands[verb].make_context(verb, rest).params
        for group, verb, *rest in (own["command"], started)
    )
    assert "ports" not in own
    assert own["volumes"] == [f"data:{composed['folder']}"]
    assert f":relay:{composed['port']}}}" in (DEPLOY / "relay/Caddyfile").read_text()
    assert served["host"] == "127.0.0.1"
    assert f"StateDirectory={served['folder'].relative_to('/var/lib')}\n" in unit


def test_the_cronjob():
    files = [ONE_MACHINE / name for name in ("cronjob.yaml", "kubernetes.yaml")]
    check_with("kubernetes-validate", "--strict", *files)
    mounts = {each["mountPath"] for each in scheduled_pod()["containers"][0]["volumeMounts"]}
    assert str(Path(load_config(ONE_MACHINE / "hushtally.toml").ledger).parent) in mounts


def test_one_machine_releases_the_folder_that_it_collects_into():
    config = load_config(ONE_MACHINE / "hushtally.toml")
    assert config.retention
    folder, name = os.path.split(config.complete_through)
    assert name == COMPLETE_FILE
    [cron] = re.findall(
        r"^(?:[\d*]+ ){5}hushtally (.+?) >>", (ONE_MACHINE / "crontab").read_text(), re.M
    )
    units = "".join(unit.read_text() for unit in ONE_MACHINE.glob("*.service"))
    lines = [cron, *re.findall(r"^ExecStart=(.+)", units, re.M)]
    commands = [*map(shlex.split, lines), scheduled_pod()["containers"][0]["command"]]
    manifest = (ONE_MACHINE / "kubernetes.yaml").read_text()
    pods = [each["spec"].get("template") for each in yaml.safe_load_all(manifest)]
    commands += [pod["spec"]["containers"][0]["command"] for pod in pods if pod]
    verbs = Counter(each[1] for each in commands)
    assert verbs == {"collect": 2, "run": 3, "serve": 2, "stream": 1}
    for _, verb, path, *rest in commands:
        assert path == "/etc/hushtally/hushtally.toml"
        given = parsed(verb, str(ONE_MACHINE / "hushtally.toml"), *rest)
        if verb == "collect":
            assert given["operator_host"] is None
            assert f"127.0.0.1:{given['operator_port']}" in scraped_addresses()
        assert verb == "serve" or (given.get("arguments") or (given["target"],)) == (folder,)
