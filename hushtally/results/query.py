"""Reads results from the ledger, at no cost in budget."""

from collections.abc import Iterator
from dataclasses import replace

from hushtally.base.text_files import FilePath, read_values
from hushtally.base.times import LATEST
from hushtally.config.model import Metric
from hushtally.errors import UsageError
from hushtally.mechanisms.heavy_hitters import HeavyHitters
from hushtally.mechanisms.interface import Mechanism
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.ledger import ReleaseKey
from hushtally.results.capacity import check_metric
from hushtally.results.model import Result, result_from_json
from hushtally.results.publishing import stored_documents
from hushtally.results.removed import readable_metric, window_length


def selected_results(
    ledger: Ledger,
    metric: str,
    since: int,
    until: int,
    span: int | None,
    candidates: FilePath | None,
    by: str | None = None,
    given: str | None = None,
) -> list[Result]:
    """The results that `query` prints for a metric between two times.

    They are the stored results, unless `span` asks for sums over longer periods or `candidates`
    names another list. Then the stored noisy tallies are decoded again. `by` and `given` name the
    fields of a table to keep.
    """
    if span is None and candidates is None and by is None and given is None:
        return list(stored_results(ledger, metric, since, until))
    settings = recorded = readable_metric(ledger, metric)
    if candidates is not None:
        settings = with_candidates(settings, candidates)
        _check_list_is_open(ledger, recorded, settings, since, until)
    if span is not None or candidates is not None:
        check_metric(settings, is_held=True, decodes_here=True)
    if by is not None or given is not None:
        from hushtally.results.marginals import broken_down

        return list(broken_down(ledger, settings, since, until, span, by, given))
    if span is not None:
        from hushtally.results.rollup import rolled_up

        return list(rolled_up(ledger, settings, span, since, until))
    return list(decoded_again(ledger, settings, since, until))


def stored_results(
    ledger: Ledger, metric: str, since: int = 0, until: int = LATEST
) -> Iterator[Result]:
    """The published result of each of the `current_keys`."""
    keys = _keys(ledger, metric, window_length(ledger, metric), since, until)
    return map(result_from_json, stored_documents(ledger, keys))


def decoded_again(
    ledger: Ledger, metric: Metric, since: int = 0, until: int = LATEST
) -> Iterator[Result]:
    """The windows of `stored_results`, decoded from their noisy tallies with these candidates."""
    from hushtally.results.decode import decode  # a plain query does without SciPy

    for key in current_keys(ledger, metric, since, until):
        yield decode(metric, ledger.release(key))


def has_candidates(metric: Metric) -> bool:
    """Whether a generation of the metric is decoded against a list that clients do not see."""
    return any(getattr(each, "candidates", ()) for each in metric.mechanisms)


def with_candidates(metric: Metric, path: FilePath) -> Metric:
    """The metric with the candidates in this file, in every generation that has candidates.

    Raises UsageError if the metric is not decoded against a list.
    """
    if isinstance(metric.mechanism, HeavyHitters) and not has_candidates(metric):
        raise UsageError(
            f"--candidates does not apply to {metric.name}, because heavy_hitters discovers its "
            "values and is not decoded against a list; leave the option out, and lower `threshold` "
            "to find rarer values"
        )
    if not has_candidates(metric):
        raise UsageError(
            f"--candidates does not apply to {metric.name}, because that metric has no "
            "`candidates`; leave the option out"
        )
    values = read_values(path)

    def relisted(mechanism: Mechanism) -> Mechanism:
        if not getattr(mechanism, "candidates", ()):
            return mechanism
        return replace(mechanism, candidates=values)  # type: ignore[call-arg]

    earlier = tuple(replace(each, mechanism=relisted(each.mechanism)) for each in metric.earlier)
    return replace(metric, mechanism=relisted(metric.mechanism), earlier=earlier)


def _check_list_is_open(
    ledger: Ledger, recorded: Metric, metric: Metric, since: int, until: int
) -> None:
    pairs = zip(recorded.mechanisms, metric.mechanisms, strict=True)
    relisted = {old.fingerprint for old, new in pairs if old != new}
    if any(
        kind.fixes_list and recorded.fingerprint_of(fingerprint) in relisted
        for layout in ledger.layouts(metric.name, since, until)
        for fingerprint, kind in layout.kinds.items()
    ):
        raise UsageError(
            f"--candidates does not apply to {metric.name}, because its stored tallies depend on "
            'its candidates. Releases made with tally = "open" can be decoded against any list'
        )


def current_keys(ledger: Ledger, metric: Metric, since: int, until: int) -> list[ReleaseKey]:
    """The highest revision of each released window that lies wholly in the range."""
    return _keys(ledger, metric.name, metric.windows.length, since, until)


def _keys(ledger: Ledger, metric: str, length: int, since: int, until: int) -> list[ReleaseKey]:
    revisions = ledger.current_revisions(metric, since, until - length + 1)
    return [(metric, window, revision) for window, revision in revisions.items()]
