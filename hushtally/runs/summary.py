"""Tells the operator what a run did, or what it would do."""

import logging
import statistics
from collections import Counter
from dataclasses import dataclass, field

from hushtally.base.times import format_time
from hushtally.base.windows import WindowKey
from hushtally.errors import InputError
from hushtally.ingest.read_counts import ReadCounts
from hushtally.ingest.rejected import UNPARSABLE
from hushtally.inputs.listing import Listing
from hushtally.planning.forecast import noise_warning
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.release import Withheld, charge_order
from hushtally.rejections.warning import large_shares, set_aside_in
from hushtally.runs.handover import Handover, settled_among
from hushtally.runs.prepare import RunPlan
from hushtally.text.printable import printable
from hushtally.text.render import table

_MOST_LATE_NOTES = 10
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunOutcome:
    read_counts: ReadCounts
    listing: Listing
    released: list[WindowKey] = field(default_factory=list)
    withheld: list[Withheld] = field(default_factory=list)
    preview: str = ""  # of a dry run
    overtaken: list[WindowKey] = field(default_factory=list)  # released by a rival meanwhile
    is_waiting: bool = False  # for a relay's delivery


def outcome_of(ledger: Ledger, plan: RunPlan, read_counts: ReadCounts) -> RunOutcome:
    if plan.request.dry_run:
        return RunOutcome(read_counts, plan.listing, preview=_preview(ledger, plan, read_counts))
    released: list[WindowKey] = []
    overtaken: list[WindowKey] = []
    withheld = []
    settled = settled_among(ledger, plan.due.windows, plan.request.revision)
    for key, entry in settled.items():
        if not entry.withheld:
            (released if entry.read_at == plan.read_at else overtaken).append(key)
    since = min((window for _, window in settled), default=0)
    for name in dict.fromkeys(name for name, _ in settled):
        withheld += [
            each
            for each in ledger.withheld(name, since)
            if (name, each.window) in settled and each.revision == plan.request.revision
        ]
    is_waiting = plan.relayed.is_waiting
    return RunOutcome(read_counts, plan.listing, released, withheld, "", overtaken, is_waiting)


def log_read_counts(plan: RunPlan, read_counts: ReadCounts) -> None:
    rejected = read_counts.rejected + read_counts.rejected_before
    for problem in read_counts.skipped_files.values():
        _log.warning("skipped: %s", printable(problem))
    if opened := [each.envelopes for each in plan.relayed.delivered if each.path]:
        _log.info(
            "opened %d delivery(s): %s envelopes, with cover", len(opened), f"{sum(opened):,}"
        )
    if plan.listing.files or not plan.relayed.delivered:
        _log.info(
            "read %s file(s): %s valid reports, %s rejected, %s duplicate batches",
            *map("{:,}".format, (len(read_counts.windows_in_file), read_counts.accepted.total())),
            *map("{:,}".format, (rejected.total(), read_counts.duplicate_batches)),
        )
    for reason, amount in read_counts.rejected.most_common():
        unit = "batch(es)" if reason == UNPARSABLE else "report(s)"
        _log.warning("  %s: %s %s; %s", reason, f"{amount:,}", unit, read_counts.examples[reason])
    for reason, amount in read_counts.rejected_before.most_common():
        _log.info("  %s: %s, which an earlier run has reported", reason, f"{amount:,}")
    if rejected and not plan.request.dry_run:
        _log.info("rejected reports are kept in %s", plan.config.rejected)
    _warn_of_large_shares(plan, read_counts)


def _warn_of_large_shares(plan: RunPlan, read_counts: ReadCounts) -> None:
    """It only writes to the log, and so has no part in what is released."""
    accepted, aside = Counter[str](), Counter[tuple[str, str]]()
    for (name, _), amount in (read_counts.accepted + read_counts.late).items():
        accepted[name] += amount
    try:
        if plan.due.windows:
            aside = set_aside_in(plan.config, {*plan.due.windows, *read_counts.accepted})
    except InputError as error:
        _log.warning("cannot tell what the collector has set aside: %s", error)
    for warning in large_shares(accepted, read_counts.invalid, aside):
        _log.warning("%s", warning)


def log_handover(ledger: Ledger, handover: Handover) -> None:
    """Says what a detached job left out, since no later run reads those files to say so."""
    started = format_time(int(handover.read_at))
    _log.info("the job detached at %s read %s file(s)", started, f"{len(handover.index.files):,}")
    for reason, amount in handover.rejected.items():
        _log.warning("the job detached at %s rejected %s as %s", started, f"{amount:,}", reason)
    late = {key: amount for key, amount in handover.late if key[0] in ledger.config.metrics}
    log_late(ledger, Counter(late))


