"""Private telemetry for an app: values are randomized on the device before they are sent.

Its imports are relative, since the server carries these files under another name for its audit.
"""

from .telemetry import Telemetry

__all__ = ["Telemetry"]
