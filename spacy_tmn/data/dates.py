"""Dates as people write them. The whole column settles whether the day comes first."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from ..errors import TMNError

DateOrder = Literal["day-first", "month-first"]
Readings = tuple[datetime.date | None, datetime.date | None]
"""A cell's date if the day comes first, and if the month does."""

_TIME = re.compile(
    r"(?:[T\s,]+|^)(?:at )?\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[AaPp]\.?[Mm]\.?)?"
    r"(?:\s*(?:[A-Z]{1,4}\b)?(?:[+-]\d\d?:?\d{0,2})?)?"
)
_NUMERIC = re.compile(r"(\d{1,2})[./ -]+(\d{1,2})[./ -]+(\d{2}|\d{4})\.?")
_YEAR_FIRST = re.compile(r"(\d{4})\D+(\d{1,2})(?:\D+(\d{1,2}))?\D?|(\d{4})(\d\d)(\d\d)")
_DATE_START = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d")
_EXCEL_DAYS = re.compile(r"[2-6]\d{4}(?:\.\d+)?")
_EXCEL_START = datetime.date(1899, 12, 30)
_UNIX_TIME = re.compile(r"(\d{9,10})(?:\d{3}|\.\d+)?")
_CENTURY_CUT = 69
"""As in POSIX, a year of two digits from this one on is of the 1900s."""
_LONGEST_DATE = 60
"""In characters, with a weekday, a time and a time zone."""


def read_date(cell: str) -> Readings:
    """Both readings of a cell. Its time of day and its time zone are passed over."""
    return _read_day(_TIME.sub(" ", cell).strip())


def looks_like_date(cell: str) -> bool:
    """Whether a cell is a date or starts with one. A bare number could as well be a code."""
    if _DATE_START.match(cell):
        return True
    is_number = cell.replace(".", "", 1).isdecimal()
    return len(cell) <= _LONGEST_DATE and not is_number and any(read_date(cell))


@lru_cache(maxsize=10_000)
def _read_day(text: str) -> Readings:
    if match := _NUMERIC.fullmatch(text):
        first, second, year = map(int, match.groups())
        year += 0 if year > 99 else 1900 if year >= _CENTURY_CUT else 2000
        return _date(year, second, first), _date(year, first, second)
    if match := _YEAR_FIRST.fullmatch(text):
        day = _date(*[*map(int, filter(None, match.groups())), 1][:3])
    elif _EXCEL_DAYS.fullmatch(text):
        day = _EXCEL_START + datetime.timedelta(int(float(text)))
    elif match := _UNIX_TIME.fullmatch(text):
        day = datetime.datetime.fromtimestamp(int(match[1]), datetime.UTC).date()
    else:
        day = _read_words(text)
    return day, day


def _date(year: int, month: int, day: int) -> datetime.date | None:
    with suppress(ValueError):
        return datetime.date(year, month, day)
    return None


def _read_words(text: str) -> datetime.date | None:
    """Such as "3 March 2024". Two defaults show whether dateutil had to make up a year or month."""
    from dateutil.parser import parse

    with suppress(ValueError, OverflowError):
        defaults = (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1))
        first, second = (parse(text, default=day, ignoretz=True).date() for day in defaults)
        return first if first == second else None
    return None


@dataclass
class DateColumn:
    """Reads a column's cells, and gathers what they say about the order of day and month.

    Attributes:
        name: What messages call the file.
        column: The column's name or number.
        order: What the user said.
    """

    name: str
    column: str
    order: DateOrder | None
    _day_first: str | None = None
    _month_first: str | None = None
    _ambiguous: str | None = None

    def read(self, cell: str, line: int) -> Readings | None:
        """None for an empty cell."""
        if not cell.strip():
            return None
        readings = day_first, month_first = read_date(cell)
        where = f"'{cell[:40]}' in line {line}"
        if not any(readings) or (self.order and not readings[self.order == "month-first"]):
            order = f" {self.order}" if self.order and any(readings) else ""
            raise TMNError(
                f"{self.name}: {where} is no{order} date. Write it as 2024-03-31, or empty it."
            )
        if not month_first:
            self._day_first = self._day_first or where
        elif not day_first:
            self._month_first = self._month_first or where
        elif day_first != month_first:
            self._ambiguous = self._ambiguous or where
        if self._day_first and self._month_first:
            raise TMNError(
                f"{self.name}: {self._day_first} has the day first, and {self._month_first} the "
                "month. Write all dates in one order."
            )
        return readings

    def settle(self, readings: Readings) -> datetime.date:
        """The right one of a cell's readings, once all cells have been read."""
        if self._ambiguous and not (self.order or self._day_first or self._month_first):
            raise TMNError(
                f"{self.name}: does {self._ambiguous} have the day or the month first? "
                "Use --date-order day-first or --date-order month-first."
            )
        day = readings[self.order == "month-first" or self._month_first is not None]
        assert day is not None
        return day
