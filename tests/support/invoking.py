"""Runs the command in this process, which saves importing Beam again."""

from click.testing import CliRunner

from hushtally.cli import main


def invoke(*arguments, exit_code=0):
    """An error that would show a traceback is raised instead."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result
