"""The commands that set a model beside other systems: compare and speed."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..compare import N_TEXTS, NOT_COMPARED, TIMED
from ..data.options import ReadOptions
from ..display.terminal import console, make_table
from ..errors import TMNError
from .app import app, say
from .options import reads_table, trains


def _list_systems(wanted: bool) -> None:
    if not wanted:
        return
    from ..compare.systems import GROUPS, SYSTEMS

    systems, groups = make_table("system", "what it is"), make_table("group", "systems")
    for name, system in SYSTEMS.items():
        systems.add_row(name, system.about)
    for name, members in GROUPS.items():
        groups.add_row(name, "every system" if name == "all" else ", ".join(members))
    console().print(systems, "", groups, sep="\n")
    raise typer.Exit


def report_failures(failures: dict[str, str]) -> None:
    """Raise an error that names the failed systems. Call it once the others' results are out."""
    if failures:
        causes = "".join(f"\n  {name}: {cause}" for name, cause in failures.items())
        raise TMNError(f"{len(failures)} system(s) failed.{causes}")


@app.command("compare")
@reads_table
@trains(without=NOT_COMPARED)
def compare_command(
    source: Annotated[
        str,
        typer.Argument(metavar="INPUT", help="A labelled file, a data set, or a converted folder."),
    ],
    output_dir: Annotated[Path, typer.Argument(metavar="OUTDIR", help="Where the results go.")],
    systems: Annotated[
        str, typer.Option(metavar="NAMES", help="Systems and groups, with commas between.")
    ] = "default",
    list_systems: Annotated[
        bool,
        typer.Option("--list", is_eager=True, callback=_list_systems, help="Show them, and stop."),
    ] = False,
    dev_only: Annotated[
        bool, typer.Option("--dev-only", help="Score on dev, and leave test unread.")
    ] = False,
    *,
    settings: dict[str, Any],
    options: ReadOptions,
) -> None:
    """Train TMN and baselines on one split, and set their scores side by side."""
    from ..compare.harness import compare_systems
    from ..compare.report import comparison_tables

    report = compare_systems(
        source, output_dir, systems=systems, dev_only=dev_only, options=options, log=say, **settings
    )
    for table in comparison_tables(report):
        table.show()
    if report["systems"]:
        say(f"Wrote the comparison to {output_dir}")
    report_failures(report["failures"])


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
    ] = ",".join(TIMED),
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
    from ..compare.report import speed_table
    from ..compare.speed import measure_speed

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
