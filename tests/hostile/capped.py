"""Counts one file, or runs a command, and prints the outcome and the peak memory."""

import json
import re
import resource
import sys
from collections import Counter
from pathlib import Path

from click.testing import CliRunner

from hushtally.cli import main
from hushtally.config.history import RecordedConfig
from hushtally.config.load import load_config
from hushtally.errors import HushtallyError


def count(config_path, path):
    from hushtally.ingest.screening import screen
    from hushtally.inputs.scanning import Piece, read_piece, scan
    from hushtally.privacy.tally import Tallier
    from hushtally.rejections.keeping import keep_rejected
    from hushtally.wire.batches import Origin

    config, counts = RecordedConfig.assumed(load_config(config_path)), Counter()
    tallier = Tallier(config)
    try:
        pieces = scan(Piece(Origin(path))).pieces
    except HushtallyError as error:
        return str(error)
    for piece in pieces:
        for batches in read_piece(piece):
            screened = screen(config, batches)
            keep_rejected(config.rejected, screened.rejections)
            counts += screened.read_counts.rejected
            for reports in screened.accepted:
                tallier.add(reports)
                counts["accepted"] += len(reports)
    return counts


def command(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    return [result.exit_code, result.output]


if __name__ == "__main__":
    # This only protects the machine. Allocators reserve far more than they use.
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
    outcome = {"count": count, "command": command}[sys.argv[1]](*sys.argv[2:])
    # getrusage would include the parent's peak.
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([outcome, int(peak[1]) >> 10]))
