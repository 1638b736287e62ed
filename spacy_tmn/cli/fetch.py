"""spacy-tmn fetch"""

from typing import Annotated

import typer

from ..api.fetch import fetch, list_names
from .app import app, say
from .options import DataDir


@app.command("fetch")
def fetch_command(
    name: Annotated[str, typer.Argument(metavar="NAME", help=f"One of {list_names()}.")],
    data_dir: DataDir = None,
) -> None:
    """Download a public data set, and verify its checksums."""
    say(f"{name} is ready in {fetch(name, data_dir=data_dir, log=say)}")
