"""The Python client's driver with a fault in front of it. The argument names the fault."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

DRIVER = Path(__file__).parents[3] / "clients/python/driver.py"
# For each fault, the request that it changes, and the keys that it replaces.
FAULTS = {
    "counts cohorts from one": ("hash", lambda asked: {"cohort": asked["cohort"] + 1}),
    "draws its noise anew": ("randomize", lambda asked: {"secret": secrets.token_hex(32)}),
    "turns numbers into text": ("randomize", lambda asked: {"value": str(asked["value"])}),
    "ignores disable": ("disable", lambda asked: {"op": "pending"}),
    "ignores separate_metrics": ("open", lambda asked: {"separate_metrics": False}),
    "rounds its clock": ("clock", lambda asked: {"now": round(asked["now"])}),
    "seals for another window": ("seal", lambda asked: {"window": asked["window"] + 1}),
    "swaps a count": ("count", lambda asked: {"value": 9}),
    "declines with debug": (
        "count",
        lambda asked: {"op": "disable"} if "HUSHTALLY_DEBUG" in os.environ else {},
    ),
    "ends": ("flush", lambda asked: sys.exit("out of memory")),
    "prints": ("enable", lambda asked: print("enabled!", flush=True) or {}),
}

if __name__ == "__main__":
    op, change = FAULTS[sys.argv[1]]
    with subprocess.Popen([sys.executable, DRIVER], stdin=subprocess.PIPE, text=True) as driver:
        for request in map(json.loads, sys.stdin):
            if request["op"] == op:
                request |= change(request)
            print(json.dumps(request), file=driver.stdin, flush=True)
