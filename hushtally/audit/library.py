"""The Python client library, run in this process."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hushtally.audit.python_client.manifest import read_manifest
from hushtally.audit.python_client.outbox import is_chosen
from hushtally.audit.python_client.randomizers import randomize
from hushtally.config.model import Config, Metric
from hushtally.estimators.registry import estimator_for
from hushtally.manifest.document import manifest_of
from hushtally.mechanisms.histogram import Histogram
from hushtally.mechanisms.parts.payloads import Payloads, padded_rows


def shippable(metric: Metric) -> Metric:
    """A relayed metric cannot be optional in a manifest, so one without a default is given any."""
    mechanism = metric.mechanism
    if not mechanism.relay or metric.default is not None:
        return metric
    if isinstance(mechanism, Histogram):
        return replace(metric, default=repr(mechanism.bucket_edges[0]))
    return replace(
        metric, default="" if mechanism.takes_sets else estimator_for(mechanism).listed[0]
    )


class Library:
    """As in an app that ships with one generation of one metric."""

    def __init__(self, config: Config, metric: Metric) -> None:
        # An earlier generation's default was its own, and only "none" is part of its encoding.
        default = getattr(metric.mechanism, "default", None)
        self.metric = shippable(replace(metric, default=default, optional=False))
        config = replace(config, metrics={metric.name: self.metric}, device_epsilon=None)
        self._shipped = read_manifest(manifest_of(config, strict=False)).metrics[metric.name]
        self._samples = metric.mechanism.layout.samples

    def of_devices(self, value: object, count: int, secrets: Sequence[bytes]) -> Payloads:
        """So many reports from each of the devices, one device after another."""
        reports = [randomize(self._shipped, value, each) for each in secrets for _ in range(count)]
        indexes = np.array([index for each in reports for index in each.indexes], np.int64)
        counts = np.array([len(each.indexes) for each in reports])
        return Payloads(
            np.array([each.cohort for each in reports], np.int64),
            np.array([each.position for each in reports], np.int64),
            np.array([np.frombuffer(each.bits, np.uint8) for each in reports]),
            padded_rows(indexes, counts, self._samples),
        )

    def chosen(self, secret: bytes, times: list[int]) -> list[bool]:
        """Whether the device answers in the window of each time."""
        return [is_chosen(self._shipped, each, secret) for each in times]
