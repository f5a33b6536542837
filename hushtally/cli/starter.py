"""The configuration that `init` writes for a new user, and its list of versions."""

from pathlib import Path

from hushtally import storage

VERSIONS_FILE = "versions.txt"
VERSIONS = "1.4\n1.5\nother\n"
STARTER = """\
# A hushtally configuration. Paths are relative to this file, and times are UTC.
# Once the ledger exists, a metric's windows are fixed, and a change of its mechanism
# takes a new generation.

start = {start}    # The first window starts here. The others follow without gaps.
window = "1d"                   # A window closes up to six hours after its end, for late reports.
local_epsilon = 2               # This protects a device from whoever holds its reports. For every
                                # epsilon, smaller is more private.
device_epsilon = 1000           # The most local epsilon that one device may spend in any 365 days.
                                # To meet a lower bound, run `hushtally plan FILE --fit`.
expected_reports = 20_000       # About this many devices answer a metric in each window.
ledger = "ledger.db"            # This file records the budget spent. Never delete it.
                                # Keep it on a local disk: SQLite is unsafe on NFS or SMB.
output = "releases"             # Results go in this folder, which is safe to publish.
rejected = "rejected"           # Reports that were not counted go here. Keep them private.
retention = "30d"               # `up`, `run` and `stream` delete report files of this age from
                                # their input, unless a window still waits for them.

# The budget protects a device from whoever reads the results. Each metric gets an equal part,
# unless it sets `release_epsilon` to what one of its windows may spend.
[budgets.app]
epsilon = 8                     # The windows that start in any 365 days may spend this much.
delta = 1e-6                    # With a delta the noise is Gaussian, and a year needs far less
                                # of it. Keep delta well below one over the number of devices.
per = "365d"                    # With "lifetime" it never renews, and needs `release_epsilon`.
reserve = 0.5                   # Only revisions may spend this part of the budget.

# These questions suit a developer tool. A metric may set its own `window`, `local_epsilon` and
# `expected_reports`. For a new question, `hushtally plan --question KIND --clients N` prints one.

[metrics.crashed]
description = "Did the app crash?"
mechanism = "randomized_response"
values = ["no", "yes"]
default = "no"                  # A device sends this if the app set nothing.
segments = "versions.txt"       # Add a line there for each new version. A device's segment is
other_segment = "other"         # sent without noise, and one that is not listed counts as this.

[metrics.features]
description = "Which features were used?"
mechanism = "sampled_flags"     # A device holds any number of the values.
values = ["build", "test", "debug", "format", "lint", "search", "refactor", "deploy"]
default = []
window = "7d"                   # Fewer windows leave more budget for each, so less noise.

[metrics.startup_ms]
description = "How many milliseconds did the app take to start?"
mechanism = "histogram"
minimum = 10
maximum = 60_000
scale = "log"
default = "none"                # Having no time is one more private answer. Quantiles leave it out.
window = "7d"

[metrics.shell]
description = "Which shell is used?"
mechanism = "subset_selection"
values = ["unknown", "bash", "zsh", "fish", "powershell"]
default = "unknown"
lasting = true                  # This is a setting: a device keeps it, and remembers its noise.
window = "7d"
"""


def write_starter(path: str, start: str) -> bool:
    """Writes the starter, and beside it the versions unless they exist. Says if it wrote those."""
    versions = Path(path).with_name(VERSIONS_FILE)
    if is_new := not versions.exists():
        storage.write(str(versions), VERSIONS.encode())
    storage.write(path, STARTER.format(start=start).encode())
    return is_new