def log_late(ledger: Ledger, late: Counter[WindowKey]) -> None:
    """Says which release each window's late reports missed, and what counting them would cost."""
    for (name, window), amount in late.most_common(_MOST_LATE_NOTES):
        history = ledger.history(name, window)
        last = [each for each in history if each.window == window and not each.withheld][-1]
        _log.warning(
            "%s late report(s) for %s %s missed its release of %s (revision %d). %s",
            *(f"{amount:,}", name, format_time(window), format_time(int(last.read_at))),
            *(last.revision, how_to_revise(ledger, name, window)),
        )
    if (more := len(late) - _MOST_LATE_NOTES) > 0:
        _log.warning("%s more window(s) have late reports", f"{more:,}")


def how_to_revise(ledger: Ledger, name: str, window: int) -> str:
    metric = ledger.config.metrics[name]
    if window < ledger.pruned_before(name):
        return "No revision can count them, because retention has deleted the window's reports"
    end = window + metric.windows.length
    revision = 1 + max(
        number
        for other in ledger.config.metrics
        for start, number in ledger.current_revisions(other, window).items()
        if start < end
    )
    account = ledger.account(metric.budget, window, window)
    left = account.terms.accounting.left(account.left(window))
    return (
        f"To count them, use `run` with --from {format_time(window)} --to {format_time(end)} "
        f"--revision {revision}, which charges every metric again. This window costs "
        f"{metric.release_epsilon:f}, and budget {metric.budget} has {left:f} left"
    )


def log_outcome(plan: RunPlan, outcome: RunOutcome) -> None:
    for each in outcome.withheld:
        _log.warning("%s", each)
    if plan.unpublished:
        _log.info("wrote the files of %d earlier release(s) again", len(plan.unpublished))
    for name, windows in Counter(name for name, _ in outcome.released).items():
        _log.info("released %d window(s) of %s to %s", windows, name, plan.config.output)
    if outcome.overtaken:
        _log.info("another run released %d window(s) first", len(outcome.overtaken))
    if plan.request.until and not (
        plan.due.windows or plan.relayed.is_waiting or plan.relayed.problems
    ):
        limit = format_time(plan.listing.closed_by)
        _log.info("nothing is due: no window in the range that closed by %s is waiting", limit)


def _preview(ledger: Ledger, plan: RunPlan, read_counts: ReadCounts) -> str:
    config, due = plan.config, plan.due.windows
    if not due:
        return "Nothing is due."
    ordered = sorted(due, key=charge_order(config))
    accounts = {
        name: ledger.account(name, ordered[0][1], ordered[-1][1]) for name in config.budgets
    }
    empty = plan.due.given_reports_in(config, read_counts.accepted).need_reports
    accepted = read_counts.accepted.copy()
    for each in plan.relayed.delivered:
        mechanism = config.metrics[each.metric].generations[each.fingerprint].mechanism
        accepted[each.metric, each.window] += each.real_envelopes // mechanism.envelopes
    covered = {(each.metric, each.window) for each in plan.relayed.delivered if each.path}
    stops, costs, rows = set(empty), Counter[str](), []
    for name, window in ordered:
        metric = config.metrics[name]
        cost = accounts[metric.budget].cost_of(metric)
        fits = accounts[metric.budget].try_charge(window, plan.request.revision, cost)
        costs[metric.budget] += cost if fits else 0
        action = "stop: empty" if (name, window) in stops else "release" if fits else "withhold"
        reports = f"{'about ' if (name, window) in covered else ''}{accepted[name, window]:,}"
        rows.append((name, format_time(window), action, reports, f"{metric.release_epsilon:f}"))
    if stops:
        _log.warning(
            "the run would stop at an empty window; check the input, or pass --allow-empty"
        )
    for name, metric in config.metrics.items():
        keys = [key for key in due if key[0] == name and accepted[key]]
        if not keys:
            continue
        typical = statistics.median_low(accepted[key] for key in keys)
        if warning := noise_warning(metric.at(max(keys)[1]), typical * metric.mechanism.one_in):
            _log.warning("%s", warning)
    totals = (
        f"Would charge {config.budgets[name].accounting.spent(cost):f} to budget {name}."
        for name, cost in costs.items()
    )
    header = ("metric", "window_start", "action", "reports", "epsilon")
    return "\n".join([table(header, rows, left=3), "", *totals, "Nothing was charged."])
