"""The commands, and the answers to bad requests."""

import base64
import json
import math
import shutil
import subprocess
import sys

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from hushtally.wire.envelopes import point_of
from hushtally.wire.relay_pb2 import EndedGeneration, Terms
from tests.relay.parties import TAKEN, post, refused, terms
from tests.support.invoking import invoke


def test_keygen_writes_a_private_key_once(tmp_path):
    path = tmp_path / "relay.key"
    printed = invoke("relay", "keygen", path).stdout
    assert "never replaced" in invoke("relay", "keygen", path, exit_code=2).stderr
    key = load_pem_private_key(path.read_bytes(), None)
    assert base64.b64decode(printed) == point_of(key.public_key())
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_token_is_replaced_and_a_project_removed_while_it_serves(relay):
    relay.send_terms(terms())
    assert "exists already" in invoke("relay", "add", relay.folder, "app", exit_code=2).stderr
    (relay.folder / "projects/app/token.sha256").unlink()
    new = invoke("relay", "add", relay.folder, "app").stdout.strip()
    relay.as_operator("PUT", "v1/terms", terms(), 401)
    assert relay.post(post(0)) == TAKEN
    relay.token = new
    relay.send_terms(terms())
    shutil.move(relay.folder / "projects/app", relay.folder.parent / "removed")
    relay.as_operator("PUT", "v1/terms", terms(), 404)
    relay.token = invoke("relay", "add", relay.folder, "app").stdout.strip()
    assert relay.post(post(0)) == refused("no_crowd")


def test_a_second_relay_a_bad_name_and_a_folder_in_use_are_refused(relay):
    assert "another relay" in invoke("relay", "serve", relay.folder, "--port=0", exit_code=1).stderr
    assert "lowercase" in invoke("relay", "add", relay.folder, "My App", exit_code=2).stderr
    assert "of its own" in invoke("relay", "add", relay.folder.parent, "app", exit_code=2).stderr


def test_bad_terms_get_a_sentence(relay):
    for status, word, changes in [
        (400, b"P-256", {"public_key": b"\x04" * 65}),
        (400, b"sigma", {"sigma": math.nan}),
        (400, b"window", {"window": 0}),
        (400, b"other_segment", {"other_segment": "x"}),
        (400, b"twice", {"segments": ["a", "a"]}),
        (413, b"3,602 open windows", {"window": 1}),
        (413, b"cells", {"cells": 2**32 - 1}),
        (413, b"cover", {"sigma": 999_999}),
    ]:
        assert word in relay.as_operator("PUT", "v1/terms", terms(**changes), status)


def test_devices_and_pages_get_the_collectors_answers(relay):
    origin = "https://app.example"
    relay.send_terms(Terms(ended=[EndedGeneration(metric="os", fingerprint=7)]))
    _, body, headers = relay.ask("GET", "v1/ended", headers={"Origin": origin})
    assert json.loads(body) == {"ended": {"os": [7]}}
    assert headers["Access-Control-Allow-Origin"] == "*"
    assert relay.ask("OPTIONS", "v1/envelopes", headers={"Origin": origin})[0] == 204
    assert relay.ask("GET", "/health")[:2] == (200, b"ok\n")
    assert relay.ask("GET", "v1/envelopes")[0] == 405
    assert relay.ask("POST", "v1/envelopes", b"")[0] == 400
    assert relay.ask("POST", "v1/envelopes", None, {"Content-Length": "999001"})[0] == 413
    assert relay.ask("POST", "/nobody/v1/envelopes", b"x")[0] == 404


def test_it_loads_no_heavy_library():
    code = "import sys, hushtally.cli, hushtally.relay.routes; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "aiohttp" in loaded
    assert not loaded & {"apache_beam", "pyarrow", "scipy", "sqlalchemy", "opendp"}
