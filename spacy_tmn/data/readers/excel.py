"""Workbooks: .xlsx, .xls and .ods."""

import re
import zipfile
from collections.abc import Iterator
from itertools import islice, starmap
from typing import IO, Any

from ...errors import TMNError
from ..options import ReadOptions
from .cells import RawTable, cell_text
from .grid import MAX_TITLE_ROWS, NumberedCells, count_names, read_grid
from .source import Source

MAX_UNPACKED_BYTES = 500_000_000
MAX_CELLS = 30_000_000
_MAX_ROWS = 1 << 20  # Excel's own limit.
_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{0,3})(\d+)["']""")


def read_excel(source: Source, options: ReadOptions) -> RawTable:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    def promise(sheet: Any) -> tuple[bool, int, bool]:
        """How much a sheet looks like a table of texts."""
        rows = [
            cells for _, cells in islice(_read_cells(book, sheet.name), MAX_TITLE_ROWS) if cells
        ]
        n_names = max((count_names(cells, options) for cells in rows), default=0)
        is_table = sum(len(cells) > 1 for cells in rows) > 1
        return bool(rows) and sheet.visible == SheetVisibleEnum.Visible, min(n_names, 2), is_table

    file, wanted = source.seekable(), (options.sheet or "").strip().casefold()
    try:
        is_padded = _inspect(source, file)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        names = ", ".join(f"'{sheet.name}'" for sheet in sheets)
        if not (sheets := [s for s in sheets if wanted in ("", s.name.strip().casefold())]):
            raise source.error(
                f"there is no sheet '{options.sheet}'. Give --sheet one of: {names}."
            )
        name = max(sheets, key=promise).name if len(sheets) > 1 else sheets[0].name
        grid = _read_cells(book, name, _padded_numbers(file, name) if is_padded else None)
    except (TMNError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # On a damaged file, calamine can panic.
        raise source.error(
            f"this is not a readable Excel or OpenDocument workbook ({error}). Unpack it if it is "
            "a zip archive, remove any password, or save it again as .xlsx or CSV."
        ) from error
    source.notes.append(f"format: workbook, sheet '{name}' (of {names}: choose with --sheet)")
    return read_grid(source, grid, options, ragged=True)


def _inspect(source: Source, file: IO[bytes]) -> bool:
    """Refuse what calamine, which loads a sheet whole, cannot hold. True if 7 can show as 007."""
    from openpyxl.utils import column_index_from_string

    if not source.head.startswith(b"PK"):
        return False
    archive, remedy = zipfile.ZipFile(file), "Delete any stray cells, or save the sheet as CSV."
    if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
        raise source.error(f"the workbook unpacks to over {MAX_UNPACKED_BYTES:,} bytes. {remedy}")
    for name in (name for name in archive.namelist() if "worksheets/" in name):
        height, letters = 0, {b"A"}
        for address in _ADDRESS.finditer(archive.read(name)):
            height = max(height, int(address[2]))
            letters.add(address[1] or b"A")
        width = max(column_index_from_string(column.decode()) for column in letters)
        if height > _MAX_ROWS or height * width > MAX_CELLS:
            limits = f"{_MAX_ROWS:,} rows or {MAX_CELLS:,} cells"
            raise source.error(f"a sheet spans over {limits}. {remedy}")
    styles = b"".join(archive.read(n) for n in archive.namelist() if n == "xl/styles.xml")
    return bool(re.search(rb'formatCode="00+"', styles))


def _padded_numbers(file: IO[bytes], name: str) -> dict[tuple[int, int], str]:
    """Numbers that are shown with leading zeros, by place. calamine does not read formats."""
    from openpyxl import load_workbook

    rows = load_workbook(file, read_only=True, data_only=True)[name].iter_rows()
    return {
        (cell.row, cell.column): str(cell.value).zfill(len(cell.number_format))
        for cell in (cell for row in rows for cell in row)
        if type(cell.value) is int and re.fullmatch("00+", cell.number_format)
    }


def _read_cells(
    book: Any, name: str, shown: dict[Any, str] | None = None
) -> Iterator[NumberedCells]:
    def as_text(number: int, row: list[Any]) -> NumberedCells:
        cells = [(shown or {}).get((number, n)) or cell_text(cell) for n, cell in enumerate(row, 1)]
        while cells and not cells[-1]:
            cells.pop()
        return number, cells

    return starmap(as_text, enumerate(book.get_sheet_by_name(name).to_python(False), 1))
