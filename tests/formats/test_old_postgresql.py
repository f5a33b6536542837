"""A PostgreSQL ledger of format 1, restored from its dump."""

import psycopg
import pytest

from hushtally import load_config
from tests.support.batch_site import files_in
from tests.support.invoking import invoke


@pytest.mark.engines
def test_its_results_are_published_again_and_the_next_window_follows(old, ledger_lines, postgres):
    project = old / "every_mechanism"
    path = project / "hushtally.toml"
    path.write_text(ledger_lines + path.read_text())
    with psycopg.connect(load_config(path).ledger, password=postgres.password) as connection:
        connection.execute((project / "postgresql/ledger.sql").read_bytes())
    invoke("run", path, project / "reports", "--to", "2026-01-03")
    before, after = files_in(project / "postgresql/published"), files_in(project / "releases")
    assert {name: after[name] for name in before} == before
    assert (len(before), len(after)) == (12 + 24, 12 + 48)
