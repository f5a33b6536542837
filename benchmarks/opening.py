"""How fast `run` opens a relay's envelopes, against bare HPKE, and on two workers against one.

python -m benchmarks.opening [ENVELOPES]

Only `with_start` and `wall_s` include what a run of an empty window takes. Use an idle machine.
"""

import base64
import sys
import tempfile
import time
from pathlib import Path

from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from benchmarks.measuring import HOUR, START, Cost, run
from hushtally.base.times import format_time
from hushtally.config.cover import cover_mean
from hushtally.config.load import load_config
from hushtally.privacy.ledger import Ledger
from hushtally.text.render import table
from hushtally.wire.delivery_files import write_delivery
from hushtally.wire.envelopes import PrivateKey, info_of, point_of, seal
from hushtally.wire.relay_pb2 import Cover, Crowd

CELLS, SIGMA, BARE_ENVELOPES = 20, 1.0, 30_000
TWO_WORKERS = ("--direct_num_workers=2", "--direct_running_mode=multi_processing")
# The token's file is absent, so no relay is asked. The deliveries are in the input.
CONFIG = f"""\
start = {format_time(START)}
window = "1h"
[relays.partner]
url = "https://relay.invalid/app"
public_key = "{{key}}"
private_key = "file:private.pem"
token = "file:token"
[budgets.all]
epsilon = 1000
delta = 1e-6
per = "1d"
[metrics.answer]
mechanism = "randomized_response"
values = {[f"value{each}" for each in range(CELLS)]}
local_epsilon = 8
relay = "partner"
budget = "all"
release_epsilon = 1
"""


def deploy(folder: Path, key: PrivateKey) -> Crowd:
    (folder / "in").mkdir()
    pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    (folder / "private.pem").write_bytes(pem)
    point = point_of(key.public_key())
    (folder / "hushtally.toml").write_text(CONFIG.format(key=base64.b64encode(point).decode()))
    config = load_config(folder / "hushtally.toml")
    Ledger.create(config)
    fingerprint = config.metrics["answer"].mechanism.fingerprint
    return Crowd(public_key=point, metric="answer", fingerprint=fingerprint, cells=CELLS)


def deliver(folder: Path, key: PrivateKey, crowd: Crowd, window: int, count: int) -> list[bytes]:
    crowd.window, public = window, key.public_key()
    info = info_of(crowd.metric, crowd.fingerprint, window)
    envelopes = [seal(number % CELLS, public, info) for number in range(count)]
    with (folder / "in" / f"{window}.delivery").open("wb") as file:
        covers = [Cover(mean=cover_mean(SIGMA), variance=SIGMA**2)]
        write_delivery(file, crowd, covers, ((each, 0) for each in envelopes))
    return envelopes


def bare_rate(envelopes: list[bytes], key: PrivateKey, info: bytes) -> float:
    suite = hpke.Suite(hpke.KEM.P256, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_128_GCM)
    began = time.process_time()
    for envelope in envelopes:
        suite.decrypt(envelope, key, info)
    return len(envelopes) / (time.process_time() - began)


def released(folder: Path, number: int, revision: int, *flags: str) -> Cost:
    since = format_time(START + number * HOUR)
    return run(folder, number + 1, "--from", since, "--revision", revision, *flags)


def main(count: int) -> None:
    key, rows = ec.generate_private_key(ec.SECP256R1()), []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        crowd = deploy(folder, key)
        deliver(folder, key, crowd, START, CELLS * cover_mean(SIGMA))
        sample = deliver(folder, key, crowd, START + HOUR, count)[:BARE_ENVELOPES]
        bare = bare_rate(sample, key, info_of(crowd.metric, crowd.fingerprint, crowd.window))
        for workers, flags in enumerate([(), TWO_WORKERS], 1):
            fixed, whole = (released(folder, number, workers, *flags) for number in (0, 1))
            rate = count / (whole.cpu - fixed.cpu)
            seconds = (f"{each:.1f}" for each in (whole.wall, whole.wall - fixed.wall))
            shares = (f"{each / bare:.0%}" for each in (rate, count / whole.cpu))
            rows.append((workers, f"{rate:,.0f}", *shares, *seconds, f"{whole.peak_mib:.0f}"))
    print(f"{count:,} envelopes. Bare HPKE opens {bare:,.0f} a CPU-second.")
    header = ("workers", "a_cpu_second", "of_bare", "with_start", "wall_s", "opening_s", "peak_mib")
    print(table(header, [tuple(map(str, row)) for row in rows]))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000)
