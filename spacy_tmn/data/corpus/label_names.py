"""The file of `--label-names`: one label a line, or a table with `label` and `description`."""

import re
from contextlib import ExitStack
from pathlib import Path

from ...errors import TMNError
from ...runtime.labels import label_key
from ..options import ReadOptions
from ..readers.cells import cell_text, get_cell
from ..readers.source import Source
from ..readers.table import open_table

_HEADER = ReadOptions(text_columns=("label",), header=True)
_TABLE_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".json", ".jsonl")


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
    with ExitStack() as stack:
        source = Source(path, stack)
        if source.suffix not in _TABLE_SUFFIXES:
            lines = [line.strip() for line in source.lines(source.text(None))]
            if not any("label" in _cells_of(line) for line in lines):
                if source.suffix not in (".csv", ".tsv"):
                    return [(line, "") for line in lines]
                return _read_table(path, ReadOptions(text_columns=("1",), header=False), "column_2")
    return _read_table(path, _HEADER, "description")


def _cells_of(line: str) -> list[str]:
    return [cell.strip(' "').casefold() for cell in re.split(r"[,;\t|]", line)]


def _read_table(path: str | Path, options: ReadOptions, described: str) -> list[tuple[str, str]]:
    try:
        with open_table(path, options, labelled=False) as table:
            return [(row.text, cell_text(get_cell(row.fields, described)).strip()) for row in table]
    except TMNError as error:
        cause = str(error).partition(" Give --")[0]
        raise TMNError(
            f"{cause} A table of names has the columns 'label' and 'description'."
        ) from None
