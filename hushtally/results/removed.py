"""Rebuilds a metric that the configuration has dropped, so that its history stays readable."""

import json
from decimal import Decimal
from itertools import starmap

from hushtally.base.times import LATEST, parse_span
from hushtally.base.windows import Windows
from hushtally.config.history import FormerSegments, RecordedMetric
from hushtally.config.model import Generation
from hushtally.config.recorded import mechanism_from, read_settings
from hushtally.errors import UsageError
from hushtally.privacy.ledger import Ledger


def removed_names(ledger: Ledger) -> list[str]:
    """The metrics that the ledger holds and the configuration lacks."""
    return sorted(set(ledger.metric_names()) - ledger.config.metrics.keys())


def readable_metric(ledger: Ledger, name: str) -> RecordedMetric:
    """The configured or removed metric. Raises UsageError if its settings are unknown."""
    if (metric := find_metric(ledger, name)) is None:
        raise UsageError(lacks_settings(name))
    return metric


def lacks_settings(name: str) -> str:
    return (
        f"{name} was removed from the configuration before the ledger recorded all its settings, "
        "so only its stored results can be read, with a plain `query`. For anything more, put the "
        "metric back with an `end`, and run `hushtally init CONFIG`. You may then remove it again"
    )


def window_length(ledger: Ledger, name: str) -> int:
    """Known for every metric, also one whose other settings are not."""
    if name in ledger.config.metrics:
        return ledger.config.metrics[name].windows.length
    if name not in (removed := removed_names(ledger)):
        known = ", ".join([*ledger.config.metrics, *removed])
        raise UsageError(f"no metric is named {name!r}; choose one of: {known}")
    return parse_span(json.loads(ledger.metric_record(name)[0].parameters)["window"])


def find_metric(ledger: Ledger, name: str) -> RecordedMetric | None:
    """The metric as it is configured, or else as it last was. Raises UsageError if it never was.

    None is for a metric that was removed before ledger format 4, which began to record lists.
    """
    if name in ledger.config.metrics:
        return ledger.config.metrics[name]
    length = window_length(ledger, name)
    row, recorded, budget = ledger.metric_record(name)
    settings = json.loads(row.settings)
    if not (settings and recorded and all(each.settings for each in recorded)):
        return None
    mechanisms = [mechanism_from(read_settings(each.settings)) for each in recorded]
    # Each release states its own kind. Any that was used is known to fit the limit on a tally.
    kinds = {key: kind for each in ledger.layouts(name) for key, kind in each.kinds.items()}
    generations = {
        each.fingerprint: Generation(
            each.with_tally(kinds.get(each.fingerprint, each.tally_kind)),
            LATEST if own.ends is None else own.ends,
        )
        for each, own in zip(mechanisms, recorded, strict=True)
    }
    current = generations.pop(settings["fingerprint"])
    return RecordedMetric(
        name=name,
        mechanism=current.mechanism,
        earlier=tuple(generations.values()),
        first_fingerprint=mechanisms[0].fingerprint,
        is_assumed=False,
        windows=Windows(
            start=row.first_window,
            length=length,
            lateness=settings["lateness"],
            end=settings["end"],
        ),
        budget=row.budget,
        budget_terms=budget,
        release_epsilon=Decimal(settings["release_epsilon"]),
        delta=settings["delta"] and Decimal(settings["delta"]),
        segments=tuple(json.loads(row.segments)),
        other_segment=settings["other_segment"],
        former_segments=tuple(starmap(FormerSegments, json.loads(row.former_segments))),
        max_reports_per_client=json.loads(row.parameters)["max_reports_per_client"],
    )
