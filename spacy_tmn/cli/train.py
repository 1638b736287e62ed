"""spacy-tmn train"""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..api.train import train
from ..data.options import ReadOptions
from .app import app, say
from .options import reads_table
from .train_options import trains


@app.command("train")
@reads_table
@trains()
def train_command(
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A file of texts, or a converted folder.")
    ],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where model-best goes.")],
    *,
    settings: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Train a pipeline on a file with many labels, few or none."""
    model = train(source, output_dir, options=options, log=say, **settings)
    say(f"Saved {model}")
