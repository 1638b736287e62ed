"""The commands that help with labelling: label, suggest and audit."""

from pathlib import Path
from typing import Annotated

import typer

from ..data.options import ReadOptions
from ..display.terminal import console, make_table, plain, printable, shorten
from .app import app, say
from .options import (
    GpuId,
    Lang,
    MultiLabel,
    Seed,
    Teacher,
    option,
    reads_optional_labels,
    reads_table,
)

_N_SHOWN = 10
_TEXT_CHARS = 120


@app.command("label")
@reads_optional_labels
def label_command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The texts.")],
    answers: Annotated[Path, typer.Argument(metavar="SHEET", help="The .csv or .xlsx of answers.")],
    label_names: Annotated[
        Path | None, option("--label-names", "FILE", "Labels, one a line or with descriptions.")
    ] = None,
    port: Annotated[int, option("--port", "N", "By default, any free one.")] = 0,
    browser: Annotated[bool, option("--browser/--no-browser", None, "Open the page.")] = True,
    multi_label: Annotated[bool, option("--multi-label", None, "Several labels a text.")] = False,
    lang: Lang = None,
    teacher: Teacher = "auto",
    seed: Seed = 0,
    gpu_id: GpuId = -1,
    *,
    options: ReadOptions,
) -> None:
    """Label texts in a browser, with guesses that improve as you go."""
    from ..tasks.label.server import label

    label(
        file,
        answers,
        label_names=label_names,
        port=port,
        browser=browser,
        multi_label=multi_label,
        lang=lang or "en",
        teacher=teacher,
        seed=seed,
        gpu_id=gpu_id,
        options=options,
        log=lambda message: print(printable(message), flush=True),
    )


@app.command("suggest")
@reads_optional_labels
def suggest_command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Texts, with or without labels.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .xlsx, .csv or .jsonl file.")
    ],
    n: Annotated[int, option("--n", "N", "How many rows.", min=1)] = 100,
    model: Annotated[str | None, option("--model", "MODEL", "Prefer rows it is unsure of.")] = None,
    labelled: Annotated[
        list[Path] | None, option("--labelled", "FILE", "Another sheet to learn from. Repeatable.")
    ] = None,
    label_names: Annotated[
        Path | None, option("--label-names", "FILE", "Labels for the drop-down list.")
    ] = None,
    random: Annotated[bool, option("--random", None, "Draw the rows uniformly.")] = False,
    lang: Lang = None,
    teacher: Teacher = "auto",
    seed: Seed = 0,
    gpu_id: GpuId = -1,
    *,
    options: ReadOptions,
) -> None:
    """Add the rows that are most worth labelling to a sheet."""
    from ..tasks.suggest import suggest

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
        random=random,
        gpu_id=gpu_id,
        options=options,
        log=say,
    )
    if rows:
        say(f"Wrote {len(rows):,} rows to {output}. Fill in 'label', and give the file to `train`.")


@app.command("audit")
@reads_table
def audit_command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Labelled texts, or - for stdin.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write all rows: .csv, .jsonl or .xlsx."
        ),
    ] = None,
    lang: Lang = None,
    multi_label: MultiLabel = None,
    teacher: Teacher = "auto",
    seed: Seed = 0,
    gpu_id: GpuId = -1,
    *,
    options: ReadOptions,
) -> None:
    """Rank a file's rows by how likely their label is to be wrong."""
    from ..tasks.audit import audit

    rows = audit(
        file,
        output,
        lang=lang or "en",
        multi_label=multi_label,
        teacher=teacher,
        seed=seed,
        gpu_id=gpu_id,
        options=options,
        log=say,
    )
    table = make_table(
        "Row", "Text", "Label", "Suggested", "Suspicion", numbers=("Row", "Suspicion")
    )
    for row in rows[:_N_SHOWN]:
        cells = (shorten(row["text"], _TEXT_CHARS), row["label"], row["suggested_label"])
        table.add_row(
            str(row["row"]), *(plain(str(cell)) for cell in cells), f"{row['suspicion']:.2f}"
        )
    console().print(table)
    n_suspects = sum(row["label"] != row["suggested_label"] for row in rows)
    say(f"For {n_suspects:,} of {len(rows):,} rows, the other rows suggest another label")
    if output is not None:
        say(f"Wrote {output}")
