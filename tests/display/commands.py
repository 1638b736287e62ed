"""Running a command in this process, to read what it shows."""

from typer.testing import CliRunner

from spacy_tmn.cli import app


def run_command(*args):
    result = CliRunner().invoke(
        app, list(map(str, args)), env={"COLUMNS": "200"}, catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output
