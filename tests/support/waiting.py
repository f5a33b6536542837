"""Waits for something that another process or thread does."""

import time


def wait_for(condition, what="the condition", seconds=180):
    """Returns the condition's first true value. It polls quickly at first, and then less often."""
    started = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - started
        assert waited < seconds, f"gave up waiting for {what}"
        time.sleep(0.02 if waited < 10 else 0.25)
    return value
