"""Read CSV and TSV files, and workbooks in .xlsx, .xls and .ods."""

import csv
import datetime
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any

from ..errors import TMNError
from .columns import CERTAIN_NAMES, MAX_TITLE_ROWS, count_names, name_key, read_grid
from .options import ReadOptions
from .source import (
    BOM,
    MAX_ROW_CHARS,
    NumberedCells,
    RawTable,
    Source,
    cell_text,
    peek,
    unescape_formula,
)

MAX_DELIMITERS = 500_000
_SNIFFED_CHARS = 100_000
_TAB_BONUS = 1.5
"""A tab is rare in prose, so it needs less evidence to be taken for the delimiter."""
_UNCLOSED = (
    'a quote (") opens a cell here and does not close it. Close it, and double each quote inside '
    'the cell (""). If quotes in this file are part of the text, use --no-quotes.'
)
_AMBIGUOUS = (
    "the lines from here to line {} are one row if quotes enclose cells (--quotes), and several "
    "if quotes are part of the text (--no-quotes). Give one of the two flags."
)
_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
_QUOTED_CELL = re.compile(r'^\s*"([^"]*)"\s*$')
_QUOTED_PART = re.compile(r'"[^"]*"?')
_OUR_COLUMN = re.compile(r"\w*predicted_labels|picked|model_guess|suspicion")
"""The columns by which our predictions and sheets are known."""
NumberedLine = tuple[int, str]

MAX_UNPACKED_BYTES = 500_000_000
EXCEL_ROWS = 1 << 20
_MAX_EMPTY_CELLS = 1_000_000
"""calamine keeps every empty cell of a sheet in memory, so it gets no sheet with more."""
_MAX_BLANK_ROWS = 1000
"""A longer run of blank rows is passed over, and not handed on row by row."""
_ADDRESS = re.compile(rb"""\sr=["']([A-Z]{0,3})(\d+)["']""")


@dataclass(frozen=True, order=True)
class Dialect:
    """How well a delimiter explains the first lines. The best sorts last.

    Attributes:
        is_regular: Whether it cuts every row into the same number of cells, and at least two.
        n_names: The most column names that it finds in one of the first rows.
        share: The share of rows that it cuts into `width` cells, if that is 2 or more.
    """

    is_regular: bool
    n_names: int
    share: float
    delimiter: str
    width: int


def sniff(sample: list[str], options: ReadOptions, prefer: str = "") -> Dialect:
    """Choose the delimiter for a `sample` of lines. On a tie, a tab wins, and then `prefer`.

    `csv.Sniffer` is not used, since titles and commas in prose mislead it.
    """
    # The default of 131,072 refuses real texts, and `csv` has no limit for one reader alone.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    order = "\t" if options.format == "tsv" else dict.fromkeys(["\t", *prefer, ";", "|", ","])
    return max(
        (_measure(sample, delimiter, options) for delimiter in order),
        key=lambda d: (
            d.is_regular,
            d.n_names,
            d.share * (_TAB_BONUS if d.delimiter == "\t" else 1),
        ),
    )


def read_delimited(source: Source, lines: Iterator[str], options: ReadOptions) -> RawTable:
    sample, lines = peek(lines)
    sample = [line[:_SNIFFED_CHARS].lstrip(BOM) for line in sample]
    start = source.first_line
    dialect = sniff(sample, options, prefer=",")
    if sample and (hint := re.fullmatch(r'"?sep=([,;|\t])"?\s*', sample[0])):  # Excel's hint.
        next(lines)
        del sample[0]
        dialect, start = _measure(sample, hint[1], options), start + 1
    first = next((line for line in sample if line.strip()), "")
    has_one_name = count_names([first.strip().strip('"')], options)
    if not dialect.n_names and (has_one_name or dialect.share < 0.5):
        source.notes.append("format: CSV with one column")
        dialect = replace(dialect, delimiter=",", width=1)
    else:
        source.notes.append(f"format: {_DELIMITERS[dialect.delimiter]}-separated values")
    parser = _Parser(source, enumerate(lines, start), dialect, options.quotes)
    top, rows = peek(parser, MAX_TITLE_ROWS)
    if any(_is_our_header(cells) for _, cells in top):
        rows = ((line, list(map(unescape_formula, cells))) for line, cells in rows)
    return replace(read_grid(source, rows, options), delimiter=dialect.delimiter)


def _is_our_header(cells: list[str]) -> bool:
    """Tell whether we wrote a table. In any other, an apostrophe is part of its cell."""
    ours = list(filter(_OUR_COLUMN.fullmatch, cells))
    return bool(ours) and ("row" in cells or any("predicted" in column for column in ours))


