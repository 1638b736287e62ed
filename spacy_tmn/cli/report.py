"""spacy-tmn report"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.report import write_report
from ..data.options import ReadOptions
from .app import app, say
from .options import reads_table


@app.command("report")
@reads_table
def report_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="Texts, labelled or not.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The HTML file to write.")
    ] = Path("report.html"),
    reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Measure topic coherence on these texts.")
    ] = None,
    explain: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Explain this text too. Repeatable.")
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
    *,
    options: ReadOptions,
) -> None:
    """Write scores, errors, topics and explanations as one HTML file."""
    write_report(
        model, file, output, reference=reference, texts=explain or (), title=title, options=options
    )
    say(f"Wrote {output}")
