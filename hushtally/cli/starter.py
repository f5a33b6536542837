"""The configuration that `init` writes for a new user. `format` fills in its `start`."""

STARTER = """\
# A hushtally configuration. Paths are relative to this file, and times are UTC.
# Once the ledger exists, a metric's windows are fixed, and a change of its mechanism
# takes a new generation.

start = {start}    # The first window starts here. The others follow without gaps.
window = "1d"                   # A window closes up to six hours after its end, for late reports.
local_epsilon = 2               # This protects a device from whoever holds its reports. For every
                                # epsilon, smaller is more private.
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

# Does one version crash more than another? Both answers stay private.
[metrics.crash_by_version]
mechanism = "subset_selection"
fields = {{ version = ["1.4", "1.5", "other"], crashed = ["no", "yes"] }}
default = {{ version = "other", crashed = "no" }}   # A device sends this if the app set nothing.

# Which features are used? A device holds any number of them.
[metrics.features]
mechanism = "sampled_flags"
values = ["build", "test", "debug", "format", "lint", "search", "refactor", "deploy"]
default = []
window = "7d"                   # Fewer windows leave more budget for each, so less noise.

# What are the median and the 95th percentile of start-up time?
[metrics.startup_ms]
mechanism = "histogram"
minimum = 10
maximum = 60_000
scale = "log"
optional = true                 # A device may send nothing, and that is not private.
window = "7d"

# Which shell does a device use? `values` can also name a file with one value on each line.
[metrics.shell]
mechanism = "subset_selection"
values = ["unknown", "bash", "zsh", "fish", "powershell"]
default = "unknown"
# segments = ["linux", "macos", "windows", "other"]   # A device's segment is sent without noise.
# other_segment = "other"
window = "7d"
"""
