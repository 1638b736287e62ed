"""The commands that say how many: count and trends."""

from pathlib import Path
from typing import Annotated

import typer

from ..data.dates import DateOrder
from ..data.options import ReadOptions
from ..display.terminal import console
from ..tasks.count.parts import Period
from .app import app, say
from .options import FINDING_STATUS, GpuId, Teacher, option, reads_table

Order = Annotated[DateOrder | None, option("--date-order", None, "How to read 01/02/2024.")]
Length = Annotated[Period | None, option("--period", None, "By default, to suit the dates.")]


@app.command("count")
@reads_table
def count_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="The texts, or - for stdin.")],
    by: Annotated[str | None, option("--by", "COLUMN", "Count and compare its values too.")] = None,
    date_column: Annotated[
        str | None, option("--date-column", "NAME", "And for each period.")
    ] = None,
    date_order: Order = None,
    period: Length = None,
    checked: Annotated[
        Path | None, option("--checked", "SHEET", "A labelled random sample, for narrower ranges.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write .xlsx, .csv, .json or .html."),
    ] = None,
    *,
    options: ReadOptions,
) -> None:
    """Estimate how many texts have each label, and how far off that may be."""
    from ..display.counts import counts_summary
    from ..tasks.count.run import count

    result = count(
        model,
        file,
        output,
        by=by,
        date_column=date_column,
        date_order=date_order,
        period=period,
        checked=checked,
        options=options,
    )
    console().print(counts_summary(result))
    if output is not None:
        say(f"Wrote {output}")


@app.command("trends")
@reads_table
def trends_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved pipeline.")],
    file: Annotated[str, typer.Argument(metavar="FILE", help="The new texts, or dated ones.")],
    baseline: Annotated[Path | None, option("--baseline", "FILE", "Earlier texts.")] = None,
    date_column: Annotated[str | None, option("--date-column", "NAME", "Or the dates.")] = None,
    date_order: Order = None,
    period: Length = None,
    teacher: Teacher = "auto",
    gpu_id: GpuId = -1,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write .json or .html.")
    ] = None,
    fail_on_change: Annotated[
        bool, typer.Option("--fail-on-change", help="Exit with status 3 if anything is found.")
    ] = False,
    *,
    options: ReadOptions,
) -> None:
    """Show what has risen, what has fallen, and which kinds of text are new."""
    from ..display.trends import trends_summary
    from ..tasks.trends.run import trends

    result = trends(
        model,
        file,
        output,
        baseline=baseline,
        date_column=date_column,
        date_order=date_order,
        period=period,
        teacher=teacher,
        gpu_id=gpu_id,
        options=options,
        log=say,
    )
    console().print(trends_summary(result))
    if output is not None:
        say(f"Wrote {output}")
    if fail_on_change and any(result[key] for key in ("changes", "emerging", "passages")):
        raise typer.Exit(FINDING_STATUS)
