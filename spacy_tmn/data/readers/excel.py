"""Workbooks: .xlsx, .xls and .ods."""

import datetime
import re
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import IO, Any

from ...errors import TMNError
from ..options import ReadOptions
from .cells import NumberedCells, RawTable, cell_text
from .grid import MAX_TITLE_ROWS, count_names, read_grid
from .source import Source

MAX_UNPACKED_BYTES = 500_000_000
EXCEL_ROWS = 1 << 20
_MAX_EMPTY_CELLS = 1_000_000
"""calamine keeps every empty cell of a sheet in memory, so it gets no sheet with more."""
_MAX_BLANK_ROWS = 1000
"""A longer run of blank rows is passed over, and not handed on row by row."""
_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{0,3})(\d+)["']""")


def read_excel(source: Source, options: ReadOptions) -> RawTable:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def read_sheet(name: str) -> Iterator[NumberedCells]:
        if is_sparse:
            return _number_rows(_read_with_openpyxl(file, name))
        sheet = book.get_sheet_by_name(name)
        rows = list(_read_with_openpyxl(file, name)) if pads_numbers else sheet.to_python(False)
        _fill_merged_cells(rows, sheet.merged_cell_ranges or [])
        return _number_rows(rows)

    def rate(sheet: Any) -> tuple[bool, int, bool]:
        """How much a sheet looks like a table of texts."""
        rows = [cells for _, cells in islice(read_sheet(sheet.name), MAX_TITLE_ROWS) if cells]
        n_names = max((count_names(cells, options) for cells in rows), default=0)
        is_table = sum(len(cells) > 1 for cells in rows) > 1
        return bool(rows) and sheet.visible == SheetVisibleEnum.Visible, min(n_names, 2), is_table

    file, wanted = source.seekable(), (options.sheet or "").strip().casefold()
    try:
        is_zip = source.head.startswith(b"PK")
        is_sparse, pads_numbers = _inspect_workbook(source, file) if is_zip else (False, False)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = ", ".join(f"'{sheet.name}'" for sheet in sheets)
        if not (sheets := [s for s in sheets if wanted in ("", s.name.strip().casefold())]):
            raise source.error(
                f"there is no sheet '{options.sheet}'. Give --sheet one of: {names}."
            )
        name = max(sheets, key=rate).name if len(sheets) > 1 else sheets[0].name
        grid = list(read_sheet(name))
    except (TMNError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # On a damaged file, calamine can panic.
        raise source.error(
            f"this is not a readable Excel or OpenDocument workbook ({error}). Unpack it if it is "
            "a zip archive, remove any password, or save it again as .xlsx or CSV."
        ) from error
    source.notes.append(f"format: workbook, sheet '{name}' (of {names}: choose with --sheet)")
    return replace(read_grid(source, grid, options, ragged=True), sheet=name)


def _fill_merged_cells(rows: list[list[Any]], ranges: Iterable[Any]) -> None:
    """Repeat a merged cell's value in each row that it spans, as a label beside several texts."""
    for (top, left), (bottom, _) in ranges:
        spanned = rows[top : bottom + 1]
        if spanned and left < len(spanned[0]):
            for row in spanned[1:]:
                row += [""] * (left + 1 - len(row))
                if row[left] in (None, "") and any(row):
                    row[left] = spanned[0][left]


def _inspect_workbook(source: Source, file: IO[bytes]) -> tuple[bool, bool]:
    """Tell whether a sheet is mostly empty, and whether one shows 7 as 007.

    Both need openpyxl in place of the faster calamine. A workbook too large for either is refused.
    """
    from openpyxl.utils import column_index_from_string

    archive, remedy = zipfile.ZipFile(file), "Delete any stray cells, or save the sheet as CSV."
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise source.error(f"the workbook unpacks to over {MAX_UNPACKED_BYTES:,} bytes. {remedy}")
    is_sparse = False
    for name in (name for name in archive.namelist() if "worksheets/" in name):
        height, n_cells, letters = 0, 0, {b"A"}
        for address in _ADDRESS.finditer(archive.read(name)):
            height, n_cells = max(height, int(address[2])), n_cells + 1
            letters.add(address[1] or b"A")
        if height > EXCEL_ROWS:
            raise source.error(f"a sheet spans over {EXCEL_ROWS:,} rows. {remedy}")
        width = max(column_index_from_string(column.decode()) for column in letters)
        is_sparse |= height * width > 2 * n_cells + _MAX_EMPTY_CELLS
    styles = b"".join(archive.read(n) for n in archive.namelist() if n == "xl/styles.xml")
    return is_sparse, bool(re.search(rb'formatCode="00+"', styles))


def _read_with_openpyxl(file: IO[bytes], name: str) -> Iterator[list[Any]]:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    def as_shown(cell: Any) -> Any:
        value = cell.value
        if type(value) is int and re.fullmatch("00+", cell.number_format):
            return str(value).zfill(len(cell.number_format))
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            return value.date()
        return unescape(value) if cell.data_type == "s" and value else value

    sheet = load_workbook(file, read_only=True, data_only=True)[name]
    sheet.reset_dimensions()  # Otherwise every row is padded to the sheet's full width.
    return (list(map(as_shown, row)) for row in sheet.iter_rows())


def _number_rows(rows: Iterable[list[Any]]) -> Iterator[NumberedCells]:
    """The rows as text, without the empty cells at their ends and the blank rows at the bottom."""
    last = 0
    for number, row in enumerate(rows, 1):
        cells = list(map(cell_text, row))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            if number - last <= _MAX_BLANK_ROWS:
                yield from ((blank, []) for blank in range(last + 1, number))
            yield number, cells
            last = number
