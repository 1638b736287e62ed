"""spacy-tmn trends"""

from pathlib import Path
from typing import Annotated

import typer

from ..data.dates import DateOrder
from ..data.options import ReadOptions
from ..display.terminal import console
from ..display.trends import trends_summary
from ..tasks.trends.periods import Period
from ..tasks.trends.run import trends
from .app import app, say
from .options import Teacher, option, reads_table


@app.command("trends")
@reads_table
def trends_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="The new texts, or dated ones.")],
    baseline: Annotated[Path | None, option("--baseline", "FILE", "Earlier texts.")] = None,
    date_column: Annotated[str | None, option("--date-column", "NAME", "Or the dates.")] = None,
    date_order: Annotated[
        DateOrder | None, option("--date-order", None, "How to read 01/02/2024.")
    ] = None,
    period: Annotated[
        Period | None, option("--period", None, "By default, to suit the dates.")
    ] = None,
    teacher: Teacher = "auto",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .json or .html.")
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Show what has risen, what has fallen, and which kinds of text are new."""
    result = trends(
        model,
        file,
        output,
        baseline=baseline,
        date_column=date_column,
        date_order=date_order,
        period=period,
        teacher=teacher,
        options=options,
        log=say,
    )
    console().print(trends_summary(result))
    if output is not None:
        say(f"Wrote {output}")
