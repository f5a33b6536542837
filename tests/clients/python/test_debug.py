"""What HUSHTALLY_DEBUG does in a short process. The conformance suite checks its lines."""

import os
import subprocess
import sys

import pytest

from tests.support.example_apps import CLIENTS, run_example, silent_network, write_starter
from tests.support.invoking import invoke
from tests.support.running import Site


def test_a_real_collector_answers_before_the_app_exits(tmp_path):
    with Site(tmp_path) as site:
        site.path.write_text(site.path.read_text() + 'default = "no"\n')
        site.collect()
        invoke("manifest", site.path, "--out", tmp_path / "manifest.json")
        url = f"http://127.0.0.1:{site.port}/v1/reports"
        code, _, said = run_example("python", tmp_path, url, "device", HUSHTALLY_DEBUG="1")
    assert code == 0
    assert b"hushtally: crashed: the server accepts it\n" in said


@pytest.mark.slow
def test_an_exit_waits_to_say_that_the_server_is_silent(tmp_path):
    write_starter(tmp_path)
    with silent_network(connects=True) as url:
        code, _, said = run_example("python", tmp_path, url, "device", HUSHTALLY_DEBUG="1")
    assert code == 0
    assert said.count(b"hushtally: cannot reach") == 1


def test_a_normal_start_loads_no_debug_code(app):
    script = "import sys, hushtally_client as h; h.Telemetry(*sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, app.manifest, app.server.url, app.folder]
    for switch in ("", "1"):
        variables = os.environ | {"PYTHONPATH": str(CLIENTS / "python"), "HUSHTALLY_DEBUG": switch}
        loaded = subprocess.run(command, env=variables, capture_output=True, check=True).stdout
        assert (b"hushtally_client.wording" in loaded) == bool(switch)
