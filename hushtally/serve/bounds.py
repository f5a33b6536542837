"""Refuses a request that would take too much memory or time, before the work starts."""

from hushtally.privacy.ledger import Ledger
from hushtally.queries.stored import current_keys
from hushtally.results.documents import read_documents
from hushtally.serve.answers import NARROW_IT, RefusalError

MAX_READ_BYTES = 256 << 20
MAX_DECODED_WINDOWS = 10_000


def check_reading(ledger: Ledger, metric: str, since: int, until: int, rollup: int | None) -> None:
    """Predicts the size of the results that a request holds in memory from the newest ones."""
    keys = current_keys(ledger, metric, since, until)
    size = max((len(each or b"") for each in read_documents(ledger, keys[-2:])), default=0)
    count = len({window // rollup for _, window, _ in keys} if rollup else keys)
    if count * size > MAX_READ_BYTES:
        raise RefusalError(
            422,
            f"these {count:,} results take about {count * size >> 20:,} MiB, and a request may "
            f"read {MAX_READ_BYTES >> 20} MiB; {NARROW_IT}",
        )


def check_decoding(ledger: Ledger, metric: str, since: int, until: int) -> None:
    if (count := len(current_keys(ledger, metric, since, until))) > MAX_DECODED_WINDOWS:
        raise RefusalError(
            422,
            f"the range has {count:,} windows, and a request may decode {MAX_DECODED_WINDOWS:,}; "
            + NARROW_IT,
        )
