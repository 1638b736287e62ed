"""spacy-tmn evaluate"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.evaluate import evaluate
from ..data.options import ReadOptions
from ..display.metrics import comparison_table, metrics_tables
from ..display.terminal import console
from .app import app, say
from .options import reads_table


@app.command("evaluate")
@reads_table
def evaluate_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="Labelled texts, or - for stdin.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write scores as JSON.")
    ] = None,
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measure topic coherence on these texts.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A second pipeline to compare with.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Score a pipeline's labels, confidence and topics."""
    metrics = evaluate(
        model, file, output=output, reference=reference, against=against, options=options
    )
    console().print(metrics_tables(metrics))
    if against is not None:
        console().print("", comparison_table(metrics["against"], model, against), sep="\n")
    if output is not None:
        say(f"Wrote {output}")
