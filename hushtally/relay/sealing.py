"""Turns stored draws into envelopes, a little at a time."""

import time

import numpy as np

from hushtally.intake.storing import in_bulk
from hushtally.relay.crowds import Crowds
from hushtally.relay.store import Store
from hushtally.wire.envelopes import info_of, public_key_from, seal

_STEPS_PER_COMMIT = 1024


def seal_some(store: Store, crowds: Crowds) -> bool:
    """Works on the crowd that closes first. Returns False if all cover is sealed.

    It seals twice the mean for every cell and keeps as many as were drawn, so that no delay shows
    the draw. Envelopes and progress share a commit, so a restart neither repeats nor skips any.
    """
    with store.transaction() as db:
        found = db.execute(
            "SELECT draws.rowid, draws.crowd FROM draws JOIN crowds ON number = draws.crowd "
            "WHERE steps_left > 0 ORDER BY closes LIMIT 1"
        ).fetchone()
        if found is None:
            return False
        draw, number = found
        columns = "position, steps_left, width, counts"
        rows = db.execute(f"SELECT {columns} FROM draws WHERE rowid = ?", [draw])
        position, left, width, drawn = rows.fetchone()
        waiting = next(w for w in (crowds.open | crowds.closed).values() if w.number == number)
    crowd, counts = waiting.crowd, np.frombuffer(drawn, "<i4")
    key = public_key_from(crowd.public_key)
    info = info_of(crowd.metric, crowd.fingerprint, crowd.window)
    rest, kept = max(left - _STEPS_PER_COMMIT, 0), []
    for step in range(rest, left):
        cell, index = divmod(step, width)
        row = waiting.prefix + seal(cell, key, info), position
        if index < counts[cell]:
            kept.append(row)
        time.sleep(0)  # or each turn of a post would wait 5 ms for the interpreter's lock
    with store.transaction() as db:
        for values, parameters in in_bulk(sorted(kept)):
            db.execute(f"INSERT INTO envelopes VALUES {values}", parameters)
        db.execute("UPDATE draws SET steps_left = ? WHERE rowid = ?", [rest, draw])
    return True
