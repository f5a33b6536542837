"""Keeps a slip in one metric from holding up the releases of the others."""

import logging
from dataclasses import replace

from hushtally.config.model import Config
from hushtally.errors import ConfigError
from hushtally.privacy.ledger import Ledger
from hushtally.results.capacity import check_decodable

_log = logging.getLogger(__name__)


def without_refused_metrics(config: Config) -> Config:
    """Leaves out each metric that the ledger refuses, and logs why. Raises if none is left."""
    if not (refusal := _refusal_of(config)):
        return config
    usable = {}
    for name, metric in config.metrics.items():
        if not _refusal_of(replace(config, metrics={name: metric})):
            usable[name] = metric
    if len(usable) in (0, len(config.metrics)):
        raise refusal
    waiting = ", ".join(name for name in config.metrics if name not in usable)
    _log.error("error: %s is not released, and no report is deleted: %s", waiting, refusal)
    # Retention would take the metrics for removed ones, and delete their reports.
    return replace(config, metrics=usable, retention=None)


def _refusal_of(config: Config) -> ConfigError | None:
    try:
        with Ledger(config) as ledger:
            check_decodable(ledger.config, ledger.metric_names())
            ledger.refuse_loosenings()
    except ConfigError as error:
        return error
    return None
