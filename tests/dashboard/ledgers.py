"""Small ledgers with known contents."""

import json
from dataclasses import replace

import numpy as np

from hushtally.base.json_text import to_json
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import draft
from hushtally.privacy.tally import Tally
from hushtally.results.decode import decode
from hushtally.results.documents import keep_documents
from hushtally.runs.own_pipeline import with_history
from tests.support.deployment import day, no_noise


def answers_metric(name, values, segments=(), local_epsilon=20, release_epsilon=0.1):
    return f"""
[metrics.{name}]
mechanism = "randomized_response"
values = {json.dumps(values, ensure_ascii=False)}
segments = {json.dumps(segments, ensure_ascii=False)}
local_epsilon = {local_epsilon}
budget = "app"
release_epsilon = {release_epsilon}
"""


def release(config, name, cells_by_day, sampler=no_noise, revision=0, outages=None):
    """In the order given, so that a day in the middle can be the one that is withheld."""
    metric = with_history(config).metrics[name]
    tallies = [
        Tally(name, day(number), np.array(cells).reshape(metric.shape))
        for number, cells in cells_by_day.items()
    ]
    with Ledger(config) as ledger:
        seconds = {day(number): each for number, each in (outages or {}).items()}
        drafts = (draft(metric, each, revision, sampler) for each in tallies)
        marked = [replace(each, outage_seconds=seconds.get(each.window, 0)) for each in drafts]
        outcomes = ledger.charge(marked, 0)
        paid = [each for each in outcomes if hasattr(each, "cells")]
        documents = {(name, e.window, revision): to_json(decode(metric, e)) for e in paid}
        if documents:
            keep_documents(ledger, documents)
