"""The privacy core's README names code and tests that exist."""

import pkgutil
import re

import pytest

from tests.support.deployment import ROOT

ROWS = re.findall(
    r"^\| (\d+)\. .*\|(.*)\|(.*)\|$", (ROOT / "hushtally/privacy/README.md").read_text(), re.M
)


def names_in(cell):
    return re.findall(r"`([\w/]+)\.py::([\w.]+)`", cell)


def test_every_rule_has_a_row():
    assert [int(number) for number, _, _ in ROWS] == list(range(1, 14))


@pytest.mark.parametrize(("number", "code", "tests"), ROWS, ids=[row[0] for row in ROWS])
def test_a_rule_leads_to_its_code_and_its_tests(number, code, tests):
    assert names_in(code)
    assert names_in(tests)
    for path, name in names_in(code):
        pkgutil.resolve_name(f"hushtally.{path.replace('/', '.')}:{name}")
    for path, name in names_in(tests):
        assert f"def {name}(" in (ROOT / f"tests/{path}.py").read_text()
