"""The promised Python names. A change that fails here breaks users' programs."""

import inspect
import re
from importlib import metadata

import pytest

import hushtally
from hushtally import errors, transforms, wire
from tests.support.deployment import ROOT
from tests.support.deployment import hushtally as run_command

PAGE = ROOT / "docs/python-api.md"
ERRORS = {
    "HushtallyError": "Exception",
    "UsageError": "HushtallyError",
    "ConfigError": "UsageError",
    "InputError": "HushtallyError",
    "EmptyWindowError": "InputError",
    "NoHistoryError": "EmptyWindowError",
    "RelayError": "InputError",
    "OutputError": "HushtallyError",
    "LedgerError": "HushtallyError",
    "LedgerUnavailableError": "LedgerError",
}
NAMES = {
    hushtally: "load_config read_results read_changes compare HushtallyError",
    errors: " ".join(ERRORS),
    wire: "Report ReportBatch",
    transforms: "ReadBatches ArchiveBatches ParseReports TallyReports LaplaceRelease DecodeTallies "
    "UnbiasRandomizedResponse DecodeRappor PublishResults Reports Tally Release Result "
    "new_pipeline run_to_end",
}
PARAMETERS = {
    hushtally.load_config: "path * candidates",
    hushtally.read_results: "config metric * since until last rollup segment candidates",
    hushtally.read_changes: "config metric * since until last",
    hushtally.compare: "config metric * segments before since until last segment quantiles by "
    "given",
    transforms.ReadBatches: "inputs * skip_corrupt skip_missing",
    transforms.ArchiveBatches: "folder",
    transforms.ParseReports: "config * keep_rejected archive",
    transforms.TallyReports: "config * since until allow_empty vouched_after",
    transforms.LaplaceRelease: "config * revision retry_withheld",
    transforms.DecodeTallies: "config * keep_going",
    transforms.UnbiasRandomizedResponse: "config * keep_going",
    transforms.DecodeRappor: "config * keep_going",
    transforms.PublishResults: "config * keep_going",
    transforms.new_pipeline: "options",
    transforms.run_to_end: "pipeline",
}
FIELDS = {
    transforms.Reports: "metric window",
    transforms.Tally: "metric window cells",
    transforms.Release: "metric window cells revision budget epsilon sensitivity noise_scale "
    "segments budget_left lifetime_spend",
    transforms.Result: "format_version metric mechanism window_start window_end revision "
    "noisy_total outage_seconds unlisted fit guarantee warnings estimates means",
}


def name_of(thing):
    return thing.__name__


@pytest.mark.parametrize("module", NAMES, ids=name_of)
def test_a_module_and_the_page_list_exactly_the_promised_names(module):
    promised = NAMES[module].split()
    classes = [name for name, _ in inspect.getmembers(errors, inspect.isclass)]
    assert sorted(classes if module is errors else module.__all__) == sorted(promised)
    assert [name_of(getattr(module, name)) for name in promised] == promised
    [row] = re.findall(rf"^\| `{module.__name__}` \|(.*)", PAGE.read_text(), re.M)
    assert re.findall(r"`(\w+)`", row) == promised


def test_errors_keep_their_bases():
    assert {name: name_of(getattr(errors, name).__base__) for name in ERRORS} == ERRORS


@pytest.mark.parametrize("function", PARAMETERS, ids=name_of)
def test_parameters_keep_their_names(function):
    positional, _, keywords = (part.split() for part in PARAMETERS[function].partition("*"))
    parameters = inspect.signature(function).parameters.values()
    assert [each.name for each in parameters if each.kind != each.KEYWORD_ONLY] == positional
    # Further keywords are internal, so no caller may need them.
    optional = {each.name for each in parameters if each.default is not each.empty}
    assert set(keywords) <= optional
    assert {each.name for each in parameters} - optional <= set(positional)


@pytest.mark.parametrize("element", FIELDS, ids=name_of)
def test_elements_keep_their_fields(element):
    assert set(FIELDS[element].split()) <= set(element.__dataclass_fields__)


def test_examples_import_only_promised_names():
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.py")]
    text = "\n".join(file.read_text() for file in files)
    imports = re.findall(r"^from (hushtally\b\S*) import (\([^)]*\)|.*)", text, re.M)
    used = {(module, name) for module, names in imports for name in re.findall(r"\w+", names)}
    promised = {(name_of(module), name) for module in NAMES for name in NAMES[module].split()}
    assert used
    assert used - promised == set()


def test_the_command_starts_from_its_entry_point_and_as_a_module():
    (script,) = metadata.entry_points(group="console_scripts", name="hushtally")
    assert script.value == "hushtally.cli:main"
    assert "Commands:" in run_command("--help").stdout
