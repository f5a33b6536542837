"""`demo --config`: the user's own metrics on made-up data, with a ledger of the demo's own."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import click
import numpy as np

from hushtally.base.arrays import Ints, narrowed
from hushtally.base.paths import is_inside
from hushtally.base.progress import advance, progress
from hushtally.base.times import LATEST
from hushtally.cli.options import say
from hushtally.config.derived import ASSUMED_REPORTS
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Config, Metric
from hushtally.errors import UsageError
from hushtally.planning.made_up import made_up_population
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import Release, charge_order, draft
from hushtally.privacy.tally import Tally
from hushtally.results.capacity import check_decodable
from hushtally.results.decode import decode
from hushtally.results.publishing import publish
from hushtally.simulation import Simulation, with_cover, work_per_report
from hushtally.text.render import table

_NOTICE = "All the data here is made up. Only the metrics and the noise are your configuration's."
_WINDOWS = 20
# A window's devices are so many groups, taken from a pool that all the metric's windows share.
_GROUPS, _SMALLEST_POOL, _LARGEST_POOL = 8, 10, 48
_WORK_FOR_A_POOL, _MOST_WORK = 1 << 24, 1 << 30


def play(written: Config, folder: Path) -> tuple[Config, str]:
    """Releases made-up windows into the folder. Returns their configuration, and a notice."""
    config, generator = _moved(written, folder.absolute()), np.random.default_rng()
    check_decodable(config, held=(), decodes_here=True)
    say(f"making up data in {folder}")
    Ledger.create(config)
    with Ledger(config) as ledger:
        metrics, now = ledger.config.metrics, int(time.time())
        windows = {name: each.windows.closed_by(now)[:_WINDOWS] for name, each in metrics.items()}
        total, drafts = sum(map(len, windows.values())), []
        with progress("simulating", total, "windows"):
            for name, metric in metrics.items():
                for tally in _tallies(metric, windows[name], generator):
                    drafts.append(draft(metric, tally))
                    advance("simulating")
        order = charge_order(config)
        outcomes = ledger.charge(sorted(drafts, key=lambda e: order((e.metric, e.window))), now)
        releases, rows = [each for each in outcomes if isinstance(each, Release)], []
        with progress("decoding", len(releases), "windows"):
            for name, metric in metrics.items():
                own = [each for each in releases if each.metric == name]
                results = []
                for each in own:
                    results.append(decode(metric, each))
                    advance("decoding")
                publish(ledger, results)
                rows.append(
                    (name, f"{_devices(metric):,}", len(own), len(windows[name]) - len(own))
                )
    header = ("metric", "made-up devices", "windows released", "withheld for lack of budget")
    notice = " ".join([_NOTICE, *_remarks(config)])
    click.echo(f"{table(header, rows)}\n\n{notice}")
    return config, notice


def _moved(config: Config, folder: Path) -> Config:
    """With places of its own, and windows that have just closed. Nothing here asks a relay."""
    for key in ("ledger", "output", "rejected", "state", "archive"):
        if (place := getattr(config, key)) and is_inside(str(folder), place):
            raise UsageError(f"the demo needs a folder of its own; name one outside `{key}`")
    metrics = {}
    for name, metric in config.metrics.items():
        windows = metric.windows
        first_open = windows.containing(int(time.time()) - windows.lateness)
        count = max(min(_affordable(config, metric.budget), first_open // windows.length), 1)
        start = first_open - count * windows.length
        midway = first_open - count // 2 * windows.length
        metrics[name] = replace(
            metric,
            windows=replace(windows, start=start, end=LATEST),
            earlier=tuple(e if e.end == LATEST else replace(e, end=midway) for e in metric.earlier),
        )
    places = {key: str(folder / f"made-up-{key}") for key in ("output", "rejected", "state")}
    return replace(
        config,
        metrics=metrics,
        ledger=str(folder / "made-up-ledger.db"),
        output=places["output"],
        rejected=places["rejected"],
        state=places["state"],
        ledger_password=None,
        notify=None,
        archive=None,
        complete_through=None,
    )


def _affordable(config: Config, name: str) -> int:
    """How many windows each metric of this budget gets. One that never renews may allow few."""
    budget, own = config.budgets[name], (e for e in config.metrics.values() if e.budget == name)
    cost = sum(budget.accounting.cost(each.release_epsilon, each.rho) for each in own)
    paid = budget.accounting.limit(budget.epsilon - budget.reserve) // cost
    return _WINDOWS if budget.per else min(paid, _WINDOWS)


def _devices(metric: Metric) -> int:
    most = min(_MOST_WORK * each.one_in // work_per_report(each) for each in metric.mechanisms)
    return min(metric.expected_reports or ASSUMED_REPORTS, most)


def _remarks(config: Config) -> Iterator[str]:
    for name, metric in config.metrics.items():
        if (shown := _devices(metric)) < (metric.expected_reports or 0):
            yield f"{name} has only {shown:,} devices here, so its real shares will be more exact."
    if unsized := [name for name, each in config.metrics.items() if not each.expected_reports]:
        yield f"Set expected_reports to choose the number of devices for {', '.join(unsized)}."
    for name in sorted({each.budget for each in config.metrics.values()}):
        if (count := _affordable(config, name)) < _WINDOWS:
            yield f"Budget {name} never renews, and pays for {count} window(s) of each metric."


def _tallies(
    metric: RecordedMetric, windows: range, generator: np.random.Generator
) -> Iterator[Tally]:
    """Each is the sum of real reports from different devices, so its error bars are right.

    Windows share some of their groups of devices, which saves most of the work for a large fleet.
    """
    devices = _devices(metric)
    groups = min(_GROUPS, devices)
    work = devices * work_per_report(metric.mechanism) / metric.mechanism.one_in / groups
    pool = int(np.clip(_WORK_FOR_A_POOL / work, _SMALLEST_POOL, _LARGEST_POOL))

    @cache
    def group(fingerprint: int, number: int) -> Ints:
        own = metric.generations[fingerprint]
        answering = generator.binomial(round(devices / groups), 1 / own.mechanism.one_in)
        # These devices have been chosen, and answer once.
        once = replace(own, mechanism=replace(own.mechanism, lasting=False, one_in=1))
        simulation = Simulation(once, made_up_population(own, number / pool), seed=None)
        with progress("randomizing", answering, "devices"):
            return narrowed(simulation.sums(answering, windows[0]).reshape(own.shape[0], -1))

    reach = (pool + groups) // 2  # it moves along the pool, whose values drift
    for position, window in enumerate(windows):
        then, elapsed = metric.at(window), position / len(windows)
        numbers = round(elapsed * (pool - reach)) + generator.choice(reach, groups, replace=False)
        # More and more devices have the current generation.
        current, *earlier = then.generations
        behind = round(groups * (0.6 - elapsed / 2)) if earlier else 0
        parts = {
            key: np.zeros((then.shape[0], math.prod(own.shape[1:])), np.int64)
            for key, own in then.generations.items()
        }
        for slot in range(groups):
            key = earlier[slot % len(earlier)] if slot < behind else current
            mechanism = then.generations[key].mechanism
            keeps_report = mechanism.repeats_whole_reports and mechanism.one_in == 1
            parts[key] += group(key, slot if keeps_report else int(numbers[slot]))
        cells = np.hstack(list(parts.values())).reshape(then.shape)
        yield with_cover(then, Tally(metric.name, window, cells), generator)
