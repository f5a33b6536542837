"""The modules of `manifest --language`, under each language's own tools and client library."""

import json
import re

import pytest

from hushtally.manifest.names import names_of
from tests.clients.languages import LANGUAGES
from tests.clients.typed import apps, configs
from tests.clients.typed.apps import Step
from tests.support.invoking import invoke

pytestmark = pytest.mark.clients
WRITERS = {
    "direct": configs.write_direct,
    "relayed": configs.write_relayed,
    "hostile": configs.write_hostile,
}


def starter_steps():
    crashed, features, startup, shell = names_of(["crashed", "features", "startup_ms", "shell"])
    zsh, lint, build, test = names_of(["zsh", "lint", "build", "test"], are_values=True)
    return [
        Step(crashed, "segment", ["1.5"], "1.5"),
        Step(crashed, "set", [True], "yes"),
        Step(crashed, "set", [False], "no"),
        Step(shell, "set", [zsh], "zsh"),
        Step(features, "set", [build, test], ["build", "test"]),
        Step(features, "add", [lint], ["build", "test", "lint"]),
        Step(features, "set", [], []),
        Step(startup, "sample", [412], 412),
        Step(startup, "set", [20.5], 20.5),
        Step(startup, "count", [], 21.5),
        Step(startup, "count", [3], 24.5),
    ]


def hostile_steps():
    *named, odd, many, switch, text, table = names_of(
        [*configs.NAMES, "odd", "many", "switch", "open", "t" * 50]
    )
    x, y, long = names_of(["x", "y", "w" * 50], are_values=True)
    steps = [Step(each, "sample", [x], "x") for each in named]
    steps += [Step(each, "set", [y], "y") for each in named]
    steps += [Step(odd, "set", [v], v.text) for v in names_of(configs.VALUES, are_values=True)]
    steps += [
        Step(many, "set", [v], v.text) for v in names_of(configs.MANY, are_values=True)[::611]
    ]
    steps += [Step(switch, "set", [True], "ON"), Step(text, "set", ["any"], "any")]
    *fields, flag = names_of([*configs.FIELDS, configs.ONE_LINE])
    held = {flag.text: "yes"}
    steps.append(Step(table, "set", [True], held, flag))
    for field in fields:
        held = {**held, field.text: long.text}
        steps.append(Step(table, "set", [long], held, field))
    return steps


@pytest.mark.parametrize("language", LANGUAGES)
def test_modules_pass_the_linters_record_the_right_values_and_refuse_mistakes(tmp_path, language):
    steps = {"direct": starter_steps(), "relayed": starter_steps(), "hostile": hostile_steps()}
    modules, expected = {}, []
    for name, write in WRITERS.items():
        write(config := tmp_path / f"{name}.toml")
        modules[name] = invoke("manifest", config, "--language", language).stdout
        assert modules[name].replace("\n", "").replace("\t", "").isprintable()
        expected.append(json.loads(invoke("manifest", config).stdout))
        expected += [each.expected for each in steps[name]]

    printed, errors = getattr(apps, language)(tmp_path / "app", modules, steps)

    assert [json.loads(each) for each in printed.split("\n")[:-1]] == expected
    refused = set(re.findall(r"^(?:\w+/)?(\w+)\.\w+[:(](\d+)", errors, re.MULTILINE))
    wrong_lines = range(4, 3 + len(apps.MISTAKES[language]))
    assert refused == {("wrong", str(each)) for each in wrong_lines}, errors[:4000]