def _count_header_names(rows: list[list[str]], options: ReadOptions) -> int:
    """Count the column names in the row that is most like a header.

    Below the first row, names may be the words of a text, unless a table follows them.
    """
    is_wide = [len(row) > 1 for row in rows]
    counts = [0]
    for at, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if not is_wide[at]:
            continue
        n_names, below = count_names(row, options), is_wide[at + 1 :]
        is_first = not any(is_wide[:at]) and 2 * sum(is_wide) > len(rows)
        # The sample may end within its last row.
        is_regular = len(below) > at and all(len(other) == len(row) for other in rows[at + 1 : -1])
        is_certain = CERTAIN_NAMES.intersection(map(name_key, row))
        is_above_table = 2 * sum(below) > len(below) and (is_regular or is_certain)
        if at == 0 or (is_above_table and (is_first or n_names > 1)):
            counts.append(n_names)
    return max(counts)


def _measure(sample: list[str], delimiter: str, options: ReadOptions) -> Dialect:
    readings = [list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))]
    if len(readings[0]) > 1 and sum(line.count('"') for line in sample) % 2:
        readings.append(readings[0][:-1])  # The sample may end inside a quoted cell.
    if delimiter == "\t" or options.quotes is False:
        readings.append([line.split(delimiter) for line in sample])
    dialects = []
    for rows in readings:
        rows = [row for row in rows if any(map(str.strip, row))]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        n_names = _count_header_names(rows, options)
        share = count / max(len(rows), 1)
        dialects.append(Dialect(share == 1 and count > 1, n_names, share, delimiter, width))
    return max(dialects)


class _Parser:
    """Reads rows as RFC 4180 says, and lets no stray quote swallow the rows after it.

    Args:
        quotes: Whether quotes enclose cells. With None, they do wherever that gives a valid row.
    """

    def __init__(
        self, source: Source, lines: Iterator[NumberedLine], dialect: Dialect, quotes: bool | None
    ) -> None:
        self.source, self.lines, self.quotes = source, lines, quotes
        self.delimiter, self.width = dialect.delimiter, dialect.width
        self.has_bare_quotes = False
        self.put_back: list[NumberedLine] = []

    def __iter__(self) -> Iterator[NumberedCells]:
        for number, line in iter(self._next_line, None):
            line = line.lstrip(BOM)
            if self.width > 1 and line.count(self.delimiter) > MAX_DELIMITERS:
                raise self.source.error(f"this row has over {MAX_DELIMITERS:,} cells.", number)
            span = [(number, line)]
            cells = (
                self._unquote(span)
                if '"' in line and self.quotes is not False
                else self._split(line)
            )
            if cells is None:  # The quotes are part of the text, as in: "Up" wins a prize
                self.has_bare_quotes = True
                self.put_back += reversed(span[1:])
                cells = [_QUOTED_CELL.sub(r"\1", cell) for cell in self._split(line)]
            yield number, cells

    def _next_line(self) -> NumberedLine | None:
        return self.put_back.pop() if self.put_back else next(self.lines, None)

    def _unquote(self, span: list[NumberedLine]) -> list[str] | None:
        """Parse the row that starts on the line in `span`. Returns None if its quotes are text.

        Any further lines that are read are appended to `span`.
        """
        number, first = span[0]

        def read_on() -> Iterator[str]:
            yield first
            for entry in iter(self._next_line, None):
                span.append(entry)
                yield entry[1]

        is_tsv = self.delimiter == "\t"
        may_be_row = not self.quotes and len(self._split(first)) == self.width
        # Hand-written files may have a space before an opening quote.
        is_spaced = re.search(f'(^|[{self.delimiter}]) +"', _QUOTED_PART.sub('"', first))
        reader = csv.reader(
            read_on(), delimiter=self.delimiter, strict=True, skipinitialspace=bool(is_spaced)
        )
        try:
            cells = next(reader)
        except csv.Error as error:
            is_open = len(span) > 1 or "end of data" in str(error)
            if may_be_row and (is_tsv or not is_open):
                return None
            raise self.source.error(_UNCLOSED, number) from None
        is_row = [len(self._split(line)) == self.width for _, line in span]
        if may_be_row and len(span) > 1 and self.width > 1 and is_row[-1]:
            if is_tsv and self.has_bare_quotes:
                return None
            # TSV has no standard for quotes, so lines that mostly look like rows leave a doubt.
            is_doubtful = is_tsv and 2 * sum(is_row) > len(span)
            if is_doubtful or self.has_bare_quotes or len(cells) != self.width:
                raise self.source.error(_AMBIGUOUS.format(span[-1][0]), number)
        return cells if self.width > 1 else [",".join(cells)]

    def _split(self, line: str) -> list[str]:
        plain = line.rstrip("\r\n")
        return plain.split(self.delimiter) if self.width > 1 else [plain]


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
        """Rate how much a sheet looks like a table of texts."""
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
    """Number the rows, and format their cells. Trailing empty cells and rows are left out."""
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
