import csv
import io

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from hushtally.api import read_results
from hushtally.audit.records import audit_records
from hushtally.privacy.ledger import Ledger
from tests.support.covers import CHOICE, ITEMS, PRIVATE_KEY, relayed_config
from tests.support.invoking import invoke
from tests.support.relays import LocalRelay


def simulate(folder, out, *options, exit_code=0):
    (folder / "sets.csv").write_text("value,count\na,3\nb,1\n")
    given = "--metric", "m", "--population", folder / "sets.csv", "--at", "2026-01-01", *options
    command = "simulate", folder / "hushtally.toml", "--clients", 600, "--out", folder / out
    return invoke(*command, *given, exit_code=exit_code)


@pytest.mark.slow
def test_a_simulated_delivery_is_released(tmp_path, monkeypatch):
    keys, truth = f'{ITEMS}segments = ["old", "new"]\n', tmp_path / "truth.csv"
    pem = PRIVATE_KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    with LocalRelay(tmp_path / "relay") as relay:
        monkeypatch.setenv("RELAY_KEY", pem.decode())
        monkeypatch.setenv("RELAY_TOKEN", relay.token)
        config = relayed_config(tmp_path, keys, release_epsilon=2, url=relay.url)
        Ledger.create(config)
        simulate(tmp_path, "in/day.delivery", "--segment", "new", "--truth", truth)
        invoke("run", tmp_path / "hushtally.toml", tmp_path / "in", "--to", "2026-01-02")
    counts = csv.DictReader(io.StringIO(truth.read_text(encoding="utf-8-sig")))
    held = {("new", each["value"]): int(each["count"]) for each in counts}
    rows = [each for each in read_results(config).to_pylist() if each["segment"]]
    assert len(rows) == 8
    for each in rows:
        error = each["raw_count"] - held.get((each["segment"], each["value"]), 0)
        assert abs(error) < 7 * each["std_error"] < 45
    assert "recorded covers" in {
        e.check for e in audit_records(config, None) if e.verdict == "pass"
    }


@pytest.mark.parametrize(
    ("relay", "out", "cure"), [("partner", "a.tfrecord", ".delivery"), ("", "a.delivery", ".pb")]
)
def test_the_ending_must_fit_the_metric(tmp_path, relay, out, cure):
    relayed_config(tmp_path, CHOICE, relay=relay)
    assert f"end --out in {cure}" in simulate(tmp_path, out, exit_code=2).output
    assert not (tmp_path / out).exists()
