"""From a labelled file to its rows, with the probably wrong labels first."""

import re
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.atomic import check_output
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.rows import read_rows, refuse_ids
from ..data.sheet import read_sheet, sheet_row
from ..data.source import cell_text
from ..data.writers import Row, choose_format, write_table
from ..errors import TMNError
from ..runtime.labels import gold_array
from .guessing import Guesser, can_cross_validate

_MAX_RARE_LABELS = 100
_N_OWN_SHEETS = 2
"""A workbook of ours has one sheet of rows, and one for the drop-down list."""


@takes_objects("file")
def audit(
    file: Data,
    output: str | Path | None = None,
    *,
    lang: str = "en",
    multi_label: bool | None = None,
    teacher: str = "auto",
    seed: int = 0,
    gpu_id: int = -1,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> list[dict[str, Any]]:
    """Rank the labelled rows by `suspicion`, each with the `suggested_label` of the others.

    Args:
        file: The labelled texts.
        output: A .csv, .jsonl, .xlsx or .parquet file. One that has been corrected is refused.
        lang: The texts' language, which chooses the encoder.
        multi_label: By default, whether any row has several labels.
        teacher: A sentence encoder, "auto", or "none" to go by words with no download.
        seed: For the folds.
        gpu_id: Where the encoder runs: a GPU's number, or -1 for the CPU.
        options: How to read `file`.
        log: Called with messages.
    """
    kind = choose_format(Path(output or ""))
    check_output(output, file, keeps_labels=True)
    data = read_rows(file, options, several_hashtags=bool(multi_label))
    refuse_ids(data.labels, data.summary, _MAX_RARE_LABELS)
    if multi_label is False and data.multi_label:
        raise TMNError(f"{data.summary.name}: some rows have several labels. Use --multi-label.")
    multi_label = bool(multi_label or data.multi_label)
    gold = gold_array([row.cats for row in data.rows], data.labels, multi_label=multi_label)
    indices = np.flatnonzero(~np.isnan(gold).all(1)).tolist()
    texts, gold = [data.rows[index].text for index in indices], gold[indices]
    if not can_cross_validate(texts, data.labels, multi_label=multi_label):
        raise TMNError(f"{data.summary.name}: an audit needs two labels and three texts. Add rows.")
    if log:
        log(str(data.summary))

    def format_labels(names: list[str]) -> str | list[str]:
        is_listed = multi_label and kind in ("jsonl", "parquet")
        return names if is_listed else (options.label_separator or "|").join(names)

    rows = []
    for index, true in zip(indices, gold == 1, strict=True):
        label = format_labels([data.labels[column] for column in np.flatnonzero(true)])
        rows.append(sheet_row(data, index, {"label": label, "suggested_label": "", "suspicion": 0}))
    if output is not None:
        _refuse_if_edited(Path(output), rows, options)

    numbers = range(len(texts))
    guesser = Guesser(
        texts, numbers, has_title=data.has_title, teacher=teacher, lang=lang, gpu_id=gpu_id, log=log
    )
    guesses, suspicion = guesser.cross_validate(
        numbers, gold, data.labels, multi_label=multi_label, seed=seed
    )
    for number, row in enumerate(rows):
        row["suggested_label"] = format_labels(guesses.best(number))
        row["suspicion"] = round(float(suspicion[number]), 4)
    rows = [rows[number] for number in np.argsort(-suspicion, kind="stable")]
    if output is not None:
        write_table(rows, Path(output), kind, {} if multi_label else {"label": data.labels})
    return rows


def _refuse_if_edited(path: Path, rows: Sequence[Row], options: ReadOptions) -> None:
    """Refuse to replace the file at `path` by `rows` if a person has added something to it."""

    def refusal(edit: str) -> TMNError:
        return TMNError(
            f"{path} has {edit}, which would be lost. Name another output, or delete it."
        )

    sheet = read_sheet(path, options)
    if sheet is None:
        return
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as book:
            parts = book.namelist()
        contents = [
            part for part in parts if re.search(r"worksheets/[^/]*\.xml|comments|drawing", part)
        ]
        if len(contents) > _N_OWN_SHEETS:
            raise refusal("further sheets or comments")
    columns = {column for row in rows for column in row}
    labels = {(row["text"], cell_text(row["label"])) for row in rows}
    for record in sheet.records:
        for column, cell in record.fields.items():
            if column not in columns and cell_text(cell):
                raise refusal(f"a column '{column}'")
        if (record.text, cell_text(record.label)) not in labels:
            raise refusal(f"a label in line {record.line} that the input does not have")
