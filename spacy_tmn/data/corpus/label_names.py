"""The file of `--label-names`: one label a line, or a table with `label` and `description`."""

import os
import re
from pathlib import Path

from ...errors import TMNError
from ...runtime.labels import label_key
from ..options import ReadOptions
from ..readers.cells import cell_text, get_cell
from ..readers.columns import name_key
from ..readers.formats import open_raw
from ..readers.grid import MAX_TITLE_ROWS

_LABEL_COLUMNS = (
    *("label", "labels", "label_name", "label name", "name", "names", "category", "categories"),
    *("class", "classes", "intent", "topic", "tag", "text"),
)
_DESCRIPTION_COLUMNS = ("description", "descriptions", "definition", "meaning")
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl")


def read_label_names(path: str | Path) -> dict[str, str]:
    """Each label with its description, which may be empty. Those of a repeated label are joined."""
    found: dict[str, tuple[str, list[str]]] = {}
    for label, description, _ in _read_rows(path):
        if label:
            found.setdefault(label_key(label), (label, []))[1].append(description)
        elif description:
            raise TMNError(f"{path}: the description '{description[:60]}' has no label. Add one.")
    if not found:
        raise TMNError(f"{path} names no label. Write one label a line.")
    return {label: " ".join(filter(None, texts)) for label, texts in found.values()}


def read_label_shares(path: str | Path) -> dict[str, float]:
    """How common the labels are thought to be, from the column `share`, where it is filled in.

    They may be fractions, percentages or counts. If some are left out, they must not be counts.
    """
    rows, shares = _read_rows(path), {}
    for label, _, cell in (row for row in rows if row[2]):
        number = re.fullmatch(r"(\d*[.,]?\d+(?:[eE]-?\d+)?) ?(%?)", cell)
        if not number:
            raise TMNError(f"{path}: the share of '{label}' is '{cell}'. Write it as 0.25 or 25%.")
        shares[label] = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
    total, n_left_out = sum(shares.values()), len({row[0] for row in rows} - set(shares))
    if shares and not total:
        raise TMNError(f"{path}: all shares are 0. Fill them in, or delete the column.")
    if n_left_out and total >= 1:
        raise TMNError(
            f"{path}: the shares add up to {total:g}, which leaves nothing for the labels that "
            "have none. Give every label a share, or write the shares as 0.25 or 25%."
        )
    return {label: share / (1 if n_left_out else total) for label, share in shares.items()}


def read_word_list(path: str | Path) -> list[str]:
    """The words of a file such as that of `--stop-words`, in lower case."""
    cells = (cell for row in _read_cells(path) for cell in row)
    return sorted({word for cell in cells for word in re.split(r"[\s,;]+", cell.lower()) if word})


def _read_rows(path: str | Path) -> list[tuple[str, str, str]]:
    """Each row's label, description and share. Without a header, it has only the first two."""
    rows, label, description, share = _read_cells(path), 0, 1, None
    for at, row in enumerate(rows[:MAX_TITLE_ROWS]):
        names = list(map(name_key, row))
        labels = [names.index(name) for name in _LABEL_COLUMNS if name in names]
        described = [names.index(name) for name in _DESCRIPTION_COLUMNS if name in names]
        is_first = not any(sum(map(bool, above)) >= sum(map(bool, row)) for above in rows[:at])
        if is_first and (labels or (described and described[0] > 0)):
            rows, label = rows[at + 1 :], [*labels, 0][0]
            others = [n for n in range(label + 1, len(names)) if names[n] not in ("id", "share")]
            description = [*described, *others, len(names)][0]
            share = names.index("share") if "share" in names else None
            break
    return [
        (
            row[label],
            "".join(row[description : description + 1]),
            "" if share is None else row[share],
        )
        for row in rows
    ]


def _read_cells(path: str | Path) -> list[list[str]]:
    """All rows, the header too. A text file is a table only if it has tabs or a header."""

    def read(options: ReadOptions) -> list[list[str]]:
        with open_raw(path, options) as (_, raw, _):
            rows = [fields for _, fields in raw.rows]
        columns = list(dict.fromkeys(column for row in rows for column in row))
        cells = [[cell_text(get_cell(row, c)).strip() for c in columns] for row in rows]
        return [row for row in [columns] * (raw.columns is None) + cells if any(row)]

    if Path(os.fspath(path).lower().removesuffix(".gz")).suffix not in _TABLE_SUFFIXES:
        lines = read(ReadOptions(format="lines"))
        first = (
            [name_key(cell.strip(' "')) for cell in re.split("[,;|]", lines[0][0])] if lines else []
        )
        if any("\t" in line for (line,) in lines):
            return read(ReadOptions(format="tsv", header=False))
        if len(first) < 2 or set(first).isdisjoint(_LABEL_COLUMNS + _DESCRIPTION_COLUMNS):
            return lines
    return read(ReadOptions(header=False))
