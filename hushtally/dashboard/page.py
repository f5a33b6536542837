"""Puts the sections, the budgets and the scripts into one page."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from plotly.offline import get_plotlyjs

from hushtally.base.times import LATEST
from hushtally.changes.memory import released_in, remembered
from hushtally.config.cover import relayed_figures
from hushtally.config.device_total import device_total, largest_total
from hushtally.config.history import RecordedMetric
from hushtally.config.model import Config
from hushtally.config.protection import EPSILON_MEANING, protections
from hushtally.dashboard import limits
from hushtally.dashboard.assets import hash_source, script, templates
from hushtally.dashboard.budgets import budget_outlooks
from hushtally.dashboard.section import Section, section_of
from hushtally.database.versions import read_versions
from hushtally.privacy.ledger import Ledger
from hushtally.queries.awaited import first_results
from hushtally.results.notes import reading_notes
from hushtally.results.privacy_totals import privacy_totals
from hushtally.results.removed import find_metric, lacks_settings, removed_names


def render_page(
    ledger: Ledger,
    since: int = 0,
    until: int = LATEST,
    live: bool = False,
    made_up: str = "",
    metrics: Sequence[str] = (),
) -> str:
    """Renders the dashboard as HTML that needs no other file and no network.

    It reads only the ledger, so it spends no budget and shows no exact count. A `live` page
    asks its own address for its ETag, and updates when that changes. It holds no time of making,
    so the same ledger gives the same page. `made_up` is a demo's notice.

    With `metrics`, it names no other metric or budget, and holds no result of one. The totals of
    privacy still cover all metrics, since a person is exposed to them all.
    """
    names = dict.fromkeys(metrics) or [
        *ledger.config.metrics,
        *(name for name in removed_names(ledger) if ledger.current_revisions(name, since, until)),
    ]
    found = {name: find_metric(ledger, name) for name in names}
    removed = {name: each for name, each in found.items() if name not in ledger.config.metrics}
    configured = list(ledger.config.metrics.values())
    sections = _sections(ledger, list(filter(None, found.values())), since, until)
    paying = {each.metric.budget for each in sections}
    extents = [moment for each in sections for moment in each.extent or ()]
    scripts = [get_plotlyjs(), script("main.js")] if any(each.packed for each in sections) else []
    scripts += [script("live.js")] if live else []
    template = templates().get_template("page.html")
    return template.render(
        sections=sections,
        removed=removed,
        unreadable=[lacks_settings(name) for name, each in removed.items() if each is None],
        extent=(min(extents), max(extents)) if extents else None,
        device_total=device_total(ledger.config),
        older_total=largest_total(_with_live_generations(ledger)),
        protections=protections(ledger.config),
        relayed=relayed_figures(ledger.config.metrics.values()),
        epsilon_meaning=EPSILON_MEANING,
        reading_notes=reading_notes,
        budgets=[
            each for each in budget_outlooks(ledger) if not metrics or each.status.budget in paying
        ],
        totals=privacy_totals(configured) if len(configured) > 1 else None,
        made=int(time.time()) // 60 * 60,
        live=live,
        first_results=first_results(ledger) if live else {},
        made_up=made_up,
        scripts=scripts,
        allowed_scripts=" ".join(map(hash_source, scripts)) or "'none'",
    )


def _with_live_generations(ledger: Ledger) -> Config:
    metrics = ledger.config.metrics.items()
    live = {name: each.at(ledger.next_window(name)) for name, each in metrics}
    return replace(ledger.config, metrics=live)


def _sections(
    ledger: Ledger, metrics: list[RecordedMetric], since: int, until: int
) -> list[Section]:
    """The metrics share the page's points equally, and large ones get what small ones leave."""

    versions = read_versions(ledger)

    def demand(metric: RecordedMetric) -> int:
        windows = len(released_in(ledger, metric, since, until))
        return windows * limits.points_per_window(metric)

    left, sections = limits.MOST_POINTS, {}
    for done, metric in enumerate(sorted(metrics, key=demand)):
        share = max(left, 0) // (len(metrics) - done)
        share -= share % (1 << max(share.bit_length() - 6, 0))  # so that it seldom changes
        own = versions.releases.get(metric.name)
        inputs = ledger.config, versions.terms, own, since, until, share
        build = partial(section_of, ledger, metric, since, until, share)
        sections[metric.name] = remembered(ledger, metric, "section", inputs, build)
        left -= sections[metric.name].points
    return [sections[each.name] for each in metrics]
