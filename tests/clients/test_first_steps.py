"""The READMEs' first steps, as written, and then with each mistake. Run with -s for the times.

Only the port differs, and the app lingers until its flush has spoken, since an exit gives it less
than a second. The server is installed already, which `tests/test_install.py` covers.
"""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

import pytest

from tests.clients.languages import LANGUAGES, built_driver
from tests.support.deployment import ROOT
from tests.support.docs import block, table_under
from tests.support.invoking import invoke
from tests.support.running import Command

PORT = "127.0.0.1:8080"
FENCES = {"python": "python", "typescript": "ts", "go": "go", "java": "java"}
LAST_LINE = "events, as they happen\n"
AWAIT_END_OF_INPUT = {
    "python": "import sys; sys.stdin.read()\n",
    "typescript": 'await new Promise((done) => process.stdin.on("end", done).resume());\n',
    "go": "fmt.Scanln()\n",
    "java": "new Scanner(System.in).hasNextLine();\n",
}
README = (ROOT / "README.md").read_text(encoding="utf-8")
SIGNS = dict(table_under("First steps", "README.md")[1:])


class App:
    """A new folder beside a checkout, in which the commands run through a shell."""

    def __init__(self, language, parent):
        page = f"clients/{language}/README.md"
        self.language, self.folder = language, parent / "mytool"
        self.code = block(page, FENCES[language], PORT)
        self.file = self.folder / re.search(r"Save this as `(.*?)`", (ROOT / page).read_text())[1]
        lines = block(page, "sh", "HUSHTALLY_DEBUG=1").splitlines()
        [at] = (n for n, line in enumerate(lines) if line.startswith("hushtally manifest"))
        self.install, self.export, self.build = lines[:at], lines[at], lines[at + 1 : -1]
        self.start = lines[-1]
        self._path = [parent / "venv/bin", Path(sys.executable).parent, os.environ["PATH"]]
        self.folder.mkdir()
        if language == "python":  # pip builds inside the folder that it is given
            shutil.copytree(ROOT / "clients/python", parent / "hushtally/clients/python")
            subprocess.run([sys.executable, "-m", "venv", parent / "venv"], check=True)
        else:
            built_driver(language)  # so that no two tests build at once
            (parent / "hushtally").symlink_to(ROOT)

    def shell(self, *lines, answer="", device=""):
        environment = {"PATH": os.pathsep.join(map(str, self._path))}
        # Python's cache misses an edit that keeps a file's size, within one second.
        environment["PYTHONDONTWRITEBYTECODE"] = "1"
        environment["XDG_STATE_HOME"] = str(self.folder.parent / "devices" / device)
        done = subprocess.run(
            ["sh", "-ec", "\n".join(lines)],
            cwd=self.folder,
            env=os.environ | environment,
            input=answer,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def run_until(self, line, answer=""):
        """The app's input ends once it has said this line, or after two minutes."""
        wait = f"for _ in $(seq 1200); do grep -q '{line}' ../said && break; sleep 0.1; done"
        run = f"{{ printf '{answer}'; {wait}; }} | {self.start} 2>../said"
        return self.shell("trap 'cat ../said >&2' EXIT", ": >../said", run, device="first")

    def save(self, code, address):
        self.file.write_text(code.replace(PORT, address))

    def with_untyped_call(self, metric, value):
        """`Metrics` would not let these mistakes compile."""
        call = "Set" if self.language == "go" else "set"
        typed = r"(?i)\w+\.shell\.set\(.*\)"
        code, changes = re.subn(typed, f'telemetry.{call}("{metric}", "{value}")', self.code)
        assert changes == 1
        return code


def signs_in(said):
    return {mistake for mistake, sign in SIGNS.items() if sign in said}


def test_the_readme_shows_the_python_clients_steps():
    for language, holding in [("python", PORT), ("sh", "HUSHTALLY_DEBUG=1")]:
        own = block("clients/python/README.md", language, holding)
        assert block("README.md", language, holding) == own


@pytest.fixture(scope="module", params=LANGUAGES)
def followed(request, tmp_path_factory):
    """The app after its first run, with the server still up."""
    app = App(request.param, tmp_path_factory.mktemp(request.param))
    lines = block("README.md", "sh", "hushtally up").splitlines()
    *setup, up = (line for line in lines if line.startswith("hushtally "))
    began = time.monotonic()
    app.shell(*setup)
    with chdir(app.folder):
        app.server = Command(app.folder.parent, *shlex.split(up, comments=True)[1:], "--port", 0)
    try:
        app.address = app.server.wait_to_say(r"Devices post to http://([^/]+)/")[1]
        lingering = app.code.replace(LAST_LINE, LAST_LINE + AWAIT_END_OF_INPUT[app.language])
        assert lingering != app.code
        app.save(lingering, app.address)
        app.shell(*app.install, app.export, *app.build)
        app.first_run = app.run_until("shell: delivered", answer="y\n")
        print(f"\n{app.language}: {time.monotonic() - began:.0f} s from init to the app's exit")
        yield app
    finally:
        app.server.stop()


@pytest.mark.clients
def test_both_sides_say_that_a_value_arrived(followed):
    said = followed.first_run.stderr
    assert "Which shell is used?" in followed.first_run.stdout
    assert set(block("README.md", "text", "delivered").splitlines()) <= set(said.splitlines())
    assert signs_in(said) == set()
    followed.server.wait_to_say(re.escape(re.search(r"The server logs `(.*?)`", README)[1]))

    again = followed.run_until("shell: has had its turn")
    assert again.stdout == ""  # It asks only once.
    assert "shell: has had its turn in this window" in again.stderr
    assert "shell: the server accepts it" in again.stderr


@pytest.mark.clients
@pytest.mark.parametrize("mistake", SIGNS)
def test_each_mistake_looks_different(followed, mistake, tmp_path):
    app, code, address = followed, followed.code, followed.address
    config = app.folder / "my.toml"
    with socket.socket() as closed:
        if mistake == "A wrong address":
            closed.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{closed.getsockname()[1]}"
        elif mistake == "A stale manifest":
            stale = config.read_text().replace("local_epsilon = 2", "local_epsilon = 1")
            shutil.copy(app.folder / "versions.txt", tmp_path)
            (config := tmp_path / "my.toml").write_text(stale)
        elif mistake == "A misspelt name":
            code = app.with_untyped_call("shel", "zsh")
        elif mistake == "A bad value":
            code = app.with_untyped_call("shell", "zhs")
        with chdir(app.folder):
            invoke("manifest", config, *shlex.split(app.export)[3:])
        app.save(code, address)
        app.shell(*app.build)
        answer = "n\n" if mistake == "Missing consent" else "y\n"
        said = app.shell(app.start, answer=answer, device=mistake).stderr
    assert signs_in(said) == {mistake}, said
    if mistake == "A stale manifest":
        app.server.wait_to_say(r"other_fingerprint for .*shell")
