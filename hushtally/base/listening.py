"""Opens a port for one of our HTTP servers."""

from aiohttp import web

from hushtally.errors import UsageError


async def listen(runner: web.BaseRunner, host: str, port: int) -> str:
    """Listens until the runner is cleaned up, and returns the URL without a path."""
    if not host.strip():  # as from an unset variable
        raise UsageError("the address to listen on is empty; write 127.0.0.1, or :: for every one")
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
        if runner.addresses[0][0] == "::":  # asyncio keeps such a socket to IPv6
            await web.TCPSite(runner, "0.0.0.0", runner.addresses[0][1], backlog=1024).start()
    except OSError as error:
        raise UsageError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
