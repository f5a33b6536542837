"""Which addresses a server's --host stands for."""

import asyncio
import socket
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from hushtally.base.listening import listen
from hushtally.errors import UsageError


async def connect(host, *addresses):
    """Connects to each address, and returns those on which the server listens."""
    runner = web.AppRunner(web.Application())
    await runner.setup()
    try:
        port = urlsplit(await listen(runner, host, 0)).port
        for address in addresses:
            socket.create_connection((address, port)).close()
        return {each[0] for each in runner.addresses}
    finally:
        await runner.cleanup()


def test_an_empty_address_does_not_mean_every_one(monkeypatch):
    monkeypatch.delattr(web, "TCPSite")
    with pytest.raises(UsageError, match="is empty"):
        asyncio.run(connect(""))


@pytest.mark.engines
def test_every_address_means_both_families():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.skip("it needs tests/engines/isolated.sh, since it listens on every interface")
    assert asyncio.run(connect("::", "::1", "127.0.0.1")) == {"::", "0.0.0.0"}
