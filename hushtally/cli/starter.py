"""The configuration that `init` writes for a new user, and its list of versions."""

from pathlib import Path

from hushtally import storage
from hushtally.base.toml_text import toml_text

TOKEN_VARIABLE = "HUSHTALLY_RELAY_TOKEN"
VERSIONS_FILE = "versions.txt"
VERSIONS = "1.4\n1.5\nother\n"
_TEMPLATE = """\
# A hushtally configuration. Paths are relative to this file, and times are UTC.
# Once the ledger exists, a metric's windows are fixed, and a change of its mechanism
# takes a new generation.

start = {start}    # The first window starts here. The others follow without gaps.
{way}\
expected_reports = 20_000       # About this many devices answer a metric in each window.
ledger = "ledger.db"            # This file records the budget spent. Never delete it.
                                # Keep it on a local disk: SQLite is unsafe on NFS or SMB.
output = "releases"             # Results go in this folder, which is safe to publish.
rejected = "rejected"           # Reports that were not counted go here. Keep them private.
retention = "30d"               # `up`, `run` and `stream` delete report files of this age from
                                # their input, unless a window still waits for them.
# notify = "env:HUSHTALLY_NOTIFY"  # Alerts go to the Apprise URLs in this variable.

# The budget protects a device from whoever reads the results. Each metric gets an equal part,
# unless it sets `release_epsilon` to what one of its windows may spend.
[budgets.app]
epsilon = 8                     # The windows that start in any 365 days may spend this much.
delta = 1e-6                    # With a delta the noise is Gaussian, and a year needs far less
                                # of it. Keep delta well below one over the number of devices.
per = "365d"                    # With "lifetime" it never renews, and needs `release_epsilon`.
reserve = 0.5                   # Only revisions may spend this part of the budget.
{relay}
# These questions suit a developer tool. A metric may set its own `window`, `local_epsilon` and
# `expected_reports`. For a new question, `hushtally plan --question KIND --clients N` prints one.

[metrics.crashed]
description = "Did the app crash?"
mechanism = "randomized_response"
values = ["no", "yes"]
default = "no"                  # A device sends this if the app set nothing.
segments = "versions.txt"       # Add a line there for each new version. A device's segment is
other_segment = "other"         # sent without noise, and one that is not listed counts as this.
# A watch says what would be bad news: here, more crashes than the version on the line before.
watch = {{ value = "yes", bad = "higher", across = "segments" }}

[metrics.features]
description = "Which features were used?"
{items}
values = ["build", "test", "debug", "format", "lint", "search", "refactor", "deploy"]
default = []
{why_weekly}\

[metrics.startup_ms]
description = "How many milliseconds did the app take to start?"
mechanism = "histogram"
minimum = 10
maximum = 60_000
scale = "log"
default = "none"                # Having no time is one more private answer. Quantiles leave it out.
watch = {{ quantile = 0.95, bad = "higher", across = "time" }}
{weekly}\

[metrics.shell]
description = "Which shell is used?"
mechanism = "{choice}"
values = ["unknown", "bash", "zsh", "fish", "powershell"]
default = "unknown"
lasting = true                  # This is a setting: a device keeps it, and remembers its noise.
{weekly}\
"""
_DIRECT = {
    "way": """\
window = "1d"                   # A window closes up to six hours after its end, for late reports.
local_epsilon = 2               # This protects a device from whoever holds its reports. For every
                                # epsilon, smaller is more private.
device_epsilon = 1000           # The most local epsilon that one device may spend in any 365 days.
                                # To meet a lower bound, run `hushtally plan FILE --fit`.
""",
    "relay": "",
    "items": 'mechanism = "sampled_flags"     # A device holds any number of the values.',
    "choice": "subset_selection",
    "why_weekly": """\
window = "7d"                   # Fewer windows leave more budget for each, so less noise.
""",
    "weekly": 'window = "7d"\n',
}
_RELAYED = {
    "way": """\
window = "7d"                   # A year's windows share the budget, so fewer have less noise.
relay = "partner"               # Devices post to this relay, whose cover holds what you can learn
                                # of a person to the budget.
local_epsilon = 8               # Only this protects a device if you and the relay collude. For
                                # every epsilon, smaller is more private.
""",
    "items": """\
mechanism = "padded_set"        # A device holds any number of the values,
max_items = 8                   # and sends at most this many. Fewer have less noise.""",
    "choice": "randomized_response",
    "why_weekly": "",
    "weekly": "",
}
_RELAY = """
[relays.partner]
url = {url}
public_key = "{public_key}"
# Keep this file secret, and back it up. Without it, no envelope can be opened.
private_key = {private_key}
token = "env:{variable}"  # Your partner gives you the token.
"""


def starter_text(start: str) -> str:
    return _TEMPLATE.format(start=start, **_DIRECT)


def write_starter(path: str, start: str) -> bool:
    """Writes the starter, and beside it the versions unless they exist. Says if it wrote those."""
    return _write(path, starter_text(start))


def write_relayed_starter(path: str, start: str, url: str) -> bool:
    """The same for the relay at this URL, with a new private key in `key_file`."""
    from hushtally.deliveries.keys import write_new_key

    key = key_file(path)
    key.parent.mkdir(parents=True, exist_ok=True)
    relay = _RELAY.format(
        url=toml_text(url),
        public_key=write_new_key(key),
        private_key=toml_text(f"file:{key.name}"),
        variable=TOKEN_VARIABLE,
    )
    return _write(path, _TEMPLATE.format(start=start, relay=relay, **_RELAYED))


def key_file(config_path: str) -> Path:
    return Path(f"{config_path.removesuffix('.toml')}.key")


def _write(path: str, text: str) -> bool:
    versions = Path(path).with_name(VERSIONS_FILE)
    if is_new := not versions.exists():
        storage.write(str(versions), VERSIONS.encode())
    storage.write(path, text.encode())
    return is_new
