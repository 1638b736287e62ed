"""Reading files of any size once, so that their texts can be gone through several times."""

import pickle
from array import array
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Generic, TypeVar

import numpy as np

from ...data.dates import DateColumn, Readings
from ...data.labels import Spellings
from ...data.options import ReadOptions
from ...data.source import cell_text, get_cell
from ...data.table import Record, open_table
from ...errors import TMNError, abridge, warn
from ...runtime.decisions import Array
from ...runtime.features import Features
from ..predict.annotate import batched_records
from .parts import Parts, Period, Periods, into_groups, into_periods

MAX_VALUES = 1000
_BYTES_IN_MEMORY = 50_000_000

Cell = TypeVar("Cell", bound=Hashable)


class _Column(Generic[Cell]):
    """A column's distinct `cells`, and each text's place among them."""

    def __init__(self) -> None:
        self.cells: dict[Cell, int] = {}
        self._places = array("i")

    def append(self, cell: Cell) -> None:
        self._places.append(self.cells.setdefault(cell, len(self.cells)))

    @property
    def of_texts(self) -> Array:
        return np.array(self._places)


class Traffic:
    """The texts of one file or more, numbered from 0. Rows without text are only counted.

    Args:
        spool: Where the texts are kept.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self.n_texts = self.n_without_text = 0
        self._spool, self._n_batches = spool, 0
        self._spellings, self._undated = Spellings(), list[str]()
        self._values, self._dates = _Column[str](), _Column[Readings | None]()

    def read(
        self,
        file: str | Path,
        options: ReadOptions,
        *,
        by: str | None = None,
        dates: DateColumn | None = None,
    ) -> int:
        """Add a file's texts, and return their number.

        Args:
            by: The column for `groups`.
            dates: Reads the column for `periods`.
        """
        n_before = self.n_texts
        with open_table(file, options, labelled=False) as table:
            by = by and table.find(by, "--by")[0]
            date_column = table.find(dates.column, "--date-column")[0] if dates else ""
            for batch in batched_records(table):
                records = [row for row in batch if row.text and not table.is_header(row)]
                self.n_without_text += sum(not row.text for row in batch)
                if by:
                    self._add_values(records, by)
                if len(self._values.cells) > MAX_VALUES:
                    problem = f"'{by}' has over {MAX_VALUES:,} values. Give --by another column."
                    raise table.error(problem)
                if dates:
                    self._add_dates(records, dates, date_column)
                self._add_texts(records)
            if self.n_texts == n_before:
                raise TMNError(f"{table.name}: there is no row with text. Check --text-column.")
        return self.n_texts - n_before

    def groups(self) -> Parts:
        """Divide the texts by their values in the column `by`."""
        return into_groups(self._spellings, list(self._values.cells), self._values.of_texts)

    def periods(self, dates: DateColumn, unit: Period | None) -> Periods:
        """Divide the texts by the `dates` with which they were read."""
        periods = into_periods(dates, list(self._dates.cells), self._dates.of_texts, unit)
        if self._undated:
            lines = abridge(self._undated)
            warn(f"{dates.name}: {len(self._undated):,} row(s) have no date (line {lines}).")
        return periods

    def batches(self) -> Iterator[tuple[Array, list[str], list[Features]]]:
        """Go through all texts, each batch with its texts' numbers and features."""
        self._spool.seek(0)
        start = 0
        for _ in range(self._n_batches):
            texts, features = pickle.load(self._spool)
            yield np.arange(start, start + len(texts)), texts, features
            start += len(texts)

    def _add_texts(self, records: Sequence[Record]) -> None:
        if records:
            pickle.dump(([r.text for r in records], [r.features for r in records]), self._spool)
            self._n_batches += 1
            self.n_texts += len(records)

    def _add_values(self, records: Sequence[Record], column: str) -> None:
        for record in records:
            self._values.append(self._spellings.add(cell_text(get_cell(record.fields, column))))

    def _add_dates(self, records: Sequence[Record], dates: DateColumn, column: str) -> None:
        for record in records:
            readings = dates.read(cell_text(get_cell(record.fields, column)), record.place)
            self._dates.append(readings)
            if readings is None:
                self._undated.append(record.place)


@contextmanager
def open_traffic() -> Iterator[Traffic]:
    """Make an empty `Traffic`. If it grows large, it moves to a temporary file without a name."""
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as spool:
        yield Traffic(spool)


def draw_sample(n_texts: int, size: int) -> Array:
    """Mark a random `size` of some texts, or all if they are fewer."""
    is_drawn = np.zeros(n_texts, bool)
    is_drawn[np.random.default_rng(0).choice(n_texts, min(size, n_texts), replace=False)] = True
    return is_drawn
