"""Writes a planned metric and its budget as TOML to paste into a configuration."""

from hushtally.base.times import LATEST, format_span, format_time
from hushtally.base.toml_text import toml_key, toml_list, toml_text
from hushtally.config.model import Budget, Generation, Metric
from hushtally.config.recorded import as_toml, earlier_table, settings_of
from hushtally.mechanisms.interface import DERIVED_FIELDS
from hushtally.mechanisms.parts.domains import JOINER, ItemSet, Table
from hushtally.privacy.ledger.terms import describe_per

_MOST_WRITTEN_OUT = 100  # values; a longer list goes in a file


def budget_block(name: str, budget: Budget) -> str:
    delta = f"delta = {budget.delta:e}\n" if budget.delta else ""
    per = describe_per(budget.per)
    return f'[budgets.{name}]\nepsilon = {budget.epsilon:f}\n{delta}per = "{per}"\n'


def metric_block(metric: Metric, name: str) -> str:
    """The metric's table under this name. It loads once any file that it names is written."""
    own, lines = settings_of(metric.mechanism), [f"[metrics.{toml_key(name)}]"]
    lines += [f"description = {toml_text(metric.description)}"] * bool(metric.description)
    for key, value in own.items():
        if key in (*DERIVED_FIELDS, "local_epsilon", "default") or value in (None, ()):
            continue
        is_long = isinstance(value, tuple) and len(value) > _MOST_WRITTEN_OUT
        if is_long and not metric.mechanism.field_names:
            among = ", the default among them" * (metric.default in value)
            advice = f"write the {len(value):,} values there, one on each line{among}"
            lines.append(f'{key} = "{name}.txt"  # {advice}')
        else:
            lines.append(as_toml(own, key))
    settings: dict[str, object] = {}
    if metric.default is not None:
        settings["default"] = f"{_default(metric, metric.default)}  # sent if the app set nothing"
    if metric.fixed is not None:
        settings["fixed"] = f"{toml_list(metric.fixed)}  # kept as they were when the period began"
    if metric.optional:
        settings["optional"] = "true  # a device may send nothing, and that is not private"
    settings |= {
        "local_epsilon": own["local_epsilon"],
        "window": toml_text(format_span(metric.windows.length)),
        "budget": toml_text(metric.budget),
        "release_epsilon": f"{metric.release_epsilon:f}",
    }
    if metric.mechanism.tally_kind.fixes_list:
        settings["tally"] = '"least_noise"  # the candidates cannot change after `init`'
    if metric.expected_reports:
        settings["expected_reports"] = metric.expected_reports
    if metric.segments:
        settings["segments"] = toml_list(metric.segments)
    if metric.other_segment:
        settings["other_segment"] = toml_text(metric.other_segment)
    if metric.max_reports_per_client > 1:
        settings["max_reports_per_client"] = metric.max_reports_per_client
    lines += (f"{key} = {value}" for key, value in settings.items())
    return "\n".join(lines) + "\n"


def change_block(metric: Metric, successor: Metric) -> str:
    """The metric's tables with the successor's mechanism, and its own as an earlier generation."""
    windows = metric.windows
    lines = [metric_block(successor, metric.name).rstrip()]
    lines += [f"start = {format_time(windows.start)}"] * metric.has_own_start
    lines += [f'lateness = "{format_span(windows.lateness)}"']
    lines += _end_line(windows.end)
    for each in (*metric.earlier, Generation(metric.mechanism)):
        if each.mechanism.fingerprint != successor.mechanism.fingerprint:
            table = earlier_table(metric.name, settings_of(each.mechanism))
            lines += ["", table, *_end_line(each.end)]
    return "\n".join(lines) + "\n"


def _end_line(end: int) -> list[str]:
    return [] if end == LATEST else [f"end = {format_time(end)}"]


def _default(metric: Metric, default: str) -> str:
    domain = metric.mechanism.domain
    if isinstance(domain, ItemSet):
        return toml_list(default.split(JOINER) if default else ())
    if isinstance(domain, Table):
        pairs = zip(domain.fields, default.split(JOINER), strict=True)
        return f"{{ {', '.join(f'{toml_key(name)} = {toml_text(part)}' for name, part in pairs)} }}"
    return toml_text(default)
