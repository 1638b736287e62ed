"""CSV and TSV, with any of the usual delimiters."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..options import ReadOptions
from .cells import RawTable, peek
from .grid import MAX_TITLE_ROWS, NumberedCells, count_names, read_grid
from .source import MAX_ROW_CHARS, Source

MAX_DELIMITERS = 500_000
_SNIFFED_CHARS = 100_000
_STRICT: dict[str, Any] = {"strict": True, "skipinitialspace": True}
_UNCLOSED = (
    'a quote (") opens a cell here and does not close it. Close it, and double each quote inside '
    'the cell (""). If quotes in this file are part of the text, use --no-quotes.'
)
_AMBIGUOUS = (
    "the lines from here to line {} are one row if quotes enclose cells (--quotes), and several "
    "if quotes are part of the text (--no-quotes). Give one of the two flags."
)
_DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
_QUOTED = re.compile(r'^\s*"([^"]*)"\s*$')


@dataclass(frozen=True, order=True)
class Dialect:
    """How well a delimiter explains the first lines. The best sorts last.

    Attributes:
        n_names: The most column names that it sets free in one of the first rows.
        share: The share of rows that it cuts into `width` cells, if that is 2 or more.
    """

    n_names: int
    share: float
    delimiter: str
    width: int


def sniff(sample: list[str], options: ReadOptions, prefer: str = "") -> Dialect:
    """The best delimiter. `csv.Sniffer` is misled by titles, and by commas in prose."""
    # The default of 131,072 refuses real texts, and `csv` has no limit for one reader alone.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARS))
    order = "\t" if options.format == "tsv" else dict.fromkeys(["\t", *prefer, ";", "|", ","])
    dialects = [_measure(sample, delimiter, options) for delimiter in order]
    # A tab is rare in prose, so it needs less evidence.
    return max(dialects, key=lambda d: (d.n_names, d.share * (1.5 if d.delimiter == "\t" else 1)))


def read_delimited(source: Source, lines: Iterator[str], options: ReadOptions) -> RawTable:
    sample, lines = peek(lines)
    sample = [line[:_SNIFFED_CHARS] for line in sample]
    start = 1
    dialect = sniff(sample, options, prefer=",")
    if sample and (hint := re.fullmatch(r'"?sep=([,;|\t])"?\s*', sample[0])):  # Excel's hint.
        next(lines)
        dialect, start = _measure(sample[1:], hint[1], options), 2
    first = next((line for line in sample[start - 1 :] if line.strip()), "")
    has_one_name = count_names([first.strip().strip('"')], options)
    if not dialect.n_names and (has_one_name or dialect.share < 0.5):
        source.notes.append("format: CSV with one column")
        dialect = Dialect(0, 0, ",", 1)
    else:
        source.notes.append(f"format: {_DELIMITERS[dialect.delimiter]}-separated values")
    parser = _Parser(source, dialect, options.quotes)
    return read_grid(source, parser.parse(enumerate(lines, start), sample), options)


def _measure(sample: list[str], delimiter: str, options: ReadOptions) -> Dialect:
    readings = [list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))]
    if delimiter == "\t" or options.quotes is False:
        readings.append([line.split(delimiter) for line in sample])
    dialects = []
    for rows in readings:
        rows = [row for row in rows if any(map(str.strip, row))]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        names = [count_names(row, options) for row in rows[:MAX_TITLE_ROWS] if len(row) > 1]
        # One name proves a header only at the top of a table: else it may be a word in a text.
        top = names[:1] if 2 * count > len(rows) or (rows and len(rows[0]) > 1) else []
        n_names = max([n for n in names if n > 1] + top, default=0)
        dialects.append(Dialect(n_names, count / max(len(rows), 1), delimiter, width))
    return max(dialects)


class _Parser:
    """Parses strictly: left to itself, `csv` lets one stray quote swallow the rows after it."""

    def __init__(self, source: Source, dialect: Dialect, quotes: bool | None) -> None:
        self.source, self.dialect, self.quotes = source, dialect, quotes
        self.has_bare_quotes = False
        self.ahead: list[tuple[int, str]] = []

    def parse(self, lines: Iterator[tuple[int, str]], sample: list[str]) -> Iterator[NumberedCells]:
        """The rows. The `sample` of the first lines shows which values the columns have."""
        plain = (self._split(line) for line in sample if '"' not in line)
        self.known = {cell for row in plain if row[1:] for cell in enumerate(row) if cell[1]}
        while entry := self.ahead.pop() if self.ahead else next(lines, None):
            number, line = entry
            if self.dialect.width > 1 and line.count(self.dialect.delimiter) > MAX_DELIMITERS:
                raise self.source.error(f"this row has over {MAX_DELIMITERS:,} cells.", number)
            if '"' not in line or self.quotes is False:
                yield number, self._split(line)
                continue
            span = [entry]
            cells = self._unquote(span, lines)
            if cells is None:  # The quotes are part of the text, as in: "Up" wins a prize
                self.has_bare_quotes = True
                self.ahead += reversed(span[1:])
            yield number, cells or [_QUOTED.sub(r"\1", cell) for cell in self._split(line)]

    def _unquote(self, span: list[tuple[int, str]], lines: Iterator[Any]) -> list[str] | None:
        """The quoted row that starts on the one line in `span`, to which others are added."""

        def read_on() -> Iterator[str]:
            yield span[0][1]
            while entry := self.ahead.pop() if self.ahead else next(lines, None):
                span.append(entry)
                yield entry[1]

        delimiter, width = self.dialect.delimiter, self.dialect.width
        is_tsv, may_be_row = delimiter == "\t", len(self._split(span[0][1])) == width
        try:
            cells = next(csv.reader(read_on(), delimiter=delimiter, **_STRICT))
        except csv.Error as error:
            is_open = len(span) > 1 or "end of data" in str(error)
            if may_be_row and not self.quotes and (is_tsv or not is_open):
                return None
            raise self.source.error(_UNCLOSED, span[0][0]) from None
        rows = [self._split(line) for _, line in span]
        if may_be_row and not self.quotes and len(rows) > 1 and len(rows[-1]) == width > 1:
            # One quoted row would give each column a value only once.
            columns = [cell[0] for row in rows for cell in enumerate(row) if cell in self.known]
            has_two = len(columns) > len(set(columns))
            if is_tsv and (self.has_bare_quotes or (has_two and {*map(len, rows)} == {width})):
                return None
            if is_tsv or has_two:
                raise self.source.error(_AMBIGUOUS.format(span[-1][0]), span[0][0])
        return cells if width > 1 else [",".join(cells)]

    def _split(self, line: str) -> list[str]:
        plain = line.rstrip("\r\n")
        return plain.split(self.dialect.delimiter) if self.dialect.width > 1 else [plain]
