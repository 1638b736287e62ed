"""spacy-tmn speed"""

from pathlib import Path
from typing import Annotated

import typer

from ..compare.speed import N_TEXTS, measure_speed
from ..compare.tables import speed_table
from ..compare.timing import NAMES
from ..data.options import ReadOptions
from .app import app, say
from .compare import report_failures
from .options import reads_table


@app.command("speed")
@reads_table
def speed_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    source: Annotated[
        str,
        typer.Argument(metavar="FILE", help="A labelled file, a data set, or a converted folder."),
    ],
    systems: Annotated[
        str, typer.Option(metavar="NAMES", help="What to time, with commas between.")
    ] = ",".join(NAMES),
    n_texts: Annotated[int, typer.Option(metavar="N", min=1, help="The most to time.")] = N_TEXTS,
    batch_size: Annotated[int, typer.Option(metavar="N", min=1, help="Texts a call.")] = 1000,
    repeats: Annotated[int, typer.Option(metavar="N", min=1, help="Rounds of turns.")] = 5,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Also write JSON.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Time a pipeline beside spaCy's bag of words, TF-IDF + SVM, fastText and MiniLM."""
    report = measure_speed(
        model,
        source,
        systems=systems,
        n_texts=n_texts,
        batch_size=batch_size,
        repeats=repeats,
        output=output,
        options=options,
        log=say,
    )
    speed_table(report).show()
    report_failures(report["failures"])
