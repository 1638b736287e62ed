"""spacy-tmn explain"""

import json
from typing import Annotated

import typer

from ..api.explain import explain
from ..display.terminal import console
from .app import app


@app.command("explain")
def explain_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The text, in quotes.")],
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The label to explain, by default the best.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all of it as JSON.")] = False,
) -> None:
    """Show which words and topics give a text its label."""
    explanation = explain(model, text, label)
    if as_json:
        typer.echo(json.dumps(explanation.to_dict()))
    else:
        console().print(explanation)
