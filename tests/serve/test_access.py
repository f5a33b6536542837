"""Who may read. Nothing here listens off loopback."""

import base64
import re

import pytest

from hushtally.config.load import load_config
from hushtally.errors import UsageError
from hushtally.serve.access import Access
from tests.serve.serving import release, serving
from tests.support.deployment import deploy, write_config
from tests.support.invoking import invoke

PASSWORD = "pä ss:wörd"


def basic(password, user="anyone"):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def with_password(folder, password=PASSWORD):
    (folder / "password").write_text(f"{password}\n", "utf-8")
    return f'serve_password = "file:{folder}/password"'


@pytest.mark.slow
def test_a_password_holds_from_the_edit_that_sets_it_and_on_every_address(tmp_path):
    deploy(tmp_path)
    release(path := tmp_path / "hushtally.toml", "crashed", 0)
    with serving(path, "--public") as served:
        described = served.get("/openapi.json")["paths"]
        write_config(tmp_path, top=with_password(tmp_path))
        addresses = [each.format(metric="crashed") for each in described if each != "/health"]
        for address in (*addresses, "/openapi.json", "/v1/results/unknown", "/health/../metrics"):
            for method in ("GET", "HEAD"):
                reply = served.ask(address, method, If_None_Match="*")
                assert (reply.status, b"crashed" in reply.body) == (401, False), address
                assert reply.headers["WWW-Authenticate"].startswith("Basic ")
        for wrong in (basic(""), basic(PASSWORD[:-1]), basic("", "pä"), "Basic é", "Bearer x", ""):
            assert served.ask("/metrics", Authorization=wrong).status == 401
        for address in ("/", "/metrics", "/v1/results/crashed"):
            reply = served.ask(address, Authorization=basic(PASSWORD), Host="stats.example.com")
            assert (reply.status, b"crashed" in reply.body) == (200, True)
        assert served.get("/health") == {"status": "ok"}

        write_config(tmp_path, top='serve_password = "env:HUSHTALLY_NOT_SET"')
        assert served.ask("/metrics").status == 401
        assert served.ask("/metrics", Authorization=basic(PASSWORD, "")).status == 200
    assert not re.search(f"wörd|{basic(PASSWORD)[6:]}|Traceback|Warning", served.command.log)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "stats.example.com"])
def test_off_loopback_it_takes_a_password_or_public(tmp_path, host):
    config = load_config(write_config(tmp_path))
    with pytest.raises(UsageError, match=r"`serve_password`.*--public"):
        Access(host).password_in(config)
    public = Access(host, is_public=True)
    assert public.password_in(config) is None
    names = "rebound.example", "localhost:8081", "192.0.2.1:8081"
    assert [public.allows_host(each, False) for each in names] == [False, True, True]
    assert Access(host).password_in(
        load_config(write_config(tmp_path, top=with_password(tmp_path)))
    )


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2", "::1", "localhost"])
def test_on_loopback_it_takes_neither(tmp_path, host):
    assert Access(host).password_in(load_config(write_config(tmp_path))) is None


@pytest.mark.parametrize("saved", ["{}  ", "\ufeff{}\r", "\n {}\t\n  "])
def test_what_cannot_be_seen_around_a_password_is_no_part_of_it(tmp_path, saved):
    def digest(text):
        config = load_config(write_config(tmp_path, top=with_password(tmp_path, text)))
        return Access("127.0.0.1").password_in(config)

    assert digest(saved.format(PASSWORD)) == digest(PASSWORD) != digest(PASSWORD.replace(" ", ""))


def test_slips_stop_the_server_before_it_listens(tmp_path):
    def refusal(top, *options):
        # Without a ledger, nothing could listen even if a check let it through.
        return invoke("serve", write_config(tmp_path, top=top), *options, exit_code=2).stderr

    assert "--public" in refusal("", "--host", "0.0.0.0")
    for empty in ("", "  "):
        assert "empty password" in refusal(with_password(tmp_path, empty))
    assert "line break" in refusal(with_password(tmp_path, "one\ntwo"))
    assert "no variable" in refusal('serve_password = "env:HUSHTALLY_NOT_SET"')
    for written in ("", "hunter2"):
        message = refusal(f'serve_password = "{written}"')
        assert ("where to find" in message, "hunter2" in message) == (True, False)
