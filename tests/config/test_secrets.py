import sys

import pytest

from hushtally.config.load import load_config
from hushtally.config.secrets import resolve_secret
from hushtally.errors import ConfigError
from tests.support.deployment import write_config
from tests.support.invoking import invoke

URL = "postgresql://hushtally@127.0.0.1:1/ledger"


def test_a_variable_is_read_when_it_is_needed(tmp_path, monkeypatch):
    monkeypatch.setenv("THE_PASSWORD", "hunter2")
    top = f'ledger = "{URL}"\nledger_password = "env:THE_PASSWORD"'
    config = load_config(write_config(tmp_path, top=top))
    assert "hunter2" not in repr(config)
    monkeypatch.setenv("THE_PASSWORD", "changed")
    assert resolve_secret("ledger_password", config.ledger_password) == "changed"


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_file_loses_only_its_line_ending(tmp_path, ending):
    (tmp_path / "password").write_bytes(f" a:b@c {ending}".encode())
    assert resolve_secret("ledger_password", f"file:{tmp_path}/password") == " a:b@c "


def test_a_file_may_have_a_byte_order_mark_but_must_be_utf_8(tmp_path):
    (tmp_path / "password").write_text("pässword\n", "utf-8-sig")
    assert resolve_secret("ledger_password", f"file:{tmp_path}/password") == "pässword"
    (tmp_path / "password").write_text("pässword\n", "utf-16")
    with pytest.raises(ConfigError, match="is not UTF-8"):
        resolve_secret("ledger_password", f"file:{tmp_path}/password")


def test_a_secret_names_the_extra_that_it_needs(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.cloud.secretmanager", None)
    monkeypatch.setitem(sys.modules, "google.cloud", None)
    top = f'ledger = "{URL}"\nledger_password = "secret:projects/p/secrets/s/versions/1"'
    said = invoke("budget", write_config(tmp_path, top=top), exit_code=2).output
    assert "pip install '.[gcp]'" in said


def test_a_reference_to_nothing_is_named(tmp_path, monkeypatch):
    monkeypatch.delenv("THE_PASSWORD", raising=False)
    with pytest.raises(ConfigError, match="no variable THE_PASSWORD"):
        resolve_secret("ledger_password", "env:THE_PASSWORD")
    with pytest.raises(ConfigError, match=r"cannot read .*absent: No such file"):
        resolve_secret("ledger_password", f"file:{tmp_path}/absent")


@pytest.mark.parametrize(
    "top",
    [
        'ledger = "postgresql://hushtally:hunter2@127.0.0.1:1/ledger"',
        'ledger = "postgresql://hushtally:a/b@hunter2@127.0.0.1:1/ledger"',
        'ledger = "postgres://hushtally:hunter2@127.0.0.1:1/ledger"',
        f'ledger = "{URL}?password=hunter2"',
        f'ledger = "{URL}?sslmode=require&sslpassword=hunter2"',
        f'ledger = "{URL}"\nledger_password = "hunter2"',
    ],
)
def test_a_written_password_is_refused_and_not_echoed(tmp_path, top):
    said = invoke("budget", write_config(tmp_path, top=top), exit_code=2).output
    assert "ledger" in said
    assert "hunter2" not in said
