"""Posts batches to a server on loopback, and measures that server's CPU time. Needs Linux."""

import os
import re
import selectors
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from ipaddress import ip_address
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.measuring import deploy
from hushtally.ingest.report_files import read_batches
from hushtally.wire import ReportBatch

CONNECTIONS = 64
_HEAD = (
    b"POST %b HTTP/1.1\r\nHost: localhost\r\nUser-Agent: hushtally\r\n"
    b"Content-Type: application/x-protobuf\r\nContent-Length: %d\r\n%b\r\n"
)


class ServerCost(NamedTuple):
    """CPU-seconds of all threads, in the kernel too, from when the server listens."""

    serving: float
    stopping: float  # a collector seals what is left in its inbox


class Route(NamedTuple):
    path: bytes
    success: bytes  # how the answer to a stored post ends


COLLECTOR = Route(b"/v1/reports", b"\r\n\r\nstored\n")


def post_all(
    port: int,
    bodies: Iterable[bytes],
    *,
    keep_alive: bool,
    at_once: int,
    forwarded: bool = False,
    route: Route = COLLECTOR,
) -> None:
    """Each connection waits for its answer before it posts again. Every answer must be 200."""
    left = iter(bodies)
    senders = (f"X-Forwarded-For: {ip_address('198.18.0.0') + n}\r\n".encode() for n in count())
    with selectors.DefaultSelector() as waiting:

        def post_next(connection: socket.socket | None) -> None:
            body = next(left, None)
            if connection and (body is None or not keep_alive):
                waiting.unregister(connection)
                connection = connection.close()
            if body is not None:
                if connection is None:
                    connection = socket.socket()
                    connection.connect(("127.0.0.1", port))
                    waiting.register(connection, selectors.EVENT_READ)
                sender = next(senders) if forwarded else b""
                connection.sendall(_HEAD % (route.path, len(body), sender) + body)

        for _ in range(at_once):
            post_next(None)
        while waiting.get_map():
            if not (ready := waiting.select(60)):
                raise RuntimeError("the server has stopped answering")
            for key, _ in ready:
                _expect_stored(key.fileobj, route)
                post_next(key.fileobj)


def _expect_stored(connection: socket.socket, route: Route) -> None:
    answer = b""
    while not answer.endswith(route.success):
        answer += (piece := connection.recv(4096))
        if not piece or not answer.startswith(b"HTTP/1.1 200 "):
            raise RuntimeError(f"a post was answered with {answer!r}")


def _cpu_so_far(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def collect_command(folder: Path, *options: str) -> list[object]:
    """The collector of a folder from `deploy`."""
    where = [folder / "hushtally.toml", "--to", folder / "in", "--port", 0]
    return ["-m", "hushtally", "collect", *where, *options]


def measure_server(
    arguments: Sequence[object],
    bodies: Iterable[bytes],
    *,
    keep_alive: bool = True,
    at_once: int = CONNECTIONS,
    forwarded: bool = False,
    route: Route = COLLECTOR,
    before_stopping: Callable[[int], None] = lambda pid: None,
) -> ServerCost:
    """Starts Python with these arguments on one core, posts the bodies, and stops it."""
    command = ["taskset", "-c", max(os.sched_getaffinity(0)), sys.executable, *arguments]
    with subprocess.Popen(map(str, command), stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (url := re.search(r"listening on http://127.0.0.1:(\d+)", said)):
                said += (line := server.stderr.readline())
                if not line:
                    raise RuntimeError(f"{command} did not start: {said}")
            started = _cpu_so_far(server.pid)
            post_all(
                int(url[1]),
                bodies,
                keep_alive=keep_alive,
                at_once=at_once,
                forwarded=forwarded,
                route=route,
            )
            served = _cpu_so_far(server.pid)
            before_stopping(server.pid)
        finally:
            server.terminate()
        usage = os.wait4(server.pid, 0)[2]
    return ServerCost(served - started, usage.ru_utime + usage.ru_stime - served)


def fixed_cost(metrics: dict[str, str], body: bytes) -> ServerCost:
    """What a collector spends on one post: the imports that its first seal makes, and its exit."""
    with tempfile.TemporaryDirectory() as name:
        deploy(Path(name), metrics)
        return measure_server(collect_command(Path(name)), [body])


def check_stored(folder: Path, acknowledged: int) -> None:
    stored = sum(
        len(ReportBatch.FromString(batch).reports)
        for file in (folder / "in").glob("*.tfrecord")
        for batch in read_batches(str(file))
    )
    if stored != acknowledged:
        raise RuntimeError(f"{acknowledged:,} reports were acknowledged, but {stored:,} stored")
