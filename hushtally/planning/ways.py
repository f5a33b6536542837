"""Sets the direct way and the relayed way side by side."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from hushtally.config.cover import RelayedFigures, relayed_figures
from hushtally.config.device_total import epsilon_in_a_year
from hushtally.config.model import Metric
from hushtally.planning.forecast import Forecast
from hushtally.planning.relaying import direct_metric


@dataclass(frozen=True, kw_only=True)
class Asked:
    """One metric, asked in one of the two ways."""

    mechanism: str
    local_epsilon: float
    std_error: float


@dataclass(frozen=True, kw_only=True)
class Way:
    """The planned metrics' errors, and the epsilons of all metrics in any 365 days."""

    metrics: dict[str, Asked]
    operator_epsilon: float
    device_total: float


@dataclass(frozen=True, kw_only=True)
class Ways:
    direct: Way
    relayed: Way | None  # None if no metric can be relayed
    relayed_figures: RelayedFigures | None
    cannot_be_relayed: dict[str, str]  # by metric, why


def both_ways(
    metrics: Collection[Metric],
    relayed: Collection[Metric],
    refused: dict[str, str],
    clients: Mapping[str, int],
    share: float,
) -> Ways:
    """For a file's metrics and their relayed forms. Errors are for those named in `clients`."""

    def way(asked: Collection[Metric], figures: RelayedFigures | None) -> Way:
        errors = {
            each.name: Asked(
                mechanism=each.mechanism.name,
                local_epsilon=each.mechanism.epsilon,
                std_error=Forecast.of(each).std_error(clients[each.name], share).total,
            )
            for each in asked
            if each.name in clients
        }
        total = math.fsum(map(epsilon_in_a_year, asked))
        operator = total if figures is None else figures.epsilon
        return Way(metrics=errors, operator_epsilon=operator, device_total=total)

    figures = relayed_figures(relayed)
    return Ways(
        direct=way(list(map(direct_metric, metrics)), None),
        relayed=None if figures is None else way(relayed, figures),
        relayed_figures=figures,
        cannot_be_relayed=refused,
    )
