"""`plan --fit`: the configuration again, with the least error that its bounds allow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hushtally.base.paths import with_home
from hushtally.base.text_files import read_text
from hushtally.config.model import Config
from hushtally.planning.conversion import conversion_notes, load_draft, relayed_text
from hushtally.planning.division import best_choices, release_epsilon
from hushtally.planning.exposure import budget_plans
from hushtally.planning.plan import clients_of
from hushtally.planning.rewriting import rewritten
from hushtally.privacy.ledger import Ledger
from hushtally.privacy.ledger.generations import is_recorded

# What the ledger has spent on the old division may leave no room for the whole of the new one.
_PARTS_TRIED = (0.99, 0.97, 0.94, 0.9, 0.8, 0.7, 0.5)


@dataclass(frozen=True)
class Fit:
    """A configuration's new text, what it loads as, and what its reader should know."""

    text: str
    config: Config
    notes: list[str]


def fit(path: str, config: Config, clients: int | None, share: float, *, relay: bool) -> Fit:
    """For `config` as loaded from `path`. Reads the ledger if there is one, and changes nothing.

    With `relay`, it first converts the metrics to relayed ones.
    """
    recorded, text = _recorded(config), read_text(with_home(path))
    if not relay:
        return _divided(path, Fit(text, config, []), clients, share, recorded)
    text = relayed_text(text, config, recorded)
    converted = Fit(text, load_draft(path, text, bounded=False), [])
    kept = [name for name in recorded if config.metrics[name].mechanism.relay]
    fitted = _divided(path, converted, clients, share, kept)
    notes = conversion_notes(config, fitted.config, recorded)
    return replace(fitted, notes=[*notes, *fitted.notes])


def _divided(path: str, given: Fit, clients: int | None, share: float, recorded: list[str]) -> Fit:
    text, config = given.text, given.config
    sizes = {name: clients_of(each, clients) for name, each in config.metrics.items()}
    chosen = best_choices(config, sizes, share, recorded)

    def using(parts: Mapping[str, float]) -> Fit:
        metrics = (
            replace(e.metric, release_epsilon=release_epsilon(e, chosen, parts[e.metric.budget]))
            if e.need
            else e.metric
            for e in chosen
        )
        new = rewritten(text, config, metrics)
        return Fit(new, load_draft(path, new), [])

    parts = dict.fromkeys(config.budgets, 1.0)
    fitted = using(parts)
    for name in _running_out(fitted.config):
        for part in _PARTS_TRIED:
            if name not in _running_out((smaller := using(parts | {name: part})).config):
                fitted, parts[name] = smaller, part
                break
    notes = [
        f"only {part:.0%} of budget {name} is divided, since what it has already spent would "
        "otherwise leave a window unpaid"
        for name, part in parts.items()
        if part < 1
    ]
    return replace(fitted, notes=notes + _notes(config, fitted.config, sizes, recorded))


def _recorded(config: Config) -> list[str]:
    """The metrics whose current generation the ledger has."""
    if not Ledger.exists(config):
        return []
    with Ledger(config) as ledger, ledger.transaction() as connection:
        return [name for name, each in config.metrics.items() if is_recorded(connection, each)]


def _running_out(config: Config) -> list[str]:
    """The renewing budgets that would withhold a window, unless `budget --apply` is still due."""
    caveats: list[str] = []
    short = [each.budget for each in budget_plans(config, caveats) if each.runs_out]
    return [name for name in short if config.budgets[name].per and not caveats]


def _notes(old: Config, new: Config, sizes: Mapping[str, int], recorded: list[str]) -> list[str]:
    notes = []
    if old.device_epsilon is None and not all(e.mechanism.relay for e in old.metrics.values()):
        notes.append("no `device_epsilon` is set, so each `one_in` stays as it is")
    notes += (
        f"budget {name} never renews, so its metrics keep their `release_epsilon`; give it a "
        "`per` to have it divided"
        for name, budget in old.budgets.items()
        if budget.per is None
    )
    if changed := [
        name
        for name in recorded
        if old.metrics[name].mechanism.one_in != new.metrics[name].mechanism.one_in
    ]:
        notes.append(
            f"an `earlier` table keeps counting the apps that have the old `one_in` of "
            f"{', '.join(changed)}. Ship a new manifest, and give each table an `end` once the "
            "apps have upgraded, since it adds release noise until then"
        )
    for name, metric in old.metrics.items():
        if not 0.5 <= sizes[name] / clients_of(metric, None) <= 2:
            notes.append(
                "`expected_reports` is far from --clients; set it to match and fit again, since "
                "it chooses each tally and the limit for one address"
            )
            break
    return notes
