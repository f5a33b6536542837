"""The package as users get it. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click
import pytest

from tests.support.deployment import ROOT

pytestmark = pytest.mark.install
TWO_WORKERS = ["--direct_num_workers=2", "--direct_running_mode=multi_processing"]


def run(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_of_checkout(folder):
    """A repository with the working tree's files, so that uncommitted changes are tested too."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    settings = ("-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false")
    run("git", *settings, "commit", "-m", "Copy", cwd=folder)
    return folder


def files_of(package):
    """All that it needs to run, with the folders that it links to."""
    return {
        Path(folder, name).relative_to(package)
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if not name.endswith((".pyc", ".md"))
    }


@pytest.mark.parametrize(
    ("source", "options"), [("wheel", TWO_WORKERS), ("git", [])], ids=["wheel", "git"]
)
def test_the_installed_demo_runs(tmp_path, source, options):
    checkout = copy_of_checkout(tmp_path / "checkout")
    requirement = f"git+{checkout.as_uri()}"
    if source == "wheel":
        # With no other option, `build` makes the wheel from the sdist.
        run(sys.executable, "-m", "build", "--outdir", "dist", checkout, cwd=tmp_path)
        [requirement] = tmp_path.glob("dist/*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=tmp_path)
    python = tmp_path / "env/bin/python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(*pip, "install", "--no-deps", requirement, cwd=tmp_path)

    [site] = tmp_path.glob("env/lib/*/site-packages")
    assert [each.name for each in site.iterdir() if each.suffix != ".dist-info"] == ["hushtally"]
    assert files_of(site / "hushtally") == files_of(checkout / "hushtally")
    # The two packages share no file, so removing the client leaves the audit its library.
    run(*pip, "install", checkout / "clients/python", cwd=tmp_path)
    assert files_of(site / "hushtally_client") == files_of(
        checkout / "clients/python/hushtally_client"
    )
    run(python, "-c", "from hushtally_client import Telemetry", cwd=tmp_path)
    run(*pip, "uninstall", "--yes", "hushtally-client", cwd=tmp_path)
    shutil.rmtree(checkout)
    # A folder added this way has its own .pth files ignored, and so the editable install.
    (site / "dependencies.pth").write_text(str(Path(click.__file__).parents[1]))
    where = run(python, "-c", "import hushtally; print(hushtally.__file__)", cwd=tmp_path)
    assert where.strip() == str(site / "hushtally/__init__.py")

    assert "$schema" in run(tmp_path / "env/bin/hushtally", "manifest", "--schema", cwd=tmp_path)
    output = run(tmp_path / "env/bin/hushtally", "demo", "demo", *options, cwd=tmp_path)
    assert "withheld: budget spent" in output
    assert len(list(tmp_path.glob("demo/releases/*/*.csv"))) == 9
    run(tmp_path / "env/bin/hushtally", "relay", "keygen", "relay.key", cwd=tmp_path)
    run(tmp_path / "env/bin/hushtally", "init", "app.toml", cwd=tmp_path)
    typed = ["manifest", "app.toml", "--language", "go"]
    assert "package metrics" in run(tmp_path / "env/bin/hushtally", *typed, cwd=tmp_path)
    audit = ("audit", "demo/hushtally.toml", "--metric", "crashed", "--trials", "2000")
    assert "local epsilon (client)" in run(tmp_path / "env/bin/hushtally", *audit, cwd=tmp_path)
