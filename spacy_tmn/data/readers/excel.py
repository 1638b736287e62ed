"""Excel workbooks (.xlsx)."""

import datetime
import re
import warnings
from collections.abc import Iterator
from typing import Any

from ...errors import TMNError
from ..options import ReadOptions
from .base import RawTable, peek
from .cells import cell_text
from .grid import NumberedCells, count_names, read_grid
from .source import Source


def read_excel(source: Source, options: ReadOptions) -> RawTable:
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # About styles, which are not needed.
            book = openpyxl.load_workbook(source.seekable(), read_only=True, data_only=True)
    except Exception as error:  # A damaged file can fail in zipfile, in XML or in openpyxl.
        raise _damaged(source, error) from error
    source.stack.callback(book.close)
    sheet = _choose_sheet(source, book.worksheets, options)
    note = f"format: Excel, sheet '{sheet.title}'"
    if others := [f"'{other.title}'" for other in book.worksheets if other is not sheet]:
        note += f" (not {', '.join(others)}: choose with --sheet)"
    source.notes.append(note)
    return read_grid(source, _read_cells(source, sheet), options, ragged=True)


def _choose_sheet(source: Source, sheets: list[Any], options: ReadOptions) -> Any:
    """The sheet asked for, or the first that looks most like a table of texts."""

    def promise(sheet: Any) -> tuple[bool, int, bool]:
        rows = [cells for _, cells in peek(_read_cells(source, sheet), 30)[0] if any(cells)]
        n_names = max((count_names(cells, options) for cells in rows), default=0)
        is_table = sum(len(cells) > 1 for cells in rows) > 1
        return bool(rows) and sheet.sheet_state == "visible", min(n_names, 2), is_table

    if options.sheet is None and sheets:
        return max(sheets, key=promise)
    for sheet in sheets:
        if sheet.title.strip().casefold() == (options.sheet or "").strip().casefold():
            return sheet
    titles = ", ".join(f"'{sheet.title}'" for sheet in sheets)
    raise source.error(f"there is no sheet '{options.sheet}'. Give --sheet one of: {titles}.")


def _read_cells(source: Source, sheet: Any) -> Iterator[NumberedCells]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some programs write a wrong size, which would hide rows.
    try:
        for number, row in enumerate(sheet.iter_rows(), 1):
            cells = [unescape(_shown(cell)) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            yield number, cells
    except Exception as error:
        raise _damaged(source, error) from error


def _shown(cell: Any) -> str:
    """A cell as Excel shows it: 7 in the number format 000 is the label 007."""
    value = cell.value
    if type(value) is int and re.fullmatch("0+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return cell_text(value)


def _damaged(source: Source, error: Exception) -> TMNError:
    return source.error(
        f"this is not a readable Excel workbook ({error}). Unpack it if it is a zip archive, "
        "or save it again as .xlsx or CSV."
    )
