"""Writes results to `output`, always from the bytes that the ledger keeps."""

from collections.abc import Collection, Iterator, Sequence

from hushtally import storage
from hushtally.base.json_text import to_json
from hushtally.base.times import compact_time, parse_time
from hushtally.config.model import Config
from hushtally.privacy.ledger.ledger import Entry, Ledger, ReleaseKey
from hushtally.results.documents import keep_documents, mark_published, read_documents, superseded
from hushtally.results.model import Result, result_from_json
from hushtally.results.render import results_csv


def output_files(output: str, key: ReleaseKey, document: bytes) -> dict[str, bytes]:
    stem = storage.join(output, key[0], compact_time(key[1]))
    return {f"{stem}.csv": results_csv([result_from_json(document)]), f"{stem}.json": document}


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


def publish(ledger: Ledger, results: Sequence[Result]) -> None:
    documents = {
        (result.metric, parse_time(result.window_start), result.revision): to_json(result)
        for result in results
    }
    _write(ledger, keep_documents(ledger, documents))


def republish(ledger: Ledger, keys: Sequence[ReleaseKey]) -> None:
    for key, document in zip(keys, stored_documents(ledger, keys), strict=True):
        _write(ledger, {key: document})


def stored_documents(ledger: Ledger, keys: Sequence[ReleaseKey]) -> Iterator[bytes]:
    """Decodes only a release whose run died before it could."""
    for key, document in zip(keys, read_documents(ledger, keys), strict=True):
        if document is None:
            from hushtally.results.decode import decode

            result = decode(ledger.config.metrics[key[0]], ledger.release(key))
            document = keep_documents(ledger, {key: to_json(result)})[key]
        yield document


def _write(ledger: Ledger, documents: dict[ReleaseKey, bytes]) -> None:
    if not documents:
        return
    outdated = superseded(ledger, list(documents))
    for key, document in documents.items():
        if key not in outdated:
            for path, content in output_files(ledger.config.output, key, document).items():
                storage.write(path, content)
    republish(ledger, mark_published(ledger, list(documents)))
