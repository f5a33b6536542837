"""What must hold after any failure, and after the rerun."""

import subprocess
import sys
from pathlib import Path

from hushtally.privacy.ledger import Ledger
from hushtally.results.documents import read_documents
from hushtally.results.publishing import output_files
from tests.support.deployment import day
from tests.support.invoking import invoke


def run_arguments(site):
    return ["run", str(site.config_path), str(site.incoming), "--to", "2026-01-03"]


def run_in_child(site, prelude, *flags, wrapper=(), **options):
    """The command in a process of its own, after some lines of Python."""
    script = f"{prelude}\nfrom hushtally.cli import main\nmain()"
    command = [*wrapper, sys.executable, "-B", "-c", script, *run_arguments(site), *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def assert_failed_cleanly(site, result, message):
    code = result.returncode if hasattr(result, "returncode") else result.exit_code
    assert code == 1, result.stderr
    assert message in result.stderr.splitlines()[-1], result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    assert "while running" not in result.stderr
    assert [*site.folder.rglob("*.tmp"), *site.folder.rglob(".census*")] == []


def assert_rerun_releases_once(site):
    before = {name: content for name, content in site.output().items() if content}
    invoke(*run_arguments(site))
    keys = [("crashed", day(number), 0) for number in range(2)]
    with Ledger(site.config) as ledger:
        history = [entry[:4] for entry in ledger.history("crashed")]
        kept = {
            Path(path).relative_to(site.config.output).as_posix(): content
            for key, document in zip(keys, read_documents(ledger, keys), strict=True)
            for path, content in output_files(site.config.output, key, document).items()
        }
    assert history == [(day(0), 0, False, True), (day(1), 0, False, True)]
    assert site.spent() == 0.2
    assert site.output() == kept | {"crashed": False}
    assert before.items() <= kept.items()
