"""The server cannot change the ledger, and needs no right to."""

import shutil

import pytest
from sqlalchemy import text

from hushtally.base.json_text import to_json
from hushtally.config.load import load_config
from hushtally.errors import LedgerError
from hushtally.privacy.ledger import Ledger
from hushtally.queries.stored import stored_results
from hushtally.serve.gauges import released_gauges
from hushtally.serve.workers import UNREADABLE
from tests.serve.serving import release, serving
from tests.support.deployment import ROOT, day, deploy, write_config
from tests.support.drafts import charge
from tests.support.invoking import invoke


def check_writes_are_refused(config):
    with Ledger(config, read_only=True) as ledger:
        for write in (lambda: charge(ledger, 5), lambda: ledger.mark_active(2 * day(0))):
            with pytest.raises(LedgerError, match=r"read-?only"):
                write()
        with pytest.raises(LedgerError, match=r"read-?only"), ledger.transaction() as connection:
            connection.execute(text("DELETE FROM releases"))


def test_sqlite_refuses_every_write(tmp_path):
    check_writes_are_refused(deploy(tmp_path))


def test_a_release_without_a_result_is_decoded_but_not_stored(tmp_path):
    config = deploy(tmp_path)
    release(tmp_path / "hushtally.toml", "crashed", 0, publish=False)
    before = (tmp_path / "ledger.db").read_bytes()
    with Ledger(config, read_only=True) as ledger:
        read = to_json(list(stored_results(ledger, "crashed")))
    assert (tmp_path / "ledger.db").read_bytes() == before
    assert read == invoke("query", tmp_path / "hushtally.toml", "--format", "json").stdout_bytes


def test_an_old_ledger_is_left_alone_and_the_cure_works(tmp_path):
    old = shutil.copytree(ROOT / "tests/formats/v1", tmp_path / "v1")
    before = (old / "ledger.db").read_bytes()
    refusal = invoke("serve", old / "hushtally.toml", exit_code=1).stderr
    assert "run `hushtally budget CONFIG` once" in refusal
    assert (old / "ledger.db").read_bytes() == before
    invoke("budget", old / "hushtally.toml")
    with Ledger(load_config(old / "hushtally.toml"), read_only=True) as ledger:
        assert b"hushtally_share{" in released_gauges(ledger).body


@pytest.mark.engines
def test_postgresql_refuses_writes_and_serves_a_user_who_may_only_read(
    tmp_path, ledger_lines, postgres
):
    config, path = deploy(tmp_path, top=ledger_lines), tmp_path / "hushtally.toml"
    check_writes_are_refused(config)
    with Ledger(config) as ledger, ledger.transaction(write=True) as connection:
        connection.execute(text(f"CREATE USER reader PASSWORD '{postgres.password}'"))
        connection.execute(text("GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader"))
    (tmp_path / "reader").mkdir()
    as_reader = write_config(tmp_path / "reader", top=ledger_lines.replace("hushtally@", "reader@"))
    assert "reader@" in as_reader.read_text()
    with serving(as_reader) as served:
        assert served.get("/v1/results/crashed") == []
        release(path, "crashed", 0, publish=False)
        assert served.get("/v1/results/crashed")[0]["noisy_total"] == 2000
        assert served.gauges()["noisy_reports", "crashed", ""] == 2000
        assert served.ask("/").status == 200
        postgres.crash()
        try:
            reply = served.ask("/health")
        finally:
            postgres.start()
        assert (reply.status, reply.json) == (503, {"error": UNREADABLE})
        assert served.get("/health")
        assert postgres.password not in served.command.log
