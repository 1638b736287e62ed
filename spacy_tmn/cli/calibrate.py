"""spacy-tmn calibrate"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.calibrate import calibrate
from ..data.options import ReadOptions
from .app import app, say
from .options import reads_table


@app.command("calibrate")
@reads_table
def calibrate_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    dev: Annotated[str, typer.Argument(metavar="DEV", help="Labelled texts not trained on.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Where to save; may be MODEL.")
    ],
    precision: Annotated[
        float | None, typer.Option(metavar="P", help="Abstain to reach this precision, as 0.95.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Fit a pipeline's confidence, and when it abstains."""
    calibrate(model, dev, output, precision=precision, options=options, log=say)
    say(f"Saved {output}")
