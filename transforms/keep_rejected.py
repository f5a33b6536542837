"""Writes a stream's rejected reports to files, whose number grows with time, not with traffic."""

import secrets
from dataclasses import replace
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import PCollection

from hushtally.config.model import Config
from hushtally.ingest.rejected import Rejection
from hushtally.rejections.keeping import keep_rejected
from hushtally.transforms.gather import Gather

_BYTES_PER_REASON = 500


class KeepRejected(beam.PTransform[PCollection[Rejection], PCollection[None]]):
    """Writes one pair of files to `rejected` for each list that `Gather` emits."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self._config = config

    def expand(self, rejections: PCollection[Any]) -> Any:
        return (
            rejections
            | beam.Map(_distinct)
            | Gather(self._config, _size_of, counted=False)
            | beam.Map(_write, self._config.rejected)
        )


def _distinct(rejection: Any) -> Any:
    """Files are named by their content, so equal rejections would overwrite each other.

    The mark is drawn before the rejection is stored, so a retried write gives the same name.
    """
    return replace(rejection, sources=rejection.sources or (f"stream {secrets.token_hex(8)}",))


def _size_of(rejection: Rejection) -> int:
    return sum(map(len, rejection.batches)) + _BYTES_PER_REASON


def _write(rejections: Any, folder: str) -> None:
    keep_rejected(folder, rejections)
