"""Ledgers of relayed metrics, whose noise and cover are seeded. Nothing is encrypted."""

import base64

import numpy as np
from cryptography.hazmat.primitives.asymmetric import ec

from hushtally.config.load import load_config
from hushtally.wire.envelopes import point_of

PRIVATE_KEY = ec.derive_private_key(26, ec.SECP256R1())
_NEVER_ASKED = "https://relay.invalid/app"
_CONFIG = f"""\
start = 2026-01-01T00:00:00Z
window = "1d"
lateness = "6h"
[relays.partner]
url = "{{url}}"
public_key = "{base64.b64encode(point_of(PRIVATE_KEY.public_key())).decode()}"
private_key = "env:RELAY_KEY"
token = "env:RELAY_TOKEN"
[budgets.app]
epsilon = 8
delta = 1e-6
per = "1d"
[metrics.m]
budget = "app"
"""
CHOICE = 'mechanism = "randomized_response"\nvalues = ["a", "b", "c"]\n'
NUMBER = 'mechanism = "histogram"\nedges = [0, 1, 2, 4, 8, 16]\ndefault = "none"\n'
ITEMS = 'mechanism = "padded_set"\nvalues = ["a", "b", "c", "d"]\nmax_items = 2\n'


def relayed_config(
    folder, keys, *, local_epsilon=8, release_epsilon=0.5, relay="partner", url=_NEVER_ASKED
):
    """With the one metric `m`. `keys` holds its mechanism, and then any further tables."""
    path = folder / "hushtally.toml"
    epsilons = f"local_epsilon = {local_epsilon}\nrelease_epsilon = {release_epsilon}\n"
    path.write_text(f'{_CONFIG.format(url=url)}relay = "{relay}"\n{epsilons}{keys}')
    return load_config(path)


def normal_noise(generator):
    return lambda cells, scale: (
        cells + generator.normal(0, scale, cells.shape).round().astype(np.int64)
    )
