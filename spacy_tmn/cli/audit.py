"""spacy-tmn audit"""

from pathlib import Path
from typing import Annotated

import typer

from ..api.audit import audit
from ..data.options import ReadOptions
from ..display.terminal import console, make_table, plain, shorten
from .app import app, say
from .options import Lang, MultiLabel, Seed, Teacher, reads_table

_N_SHOWN = 10
_TEXT_CHARS = 120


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
    *,
    options: ReadOptions,
) -> None:
    """Rank a file's rows by how likely their label is to be wrong."""
    rows = audit(
        file,
        output,
        lang=lang or "en",
        multi_label=multi_label,
        teacher=teacher,
        seed=seed,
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
