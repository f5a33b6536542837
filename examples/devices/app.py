"""Reports an app's theme: python app.py URL QUEUE_FILE THEME"""

import sys
from contextlib import suppress
from pathlib import Path

from hushtally import Sender, load_config
from hushtally.errors import CapReachedError, DeliveryError

if len(sys.argv) != 4:
    sys.exit("usage: python app.py URL QUEUE_FILE THEME")
url, queue_file, theme = sys.argv[1:]
config = load_config(Path(__file__).with_name("hushtally.toml"), candidates=False)
sender = Sender(config, url, queue_file, max_waiting=1)

# Call this on a schedule that does not depend on the value, such as once a day.
with suppress(CapReachedError):  # an earlier report is still queued
    sender.record("theme", theme)
try:
    print(f"sent {sender.flush()} batch(es)")
except DeliveryError as error:
    sys.exit(f"kept for the next run: {error}")
