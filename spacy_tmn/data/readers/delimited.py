"""CSV and TSV, with any of the usual delimiters."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from ..options import ReadOptions
from .base import RawTable, peek
from .grid import NumberedCells, count_names, read_grid
from .source import MAX_ROW_CHARS, Source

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
    return read_grid(source, _parse(source, enumerate(lines, start), dialect), options)


def _measure(sample: list[str], delimiter: str, options: ReadOptions) -> Dialect:
    readings = [list(csv.reader(sample, delimiter=delimiter, skipinitialspace=True))]
    if delimiter == "\t":
        readings.append([line.split("\t") for line in sample])
    dialects = []
    for rows in readings:
        rows = [row for row in rows if any(map(str.strip, row))]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        width, count = widths.most_common(1)[0] if widths else (1, 0)
        names = [count_names(row, options) for row in rows[:30] if len(row) > 1]
        # One name proves a header only at the top of a table: else it may be a word in a text.
        top = names[:1] if 2 * count > len(rows) or (rows and len(rows[0]) > 1) else []
        n_names = max([n for n in names if n > 1] + top, default=0)
        dialects.append(Dialect(n_names, count / max(len(rows), 1), delimiter, width))
    return max(dialects)


def _parse(
    source: Source, lines: Iterator[tuple[int, str]], dialect: Dialect
) -> Iterator[NumberedCells]:
    """Parse strictly: left to itself, `csv` lets one stray quote swallow the rows after it."""
    ahead: list[tuple[int, str]] = []
    while entry := ahead.pop() if ahead else next(lines, None):
        number, line = entry
        plain = line.rstrip("\r\n")
        cells = plain.split(dialect.delimiter) if dialect.width > 1 else [plain]
        if '"' not in line:
            yield number, cells
            continue
        fits = len(cells) == dialect.width
        try:
            yield number, _unquote(iter([line]), dialect)
            continue
        except csv.Error as error:
            is_open = "end of data" in str(error)
        if fits and not is_open:
            # Some quotes are part of the text, as in: "Up" wins a prize
            yield number, [_QUOTED.sub(r"\1", cell) for cell in cells]
            continue
        following = next(lines, None)
        if fits and dialect.delimiter == "\t" and _is_whole_row(following, dialect):
            ahead.extend(filter(None, [following]))
            yield number, cells  # Many TSV files know no quoting.
            continue
        rest = (text for _, text in chain(filter(None, [following]), lines))
        try:
            yield number, _unquote(chain([line], rest), dialect)
        except csv.Error:
            raise source.error(
                'a quote (") opens a cell here and does not close it. Close it, and double '
                'each quote inside the cell ("").',
                number,
            ) from None


def _is_whole_row(entry: tuple[int, str] | None, dialect: Dialect) -> bool:
    return entry is None or entry[1].count(dialect.delimiter) + 1 == dialect.width


def _unquote(lines: Iterator[str], dialect: Dialect) -> list[str]:
    reader = csv.reader(lines, delimiter=dialect.delimiter, strict=True, skipinitialspace=True)
    cells = next(reader)
    return cells if dialect.width > 1 else [",".join(cells)]
