import shlex
import subprocess
from pathlib import Path

import pytest

from tests.failures.outcomes import (
    assert_failed_cleanly,
    assert_rerun_releases_once,
    run_arguments,
    run_in_child,
)
from tests.support.invoking import invoke

# From the first file opened with this text in its name, no file may grow past 100 bytes.
FILL_AT = """
import resource, sys
def fill(event, arguments):
    if event == "open" and {0!r} in str(arguments[0]):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
sys.addaudithook(fill)
"""


def in_private_mounts(script):
    """A wrapper that runs the script in a mount namespace that ends with the command."""
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    try:
        subprocess.run([*wrapper, script.split("\n")[0]], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("private mounts are not allowed here")
    return [*wrapper, script, "sh"]


def test_a_file_size_limit_in_mid_write(site):
    result = run_in_child(site, FILL_AT.format("20260102T000000Z.json"))
    assert "20260102T000000Z.json: File too large" in result.stderr
    assert_failed_cleanly(site, result, "File too large")
    assert "crashed/20260102T000000Z.json" not in site.output()
    assert site.spent() == 0.2
    assert_rerun_releases_once(site)


def test_a_full_disk_under_the_ledger(site):
    disk, ledger = site.folder / "disk", Path(site.config.ledger)
    disk.mkdir()
    saved = ledger.rename(site.folder / "saved")
    ledger.symlink_to(disk / "ledger.db")
    folder, copy = shlex.quote(str(disk)), shlex.quote(str(saved))
    script = f"""mount -t tmpfs -o size=256k tmpfs {folder}
        cp {copy} {folder}/ledger.db
        cat /dev/zero > {folder}/filler 2> /dev/null || true
        code=0; "$@" || code=$?
        cp {folder}/ledger.db {copy}; ls -A {folder}; exit $code"""
    result = run_in_child(site, "", wrapper=in_private_mounts(script))
    assert_failed_cleanly(site, result, "database or disk is full")
    assert result.stdout.split() == ["filler", "ledger.db"]
    saved.replace(ledger)
    assert (site.spent(), site.output()) == (0, {})
    assert_rerun_releases_once(site)


def test_a_read_only_output(site):
    Path(site.config.output).mkdir()
    folder = shlex.quote(site.config.output)
    script = f'mount -t tmpfs -o ro tmpfs {folder}\n"$@"'
    result = run_in_child(site, "", wrapper=in_private_mounts(script))
    assert_failed_cleanly(site, result, "Read-only file system")
    assert_rerun_releases_once(site)


@pytest.mark.parametrize("name", ["releases", "releases/crashed", "rejected"])
def test_a_file_where_a_folder_should_be(site, name):
    obstacle = site.folder / name
    obstacle.parent.mkdir(exist_ok=True)
    obstacle.touch()
    result = invoke(*run_arguments(site), exit_code=1)
    assert_failed_cleanly(site, result, "part of its path is a file, not a folder")
    obstacle.unlink()
    assert_rerun_releases_once(site)
