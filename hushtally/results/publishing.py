"""Writes results to `output`, always from the bytes that the ledger keeps."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from hushtally import storage
from hushtally.base.json_text import to_json
from hushtally.base.times import LATEST, compact_time, parse_time
from hushtally.config.model import Config
from hushtally.database.reader import Entry, ReleaseKey
from hushtally.errors import HushtallyError, LedgerError, OutputError
from hushtally.privacy.ledger import Ledger
from hushtally.results.csv_rows import published_csv
from hushtally.results.documents import keep_documents, mark_published, read_documents, superseded
from hushtally.results.model import Result, result_from_json
from hushtally.results.removed import find_metric, readable_metric, removed_names

_FILES_AT_ONCE = 32
_BYTES_AT_ONCE = 1 << 20
_log = logging.getLogger(__name__)


class UnpublishedError(OutputError):
    """Some metrics' releases are in the ledger but not in `output`. All else was done."""


class Failures:
    """Keeps one metric's failure to decode or publish from stopping the others.

    The release stays in the ledger, charged once, and a later run publishes it. Without
    `keep_going`, every failure is raised at once.
    """

    def __init__(self, *, keep_going: bool = True) -> None:
        self._keep_going = keep_going
        self._causes: dict[str, str] = {}

    @contextmanager
    def of(self, metric: str) -> Iterator[None]:
        """Notes an error instead of raising it. A fault of the ledger stops all metrics."""
        if not self._keep_going:
            yield
            return
        try:
            yield
        except LedgerError:
            raise
        except HushtallyError as error:
            self._causes.setdefault(metric, str(error))
        except MemoryError:
            self._causes.setdefault(metric, "there is not enough memory (see docs/limits.md)")
        except Exception as error:
            _log.debug("%s failed", metric, exc_info=True)
            self._causes.setdefault(metric, f"{error!r}, which is a bug; please report it")

    def republish(self, ledger: Ledger, keys: Sequence[ReleaseKey]) -> None:
        """Publishes each of these releases that can be published."""
        for key in keys:
            with self.of(key[0]):
                republish(ledger, [key])

    def finish(self, ledger: Ledger, released: Collection[tuple[str, int]]) -> None:
        """Tries once more to publish these windows, where a worker could not."""
        windows = set(released)
        since = min((window for _, window in windows), default=0)
        left = [
            (metric, entry.window, entry.revision)
            for metric in sorted({metric for metric, _ in windows})
            for entry in ledger.history(metric, since)
            if (metric, entry.window) in windows and not (entry.published or entry.withheld)
        ]
        self.republish(ledger, left)

    def log(self) -> None:
        """Logs the failures, for a job that goes on."""
        for metric, cause in self._causes.items():
            _log.error("could not publish %s: %s", metric, cause)

    def raise_if_any(self) -> None:
        """Raises an UnpublishedError that names each metric that failed."""
        if self._causes:
            causes = (f"could not publish {name}: {why}" for name, why in self._causes.items())
            raise UnpublishedError(
                f"{'; '.join(causes)}. No other metric is affected. The releases are kept in the "
                "ledger: fix the cause, and the next run publishes them without a second charge"
            )


def output_files(output: str, key: ReleaseKey, document: bytes) -> dict[str, bytes]:
    stem = storage.join(output, key[0], compact_time(key[1]))
    return {f"{stem}.csv": published_csv(result_from_json(document)), f"{stem}.json": document}


def published_names(config: Config, metric: str) -> set[str]:
    return storage.names_in(storage.join(config.output, metric))


def unpublished_releases(
    metric: str, history: Sequence[Entry], names: Collection[str]
) -> list[ReleaseKey]:
    """Those whose files are missing, or whose writer died: perhaps over a later revision's."""
    released = [entry for entry in history if not entry.withheld]
    current = {entry.window: entry for entry in released}

    def lacks_files(entry: Entry) -> bool:
        stem = compact_time(entry.window)
        return f"{stem}.csv" not in names or f"{stem}.json" not in names

    return [
        (metric, entry.window, entry.revision)
        for entry in released
        if not entry.published or (entry is current[entry.window] and lacks_files(entry))
    ]


def unpublished_of_removed(ledger: Ledger, since: int = 0, until: int = LATEST) -> list[ReleaseKey]:
    """The `unpublished_releases` of the metrics that the configuration has dropped."""
    keys = []
    for name in removed_names(ledger):
        history = [entry for entry in ledger.history(name, since) if entry.window < until]
        own = unpublished_releases(name, history, published_names(ledger.config, name))
        if own and find_metric(ledger, name) is None:  # nothing can be decoded
            stored = zip(own, read_documents(ledger, own), strict=True)
            own = [key for key, document in stored if document is not None]
        keys += own
    return keys


def publish(ledger: Ledger, results: Sequence[Result]) -> None:
    documents = {
        (result.metric, parse_time(result.window_start), result.revision): to_json(result)
        for result in results
    }
    documents = keep_documents(ledger, documents)  # frees the first copy before the CSV is made
    _write(ledger, documents)


def republish(ledger: Ledger, keys: Sequence[ReleaseKey]) -> None:
    for key, document in zip(keys, stored_documents(ledger, keys), strict=True):
        _write(ledger, {key: document})


def stored_documents(ledger: Ledger, keys: Sequence[ReleaseKey]) -> Iterator[bytes]:
    """Decodes only a release whose run died before it could."""
    for key, document in zip(keys, read_documents(ledger, keys), strict=True):
        if document is None:
            from hushtally.results.decode import decode

            document = to_json(decode(readable_metric(ledger, key[0]), ledger.release(key)))
            if not ledger.read_only:
                document = keep_documents(ledger, {key: document})[key]
        yield document


def _write(ledger: Ledger, documents: dict[ReleaseKey, bytes]) -> None:
    if not documents:
        return
    outdated = superseded(ledger, list(documents))
    files: dict[str, bytes] = {}
    for key, document in documents.items():
        if key not in outdated:
            files |= output_files(ledger.config.output, key, document)
        if len(files) >= _FILES_AT_ONCE or sum(map(len, files.values())) >= _BYTES_AT_ONCE:
            storage.write_all(files)
            files = {}
    storage.write_all(files)
    republish(ledger, mark_published(ledger, list(documents)))
