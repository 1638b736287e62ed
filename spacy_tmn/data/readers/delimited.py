"""CSV and TSV, with any of the usual delimiters."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..options import ReadOptions
from .cells import BOM, NumberedCells, RawTable, peek, unescape_formula
from .columns import CERTAIN_NAMES, name_key
from .grid import MAX_TITLE_ROWS, count_names, read_grid
from .source import MAX_ROW_CHARS, Source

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
    """The best delimiter for a `sample` of lines. On a tie, a tab wins, and then `prefer`.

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
        is_above_table = 2 * sum(below) > len(below)
        is_certain = CERTAIN_NAMES.intersection(map(name_key, row))
        is_first = not any(is_wide[:at]) and 2 * sum(is_wide) > len(rows)
        is_regular = len(below) > at and all(len(other) == len(row) for other in rows[at + 1 : -1])
        is_sure = n_names > 1 and (is_regular or is_certain)
        if at == 0 or (is_above_table and (is_first or is_sure)):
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
        """The cells of the row that starts on the line in `span`, or None if its quotes are text.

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
