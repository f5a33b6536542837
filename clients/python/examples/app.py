"""An app with the metrics that `hushtally init` suggests: python app.py MANIFEST URL FOLDER"""

import sys
from pathlib import Path

from hushtally_client import Telemetry

if len(sys.argv) != 4:
    sys.exit("usage: python app.py MANIFEST URL FOLDER")
manifest, url, folder = sys.argv[1:]

# A real app gives app="NAME" in place of a folder.
telemetry = Telemetry(Path(manifest), url, Path(folder).absolute())
if telemetry.consent in ("unasked", "outdated"):
    telemetry.enable()  # a real app first asks, with telemetry.notice
telemetry.set("shell", "zsh")
telemetry.segment("crashed", "1.5")
telemetry.add("features", "lint")
telemetry.sample("startup_ms", 412)
telemetry.flush_in_background()
print("The app has done its work.")
