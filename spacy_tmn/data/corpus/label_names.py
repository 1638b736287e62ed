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
    for label, description in _read_pairs(path):
        if label:
            found.setdefault(label_key(label), (label, []))[1].append(description)
        elif description:
            raise TMNError(f"{path}: the description '{description[:60]}' has no label. Add one.")
    if not found:
        raise TMNError(f"{path} names no label. Write one label a line.")
    return {label: " ".join(filter(None, texts)) for label, texts in found.values()}


def _read_pairs(path: str | Path) -> list[tuple[str, str]]:
    """Each row's label and description. Without a header, they are its first two cells."""
    rows, label, description = _read_cells(path), 0, 1
    for at, row in enumerate(rows[:MAX_TITLE_ROWS]):
        names = list(map(name_key, row))
        labels = [names.index(name) for name in _LABEL_COLUMNS if name in names]
        described = [names.index(name) for name in _DESCRIPTION_COLUMNS if name in names]
        is_first = not any(sum(map(bool, above)) >= sum(map(bool, row)) for above in rows[:at])
        if is_first and (labels or (described and described[0] > 0)):
            rows, label = rows[at + 1 :], [*labels, 0][0]
            others = [n for n in range(label + 1, len(names)) if names[n] not in ("id", "share")]
            description = [*described, *others, len(names)][0]
            break
    return [(row[label], "".join(row[description : description + 1])) for row in rows]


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
