"""Each test fails if an upgrade of aiohttp moves or changes something that we rely on."""

import asyncio
import logging

import pytest
from aiohttp import web

from hushtally.intake import aiohttp_internals
from hushtally.intake.aiohttp_internals import Server
from hushtally.intake.connections import Connections
from hushtally.intake.error_log import SENDER_ERRORS, ErrorLog
from hushtally.intake.overload import Overload

LINE = Connections(10, Overload())
POST = b"POST / HTTP/1.1\r\nHost: x\r\n"
WHOLE = POST + b"Content-Length: 2\r\n\r\nhi"


async def echo(request):
    if request.path == "/bug":
        raise KeyError
    try:
        return web.Response(body=await request.read())
    except SENDER_ERRORS:
        return web.Response(status=400, text="cut off")


def exchange(sent, *, hang_up=False, idle=1, later=b""):
    """Returns all that the server says before it closes, and the errors that it logged.

    `later` is sent after the first answer, once the time for headers has passed.
    """
    errors, log = [], ErrorLog()
    log.add = errors.append

    async def talk():
        runner = web.ServerRunner(Server(echo, 0.3, idle, log.for_aiohttp, LINE))
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            reader, writer = await asyncio.open_connection(*runner.addresses[0])
            writer.write(sent)
            if later:
                await reader.readuntil(b"\r\n\r\nhi")
                await asyncio.sleep(0.35)
                writer.write(later)
            if hang_up:
                writer.write_eof()
            said = await asyncio.wait_for(reader.read(), 30)
            writer.close()
            return said
        finally:
            await runner.cleanup()

    return asyncio.run(talk()), errors


def test_our_connection_overrides_these_methods_and_shadows_no_other():
    ours = {name for name in vars(aiohttp_internals.Connection) if not name.startswith("__")}
    assert ours & set(dir(web.RequestHandler)) == {
        "connection_made",
        "connection_lost",
        "data_received",
        "eof_received",
        "handle_error",
    }


def test_our_attributes_shadow_none_of_aiohttps():
    async def attributes():
        ours = Server(echo, 1, 1, logging.root, LINE)
        theirs = web.Server(echo)
        named = {"_handle", "_answer", "timeout", "_settings", "answered", "line"}
        assert not named & set(dir(theirs))
        added = {"_deadline", "_server", "_body", "_sender_hung_up", "_has_sent_data"}
        assert set(dir(ours())) >= added
        assert not {*added, "_counted"} & set(dir(theirs()))

    asyncio.run(attributes())


@pytest.mark.parametrize(
    ("sent", "hang_up", "start", "end"),
    [
        (POST, False, b"HTTP/1.1 408", b"to arrive\n"),
        (POST, True, b"HTTP/1.1 400", b"headers were cut off\n"),
        (WHOLE[:-1], True, b"HTTP/1.1 400", b"\r\ncut off"),
        (WHOLE, True, b"HTTP/1.1 200", b"hi"),
        (WHOLE, False, b"HTTP/1.1 200", b"hi"),  # the idle connection is then closed in silence
        (POST + b"Content-Encoding: gzip\r\n" + WHOLE[len(POST) :], True, b"HTTP/1.1 200", b"hi"),
        (POST + b"Content-Length: many\r\n\r\n", False, b"HTTP/1.0 400", b""),
    ],
)
def test_a_sender_is_answered_and_nothing_is_logged(caplog, sent, hang_up, start, end):
    caplog.set_level(logging.DEBUG, "aiohttp")
    said, errors = exchange(sent, hang_up=hang_up)
    assert said.startswith(start)
    assert said.endswith(end)
    assert (errors, caplog.messages) == ([], [])


def test_a_kept_connection_outlasts_the_time_for_headers_which_its_next_byte_starts():
    said, _ = exchange(WHOLE, idle=3600, later=POST)
    assert said.startswith(b"HTTP/1.1 408")
    assert said.endswith(b"the headers took over 0.3 s to arrive\n")


def test_a_sender_that_hung_up_is_not_kept():
    assert exchange(WHOLE, idle=3600, hang_up=True)[0].endswith(b"hi")


def test_an_error_of_ours_reaches_our_log_and_not_aiohttps(caplog):
    said, errors = exchange(b"GET /bug HTTP/1.1\r\nHost: x\r\n\r\n")
    assert said.startswith(b"HTTP/1.1 500")
    assert ([type(each) for each in errors], caplog.messages) == ([KeyError], [])
