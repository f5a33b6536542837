"""Each library's envelopes open in two independent implementations of HPKE."""

import base64
import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from clients.conformance.runner.driver import Drivers
from hushtally import load_config
from hushtally.manifest.document import manifest_of
from hushtally.wire.envelopes import info_of, open_envelope, point_of
from tests.clients.languages import LANGUAGES, built_driver
from tests.support.deployment import START

pytestmark = pytest.mark.clients

# So many, because about one in 85 has a coordinate or a shared secret that begins with a zero byte.
CELLS = range(1000)
CONFIG = """\
start = 2026-01-01T00:00:00Z
window = "1d"

[relays.partner]
url = "https://relay.example/tool"
public_key = "{public_key}"
private_key = "env:UNUSED"
token = "env:UNUSED"

[budgets.app]
epsilon = 8
delta = 1e-6
per = "30d"

[metrics.plugin]
mechanism = "randomized_response"
values = {values}
default = "0"
local_epsilon = 8
budget = "app"
relay = "partner"
release_epsilon = 0.1
"""


def opened_by_go(envelopes, key, info):
    program = Path(__file__).with_name("open_envelopes.go")
    scalar = key.private_numbers().private_value.to_bytes(32)
    command = ["go", "run", program, *(each.hex() for each in (scalar, info, *envelopes))]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [bytes.fromhex(line) for line in done.stdout.split()]


@pytest.mark.parametrize("language", LANGUAGES)
def test_envelopes_open_in_cryptography_and_in_go(language, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    key = ec.generate_private_key(ec.SECP256R1())
    written = base64.b64encode(point_of(key.public_key())).decode()
    path = tmp_path / "hushtally.toml"
    path.write_text(CONFIG.format(public_key=written, values=[str(cell) for cell in CELLS]))
    manifest = manifest_of(load_config(path))
    with closing(Drivers([built_driver(language)])) as drivers:
        driver = drivers.get()
        driver.ask("manifest", text=json.dumps(manifest))
        answers = [driver.ask("seal", metric="plugin", window=START, cell=cell) for cell in CELLS]
    envelopes = [bytes.fromhex(answer["envelope"]) for answer in answers]
    info = info_of("plugin", manifest["metrics"]["plugin"]["fingerprint"], START)

    assert [open_envelope(each, key, info) for each in envelopes] == list(CELLS)
    assert opened_by_go(envelopes, key, info) == [cell.to_bytes(4) for cell in CELLS]
    ephemeral_keys = {each[:65] for each in envelopes}
    assert len(ephemeral_keys) == len(CELLS)
