"""spacy-tmn suggest"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.suggest import suggest
from ..data.options import ReadOptions
from .app import app, say
from .options import Lang, Seed, Teacher, option, reads_table


@app.command("suggest")
@reads_table
def suggest_command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Texts, with or without labels.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .xlsx, .csv or .jsonl file.")
    ],
    n: Annotated[int, option("--n", "N", "How many rows.", min=1)] = 100,
    model: Annotated[str | None, option("--model", "MODEL", "Prefer rows it is unsure of.")] = None,
    labelled: Annotated[
        list[Path] | None, option("--labelled", "FILE", "An earlier sheet to skip. Repeatable.")
    ] = None,
    label_names: Annotated[
        Path | None, option("--label-names", "FILE", "Labels for the drop-down list.")
    ] = None,
    lang: Lang = None,
    teacher: Teacher = "auto",
    seed: Seed = 0,
    *,
    options: ReadOptions,
) -> None:
    """Write a sheet of the rows that are most worth labelling."""
    rows = suggest(
        file,
        output,
        n=n,
        model=model,
        labelled=labelled or (),
        label_names=label_names,
        lang=lang,
        teacher=teacher,
        seed=seed,
        options=options,
        log=say,
    )
    if rows:
        say(f"Wrote {len(rows):,} rows to {output}. Fill in 'label', and give the file to `train`.")
