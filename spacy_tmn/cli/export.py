"""spacy-tmn export"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.export import export
from .app import app, say
from .options import option


@app.command("export")
def export_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where the wheel goes.")],
    name: Annotated[str, option("--name", "NAME", "The package is called LANG_NAME.")],
    version: Annotated[str, option("--version", "X.Y.Z", "The wheel's version.")] = "0.1.0",
) -> None:
    """Write a wheel that predicts without PyTorch and without spacy_tmn."""
    say(f"Wrote {export(model, output_dir, name=name, version=version)}")
