from dataclasses import replace
from decimal import Decimal

import numpy as np

from hushtally.privacy.release import Release, draft
from hushtally.privacy.tally import Tally
from tests.support.deployment import day, no_noise


def charge(ledger, number, *, fill=0, revision=0, epsilon=None, metric="crashed", retry=False):
    """Offers the ledger a tally of this day with `fill` in every cell."""
    settings = ledger.config.metrics[metric]
    tally = Tally(metric, day(number), np.full(settings.shape, fill))
    if epsilon:
        settings = replace(settings, release_epsilon=Decimal(epsilon))
    offer = draft(settings, tally, revision, no_noise)
    return ledger.charge([offer], 1.0, retry_withheld=retry)[0]


def fits(ledger, number, **options):
    return isinstance(charge(ledger, number, **options), Release)


def metric_table(name, *, budget="app", more=""):
    return f"""
[metrics.{name}]
mechanism = "randomized_response"
values = ["no", "yes"]
local_epsilon = 2
budget = "{budget}"
release_epsilon = 0.1
{more}
"""
