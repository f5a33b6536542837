"""What two floods of large posts cost `collect`, and a device that posts meanwhile. Needs Linux.

python -m benchmarks.floods
"""

import http.client
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.measuring import YES_NO
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from hushtally.wire import Report, ReportBatch

POSTS = 24
WINDOWS = 70_000
CONFIG = f"""start = 2020-01-01
window = "1m"
enforce_cap = false
[budgets.all]
epsilon = 1
[metrics.m]
{YES_NO}
budget = "all"
release_epsilon = 1
"""


def post(port: int, body: bytes) -> tuple[int, float]:
    """Posts the body under a new id, and returns the status and the seconds that it took."""
    body += ReportBatch(id=secrets.token_bytes(16)).SerializeToString()
    began = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as connection:
        connection.request("POST", "/v1/reports", body)
        return connection.getresponse().status, time.perf_counter() - began


def past_windows(count: int) -> bytes:
    now = int(time.time())
    reports = [Report(metric="m", time=now - 60 * each, index=1) for each in range(count)]
    return ReportBatch(reports=reports).SerializeToString()


def measure(folder: Path, body: bytes) -> str:
    (path := folder / "hushtally.toml").write_text(CONFIG)
    Ledger.create(load_config(path))
    command = [sys.executable, "-m", "hushtally", "collect", path, "--to", folder / "in"]
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as child:
        try:
            port, waits = urlsplit(child.stderr.readline().split()[-1]).port, []
            with ThreadPoolExecutor(POSTS) as pool:
                flood = [pool.submit(post, port, body) for _ in range(POSTS)]
                # The last ten posts meet the sealing of what was accepted.
                after = 0
                while after < 10:
                    after += all(each.done() for each in flood)
                    status, seconds = post(port, past_windows(1))
                    if status != 200:
                        raise RuntimeError(f"a small post was answered with {status}")
                    waits.append(seconds)
                    time.sleep(0.1)
        finally:
            child.terminate()
        usage = os.wait4(child.pid, 0)[2]
    return (
        f"answers {dict(Counter(each.result()[0] for each in flood))}, a small post waited up to "
        f"{max(waits):.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU-seconds, "
        f"peak {usage.ru_maxrss / 1024:,.0f} MiB"
    )


def main() -> None:
    floods = {"empty reports": b"\x0a\x00" * 499_000, "past windows": past_windows(WINDOWS)}
    for label, body in floods.items():
        with tempfile.TemporaryDirectory() as name:
            print(f"{label}: {measure(Path(name), body)}", flush=True)


if __name__ == "__main__":
    main()
