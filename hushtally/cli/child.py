"""The entry point of a command that `services` runs as a child process."""

import os
import signal
import sys
import threading

from hushtally.cli import main


def run_as_child() -> None:
    """Runs the command in `sys.argv`, and stops it cleanly even if the parent is killed."""

    def stop_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns once the parent's end of the pipe is closed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    main(prog_name="hushtally")
