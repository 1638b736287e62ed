"""spacy-tmn distill"""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..api.distill import NOT_DISTILLED, distill
from ..data.options import ReadOptions
from .app import app, say
from .options import reads_table
from .train_options import trains


@app.command("distill")
@reads_table
@trains(without=NOT_DISTILLED)
def distill_command(
    teacher: Annotated[str, typer.Argument(metavar="TEACHER", help="Any spaCy text classifier.")],
    source: Annotated[
        str, typer.Argument(metavar="INPUT", help="A labelled file, or a converted folder.")
    ],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where model-best goes.")],
    augment: Annotated[
        int, typer.Option(metavar="N", min=0, help="Made-up texts for each real one.")
    ] = 4,
    *,
    settings: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Train a fast pipeline to imitate a slow one."""
    model = distill(
        teacher, source, output_dir, augment=augment, options=options, log=say, **settings
    )
    say(f"Saved {model}")
