"""The recipes' blocks, taken from their page, make one app whose fleet gives the true answers.

The page's configuration is kept, but for its start and so little noise that counts are exact.
"""

import csv
import io
import json
import os
import random
import re
import shlex
import statistics
import subprocess
import textwrap
import time
import tomllib
from collections import Counter, defaultdict
from contextlib import chdir, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomlkit
from hushtally_client import Telemetry

from clients.conformance.runner.folder import quick_folder
from hushtally.base.times import DAY, format_time, parse_time
from tests.clients.languages import built_driver
from tests.support.deployment import ROOT
from tests.support.docs import blocks, blocks_under
from tests.support.invoking import invoke
from tests.support.running import Command
from tests.support.waiting import wait_for

PAGE = "docs/recipes.md"
TOOL = "A command-line tool from start to exit"
START = (int(time.time()) // DAY - 32) * DAY
DAYS = (0, 1, 7, 9, 14)
PEOPLE, JOBS, EDITORS = 70, 3, 6
COMMANDS = ("build", "build", "deploy", "search", "help")
on_the_fleet = pytest.mark.clients


def configuration():
    """A table that comes again adds its keys."""

    def merge(into, more):
        for key, value in more.items():
            into[key] = merge(into.get(key, {}), value) if isinstance(value, dict) else value
        return into

    whole = {}
    for each in blocks(PAGE, "toml"):
        merge(whole, tomllib.loads(each))
    return whole


def whole_app():
    """The first recipe, with the others' lines where its comments say."""
    app, *others = blocks(PAGE, "python")
    lines = defaultdict(str)
    for place, code in re.findall(r"^# (.*)\n((?:[^#\n].*\n)+)", "".join(others), re.M):
        lines[place] += code
    assert lines.keys() == {"Consent", "Before the flush", "Event"}
    app = app.replace('flush".\n', "\n" + lines["Consent"] + lines["Before the flush"])
    app = app.replace("Events go here.\n", "\n" + textwrap.indent(lines["Event"], "    "))
    return compile(app, PAGE, "exec")


class CrashError(Exception):
    pass


@dataclass
class Run:
    day: int
    version: str
    step: str
    command: str
    crashes: bool
    elapsed_ms: int


@dataclass
class Device:
    answer: str | None  # None where there is no terminal
    environment: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)
    runs: list = field(default_factory=list)
    asked: int = 0

    def weeks(self):
        used = sorted({run.day // 7 for run in self.runs})
        return {week: [run for run in self.runs if run.day // 7 == week] for week in used}


def person(number, chance):
    """Every fifth is busy and slow. A crash leads to an upgrade."""
    device = Device({0: "n", 1: None}.get(number % 12, "y"))
    version, step, is_busy = chance.choice(["1.4", "1.4", "1.5"]), 0, number % 5 == 0
    for day in DAYS[chance.choice([0, 0, 0, 1, 2]) :]:
        for _ in range(5 if is_busy else chance.choice([0, 1, 1, 2])):
            command = "build" if is_busy else chance.choice(COMMANDS)
            crashes = chance.random() < (0.3 if version == "1.4" else 0.03)
            elapsed = 9000 if is_busy else 100 if command == "build" else 1500
            name = ("installed", "configured", "deployed")[min(step, 2)]
            device.runs.append(Run(day, version, name, command, crashes, elapsed))
            version, step = "1.5" if crashes else version, step + (chance.random() < 0.4)
    return device


def start_app(app, names, device, run):
    def answer(_):
        device.asked += 1
        return device.answer

    def work(_):
        if attempt := names["telemetry"]._attempt:
            wait_for(lambda: not attempt.is_running)
        if run.crashes:
            raise CrashError

    def clock():
        return START + run.day * DAY + 3600

    names = names | {
        "Telemetry": partial(Telemetry, strict=True, clock=clock),
        "time": SimpleNamespace(time=clock),
        "os": SimpleNamespace(environ=device.environment),
        "sys": SimpleNamespace(
            platform="linux", stdin=SimpleNamespace(isatty=lambda: device.answer is not None)
        ),
        **{"input": answer, "run": work, "settings": device.settings, "START": START},
        **{"VERSION": run.version, "command": run.command, "elapsed_ms": run.elapsed_ms},
    }
    device.settings["furthest_step"] = run.step
    with suppress(CrashError):
        exec(app, names)


def use_editors(url, homes):
    """Every third searches in its first week, and all come back in the second."""
    built_driver("typescript")
    [command] = re.findall(r"`hushtally (manifest .*?)`", (ROOT / PAGE).read_text())
    [app] = blocks(PAGE, "ts")
    script = f"""
    import {{ Telemetry as Real }} from "hushtally-client";
    class Telemetry extends Real {{
      constructor(manifest, url, options) {{ super(manifest, url, {{ ...options, maxWait: 60 }}); }}
    }}
    const manifest = {invoke(*command.split()).stdout}, url = "{url}", ask = () => true;
    for (const day of [0, 7]) for (let editor = 0; editor < {EDITORS}; editor++) {{
      Date.now = () => ({START} + day * {DAY} + 3600) * 1000;
      process.env.XDG_STATE_HOME = {json.dumps(homes)} + "/" + editor;
      const command = editor % 3 ? "open" : "search";
      {app}
    }}"""
    node = ["node", "--input-type=module", "--eval", script]
    subprocess.run(node, cwd=ROOT / "clients/typescript", check=True, timeout=180)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder, chance, app = tmp_path_factory.mktemp("recipes"), random.Random(1), whole_app()
    people = [person(number, chance) for number in range(PEOPLE)]
    jobs = [
        Device(None, {"CI": "true"} | agreed, runs=[Run(1, "1.5", "installed", "build", True, 10)])
        for agreed in [{"MYTOOL_TELEMETRY": "1"}] * JOBS + [{}] * 2
    ]
    exact = {"start": format_time(START), "local_epsilon": 20, "device_epsilon": 10_000}
    exact |= {"budgets": {"app": {"epsilon": 10**9, "per": "365d"}}}
    exact |= {"max_reports_per_address": "unlimited"}
    (folder / "my.toml").write_text(tomlkit.dumps(configuration() | exact))
    with chdir(folder), quick_folder() as homes, pytest.MonkeyPatch.context() as patch:
        invoke("init", "my.toml")
        collector = Command(folder, "collect", "my.toml", "--to", "incoming", "--port", 0)
        try:
            url = collector.wait_to_say(r"listening on (\S+)\n")[1]
            names = {"manifest": invoke("manifest", "my.toml").stdout, "url": url, "random": chance}
            with pytest.MonkeyPatch.context() as seeded:
                seeded.setattr(os, "urandom", random.Random(2).randbytes)
                for number, device in enumerate(people + jobs):
                    patch.setenv("XDG_STATE_HOME", str(Path(homes, str(number))))
                    for run in device.runs:
                        start_app(app, names, device, run)
            use_editors(url, homes)
            collector.stop()
        finally:
            collector.kill()
        invoke("run", "my.toml", "incoming", "--allow-empty", "--to", format_time(START + 30 * DAY))
    agreed = [each for each in people if each.answer == "y" and each.runs]
    return SimpleNamespace(folder=folder, people=people, agreed=agreed, jobs=jobs[:JOBS])


def rows_of(fleet, heading):
    """What the recipe's command prints, with each window's first day."""
    [command] = blocks_under(PAGE, heading, "sh")
    with chdir(fleet.folder):
        printed = invoke(*shlex.split(command)[1:], "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    for row in (each for each in rows if "window_start" in each):
        row["day"] = (parse_time(row["window_start"]) - START) // DAY
    return rows


def counts(rows, segment=""):
    """By week and value."""
    own = (row for row in rows if row["segment"] == segment)
    return +Counter({(row["day"] // 7, row["value"]): round(float(row["count"])) for row in own})


def totals(rows, metric):
    return +Counter(
        {e["day"]: round(float(e["noisy_total"])) for e in rows if e["metric"] == metric}
    )


def reported_weeks(fleet):
    """Each week of use that another follows: its device, its runs, and that next week."""
    for device in fleet.agreed:
        weeks = device.weeks()
        for runs, reported_in in zip(weeks.values(), list(weeks)[1:], strict=False):
            yield device, runs, reported_in


def did(command, runs):
    return [run for run in runs if run.command == command and not run.crashes]


def crashed(runs):
    return any(run.crashes for run in runs)


def word(happened):
    return "yes" if happened else "no"


def check_difference(rows, sides, first, second):
    [row] = (each for each in rows if each["value"] == "yes")
    truth = statistics.mean(sides[second]) - statistics.mean(sides[first])
    assert abs(truth) > 0.01
    assert float(row["difference"]) == pytest.approx(truth, abs=0.002)


def test_the_configuration_is_valid_as_written_and_its_notice_has_the_bound(tmp_path):
    (tmp_path / "my.toml").write_text(tomlkit.dumps(configuration()))
    [command] = blocks_under(PAGE, "Asking for consent", "sh")
    with chdir(tmp_path):
        assert "within a limit of 1,000" in " ".join(invoke(*command.split()[1:]).stdout.split())


@on_the_fleet
def test_a_crash_is_dated_by_the_next_week_of_use(fleet):
    truth = Counter((week, word(crashed(runs))) for _, runs, week in reported_weeks(fleet))
    assert counts(rows_of(fleet, TOOL)) == truth


@on_the_fleet
def test_a_person_at_a_terminal_is_asked_once(fleet):
    asked = {(each.answer, each.asked) for each in fleet.people + fleet.jobs if each.runs}
    assert asked == {("y", 1), ("n", 1), (None, 0)}


@on_the_fleet
def test_active_devices(fleet):
    rows = rows_of(fleet, "Daily and monthly active devices")
    rows, devices = [row for row in rows if not row["segment"]], fleet.agreed + fleet.jobs
    days = Counter(day for each in devices for day in {run.day for run in each.runs})
    assert totals(rows, "daily") == days
    assert totals(rows, "monthly") == {0: len(devices)}


@on_the_fleet
def test_the_counter(fleet):
    found, truth = Counter(), Counter()
    for (_, bucket), count in counts(rows_of(fleet, "A counter")).items():
        found[int(re.match(r"\[(\d+)", bucket)[1])] += count
    for _, runs, _ in reported_weeks(fleet):
        truth[max(edge for edge in (0, 1, 3, 10) if edge <= len(did("build", runs)))] += 1
    # A report gives its bucket or its group by chance, so these are not exact.
    assert min(truth[0], truth[1], truth[3]) > 8
    assert all(abs(found[edge] - truth[edge]) <= 8 for edge in found | truth), (found, truth)


@on_the_fleet
def test_retention(fleet):
    used = (each.weeks() for each in fleet.agreed + fleet.jobs)
    truth = Counter((week, str(week - min(weeks))) for weeks in used for week in weeks)
    assert counts(rows_of(fleet, "Retention")) == truth


@on_the_fleet
def test_the_funnel(fleet):
    used = (each.weeks() for each in fleet.agreed + fleet.jobs)
    truth = Counter((week, runs[0].step) for weeks in used for week, runs in weeks.items())
    assert counts(rows_of(fleet, "A funnel")) == truth


@on_the_fleet
def test_the_experiment(fleet):
    arms = defaultdict(list)
    for device, runs, _ in reported_weeks(fleet):
        arms[device.settings["arm"]].append(bool(did("deploy", runs)))
    check_difference(rows_of(fleet, "An A/B experiment"), arms, "a", "b")


@on_the_fleet
def test_latency_weighs_devices_and_not_runs(fleet):
    rows = rows_of(fleet, "Latency by command")
    found = {(e["metric"], e["quantile"]): float(e["estimate"]) for e in rows if e["day"] == 7}
    builds = [run.elapsed_ms for each in fleet.agreed for run in did("build", each.runs)]
    assert statistics.median(builds) == 9000
    assert found["build_ms", "0.5"] == pytest.approx(100, rel=0.2)
    assert found["build_ms", "0.95"] == pytest.approx(9000, rel=0.2)
    assert found["deploy_ms", "0.5"] == pytest.approx(1500, rel=0.2)


@on_the_fleet
def test_a_week_counts_for_the_version_of_its_first_run(fleet):
    versions = defaultdict(list)
    for _, runs, _ in reported_weeks(fleet):
        versions[runs[0].version].append(crashed(runs))
    check_difference(rows_of(fleet, "Shipping a new version"), versions, "1.4", "1.5")


@on_the_fleet
def test_only_the_jobs_that_agreed_are_counted(fleet):
    assert totals(rows_of(fleet, "CI machines"), "daily") == {1: JOBS}


@on_the_fleet
def test_each_language_has_its_segment(fleet):
    rows = rows_of(fleet, "One product in two languages")
    truth = Counter((week, word(did("search", runs))) for _, runs, week in reported_weeks(fleet))
    assert counts(rows, "cli") == truth
    assert counts(rows, "editor") == {(1, "yes"): EDITORS // 3, (1, "no"): EDITORS * 2 // 3}
