"""The client as users get it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.deployment import ROOT
from tests.support.example_apps import CLIENTS, write_starter

pytestmark = pytest.mark.clients


def run(*command):
    done = subprocess.run(command, env={}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_installs_alone_and_is_small(tmp_path, server):
    source = shutil.copytree(CLIENTS / "python", tmp_path / "source")
    subprocess.run([sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True)
    (wheel,), python = tmp_path.glob("*.whl"), tmp_path / "env/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "--no-index", "--no-compile", wheel)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    assert sum(each.stat().st_size for each in site.rglob("*") if each.is_file()) < 200 << 10
    assert (site / "hushtally_client/py.typed").exists()
    write_starter(tmp_path)
    app = [source / "examples/app.py", tmp_path / "manifest.json", server.url, tmp_path / "device"]
    assert run(python, *app) == "The app has done its work.\n"
    assert (tmp_path / "device/hushtally-enabled").exists()


def test_the_oldest_python_conforms(tmp_path):
    found = [
        *ROOT.glob(".engines/python3.9/bin/python"),  # .ci/run installs this one
        *Path.home().glob(".pyenv/versions/3.9.*/bin/python"),
        shutil.which("python3.9"),
    ]
    assert found[0], "Python 3.9 is missing; put python3.9 on the PATH, or install it with pyenv"
    assert run(found[0], "--version").startswith("Python 3.9.")
    source, python = shutil.copytree(CLIENTS / "python", tmp_path / "src"), tmp_path / "bin/python"
    run(found[0], "-m", "venv", tmp_path)
    subprocess.run([python, "-m", "pip", "install", "--quiet", f"{source}[relay]"], check=True)
    run(sys.executable, CLIENTS / "conformance/run.py", f"{python} {CLIENTS}/python/driver.py")
