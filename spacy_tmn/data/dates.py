"""Dates as people write them. The whole column settles the order of day, month and year."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from ..errors import TMNError

DateOrder = Literal["day-first", "month-first", "year-first"]
_ORDERS = get_args(DateOrder)
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = range(len(_ORDERS))

_MINUTES = re.compile(r":[0-5]\d(?::[0-5]\d(?:\.\d+)?)?")
_THREE_NUMBERS = re.compile(r"(?<![\d:])(\d+)([./ -]+)(\d\d?)[./ -]+(\d+)(?![\d:])")
_DATE_START = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d")
_CJK_UNITS = str.maketrans("年月日년월일", "-- -- ")
_EXCEL_DAYS = re.compile(r"[2-6]\d{4}(?:\.\d+)?")
_EXCEL_START = datetime.date(1899, 12, 30)
_UNIX_TIME = re.compile(r"(\d{9,10})(?:\d{3}|\.\d+)?")
_LONGEST_DATE = 60
"""In characters, with a weekday, a time and a time zone."""
_IMPLAUSIBLE_SPAN = 3
"""The year is not first if that would spread the dates over this many times as long."""


class Readings(NamedTuple):
    """What a cell may mean.

    Attributes:
        days: Its date in each `DateOrder`, or None if it is no date in that order.
        form: The separator of a date in numbers. 4.3.2026 and 3/25/2026 may differ in order.
    """

    days: tuple[datetime.date | None, ...]
    form: str = ""


def read_date(cell: str) -> Readings:
    """The readings of a cell. Its time of day and its time zone are passed over."""
    return _read_day(
        _MINUTES.sub(":00", cell).strip()
    )  # So that the cache sees few different times.


def looks_like_date(cell: str) -> bool:
    """Whether a cell is a date or starts with one. A bare number could as well be a code."""
    is_number = cell.replace(".", "", 1).isdecimal()
    return bool(_DATE_START.match(cell)) or (not is_number and any(read_date(cell).days))


@lru_cache(maxsize=50_000)
def _read_day(text: str) -> Readings:
    if _EXCEL_DAYS.fullmatch(text):
        return Readings((_EXCEL_START + datetime.timedelta(int(float(text))),) * len(_ORDERS))
    if match := _UNIX_TIME.fullmatch(text):
        day = datetime.datetime.fromtimestamp(int(match[1]), datetime.UTC).date()
        return Readings((day,) * len(_ORDERS))
    text = " ".join(text.translate(_CJK_UNITS).split()).removesuffix("-")
    match = _THREE_NUMBERS.search(text)
    if not match or len(match[1]) > 2:
        # Only 26-Mar-05 has two readings here. With the year in full, dateutil needs no order.
        return Readings((_parse(text), _parse(text), _parse(text, yearfirst=True)))

    def in_order(year: str, month: str, day: str) -> datetime.date | None:
        found = _parse(f"{text[: match.start()]} {month}/{day}/{year} {text[match.end() :]}")
        # dateutil swaps the day and the month if they do not fit.
        fits = found and len(year) in (2, 4) and (found.month, found.day) == (int(month), int(day))
        return found if fits else None

    a, separator, b, c = match.groups()
    return Readings(
        (in_order(c, b, a), in_order(c, a, b), in_order(a, b, c)), separator.strip() or " "
    )


def _parse(text: str, *, yearfirst: bool = False) -> datetime.date | None:
    """Parse with two defaults, which show whether dateutil had to make up a year or a month."""
    from dateutil.parser import parse

    # In six digits, such as 260305, dateutil would guess the order.
    if len(text) <= _LONGEST_DATE and not re.search(r"(?<![\w.:])\d{6}(?!\d)", text):
        with suppress(ValueError, ArithmeticError):
            first, second = (
                parse(text, default=day, yearfirst=yearfirst, ignoretz=True).date()
                for day in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1))
            )
            return first if first == second else None
    return None


@dataclass
class DateColumn:
    """Reads a column's cells, and then settles the order of day, month and year.

    Attributes:
        name: What messages call the file.
        column: The column's name or number.
        order: The order that the user gave, if any.
        places: For messages, the first cell that had each of the readings, with its line.
    """

    name: str
    column: str
    order: DateOrder | None
    places: dict[Readings, str] = field(default_factory=dict)

    def read(self, cell: str, line: int) -> Readings | None:
        """The readings of a `cell` in this `line`, or None if it is empty."""
        if not cell.strip():
            return None
        readings = read_date(cell)
        where = self.places.setdefault(readings, f"'{cell[:40]}' in line {line}")
        if not any(readings.days) or (self.order and not readings.days[_ORDERS.index(self.order)]):
            order = f" {self.order}" if any(readings.days) else ""
            raise TMNError(
                f"{self.name}: {where} is no{order} date. Write it as 2024-03-31, or empty it."
            )
        return readings

    def settle(self) -> dict[Readings, datetime.date]:
        """The date for each of the readings, once all cells have been read."""
        days: dict[Readings, datetime.date] = {}
        for form in dict.fromkeys(readings.form for readings in self.places):
            cells = [readings for readings in self.places if readings.form == form]
            order = _ORDERS.index(self.order) if self.order else self._find_order(cells)
            days |= {readings: day for readings in cells if (day := readings.days[order])}
        return days

    def _find_order(self, cells: list[Readings]) -> int:
        """The one order that fits all `cells`, which have the same form."""
        fitting = {}
        for order, days in enumerate(zip(*(readings.days for readings in cells), strict=True)):
            if all(days):
                fitting[order] = days
        if not fitting:
            day, month = (
                next(r for r in cells if not r.days[n]) for n in (_MONTH_FIRST, _DAY_FIRST)
            )
            raise TMNError(
                f"{self.name}: {self.places[day]} cannot have the month first, and "
                f"{self.places[month]} cannot have the day first. Write all dates in one order."
            )
        spans = {order: max(days) - min(days) for order, days in fitting.items()}
        if _YEAR_FIRST in spans and spans[_YEAR_FIRST] > _IMPLAUSIBLE_SPAN * min(spans.values()):
            del fitting[_YEAR_FIRST]
        for readings in cells:
            if len({readings.days[order] for order in fitting}) > 1:
                flags = " or ".join(f"--date-order {_ORDERS[order]}" for order in spans)
                raise TMNError(f"{self.name}: {self.places[readings]} is ambiguous. Use {flags}.")
        return min(fitting)
