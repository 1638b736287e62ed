"""Read dates as people write them. The whole column settles their order, language and time zone.

dateutil parses the day, and dateparser supplies the names of months and zones. dateparser's own
parser is not used: it makes up a day for "2026-Q2", and decides each cell's order on its own.
"""

import datetime
import re
import zoneinfo
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Literal, NamedTuple, get_args

import regex

from ..errors import TMNError

DateOrder = Literal["day-first", "month-first", "year-first"]
Days = tuple[datetime.date | None, ...]
"""A cell's date in each `DateOrder`, or None if it is no date in that order."""

_ORDERS = get_args(DateOrder)
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = range(len(_ORDERS))
_MONTHS = "january february march april may june july august september october november december"
_FILLERS = "monday tuesday wednesday thursday friday saturday sunday skip pertain year hour am pm"
"""The kinds of word in dateparser's tables that may stand in a date without changing its day."""

_REMARK = re.compile(r"\([^\d()]*\)|\[[A-Za-z][\w/+-]*\]")
_AFTER_MINUTES = (
    r"(?:[:.]?[0-6]\d(?:[.,]\d+)?)?(?!\d)(?: ?(?P<half>(?i:[ap]\.?m\b\.?)))?"
    r"(?: ?(?:GMT|UTC)?(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?![\d/.-]))?"
    r"(?: ?(?P<zone>Z|[A-Z]{3,5})\b)?"
)
_HOUR, _MINUTE = r"(?P<hour>[01]?\d|2[0-4])", r"(?P<minute>[0-5]\d)"
_CLOCKS = [
    re.compile(rf"(?:(?<=\d)T|(?<=\d{{4}}):|(?<![\d:])){_HOUR}:{_MINUTE}{_AFTER_MINUTES}"),
    re.compile(rf"(?<=\d)T(?=\d{{4}}){_HOUR}{_MINUTE}{_AFTER_MINUTES}"),
    # 14.30 and 14h30 are times only after a date.
    regex.compile(rf"(?<=(?:\d\D+\d|\d{{8}}).*) {_HOUR}[.h]{_MINUTE}{_AFTER_MINUTES}(?![./-]\d)"),
]
_WORD = regex.compile(r"[\p{L}\p{M}]+")
_THREE_NUMBERS = re.compile(r"(?<![\d:])(\d+)([./ -]+)(\d\d?)[./ -]+(\d+)(?![\d:])")
_DATE_START = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d")
_CJK_UNITS = str.maketrans("年月日년월일", "-- -- ")
_EXCEL_DAYS = re.compile(r"[2-6]\d{4}(?:\.\d+)?")
_EXCEL_START = datetime.date(1899, 12, 30)
_UNIX_TIME = re.compile(r"(\d{9,10})(?:\d{3}|\.\d+)?")
_LONGEST_DATE = 100
"""In characters, with a weekday, a time and the name of a time zone."""
_YEARS = range(1000, 9999)
_DAY = datetime.timedelta(1)
_IMPLAUSIBLE_SPAN = 3
"""The year is not first if that would spread the dates over this many times as long."""


class Readings(NamedTuple):
    """What a cell may mean.

    Attributes:
        by_language: Its days in each language that it could be in. Empty if it is no date.
        form: The separator of a date in numbers. 4.3.2026 and 3/25/2026 may differ in order.
        offset: Its time zone's offset from UTC, if it names one.
        days_to_utc: What to add to its day to get the day in UTC.
    """

    by_language: tuple[tuple[str, Days], ...] = ()
    form: str = ""
    offset: datetime.timedelta | None = None
    days_to_utc: int = 0


def read_date(cell: str) -> Readings:
    """Find every date that a cell may stand for."""
    if len(cell) > _LONGEST_DATE:
        return Readings()
    text = " ".join(_REMARK.sub(" ", cell).split())
    if _EXCEL_DAYS.fullmatch(text):
        return _read_day(str(_EXCEL_START + int(float(text)) * _DAY))
    if match := _UNIX_TIME.fullmatch(text):
        text = datetime.datetime.fromtimestamp(int(match[1]), datetime.UTC).isoformat()
    clock = next(filter(None, (pattern.search(text) for pattern in _CLOCKS)), None)
    if clock is None:
        return _read_day(text)
    before, after, zone = text[: clock.start()], text[clock.end() :], clock["zone"] or ""
    offset = _named_offset(zone) if zone else None
    # A word in capitals is the month if the date needs it, and else some time zone.
    readings = _read_day(f"{before} {'' if offset is not None else zone} {after}")
    if not readings.by_language:
        readings = _read_day(f"{before} {after}")
    if clock["sign"]:
        size = datetime.timedelta(hours=int(clock["hours"]), minutes=int(clock["minutes"] or 0))
        offset = size if clock["sign"] == "+" else -size
    if offset is None:
        return readings
    hour = int(clock["hour"])
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"][0] in "pP" else 0)
    utc_time = datetime.timedelta(hours=hour, minutes=int(clock["minute"])) - offset
    return readings._replace(offset=offset, days_to_utc=utc_time.days)


def looks_like_date(cell: str) -> bool:
    """Tell whether a cell is a date or starts with one. A bare number could as well be a code."""
    is_number = cell.replace(".", "", 1).isdecimal()
    return bool(_DATE_START.match(cell) or (not is_number and read_date(cell).by_language))


@cache
def _named_offset(zone: str) -> datetime.timedelta | None:
    from dateparser.timezone_parser import pop_tz_offset_from_string

    _, found = pop_tz_offset_from_string(f"0 {zone}")
    # India, Ireland and Israel all call their time IST.
    return found.utcoffset(None) if found and zone != "IST" else None


@lru_cache(maxsize=50_000)
def _read_day(text: str) -> Readings:
    """Read a date that has no time of day, as English or else in every language that fits."""
    text = " ".join(text.translate(_CJK_UNITS).split()).strip("-, ")
    days, form = _read_english(text)
    if any(days):
        return Readings((("en", days),), form)
    found = []
    words = {word.casefold() for word in _WORD.findall(text)}
    if words and re.search(r"\d{4}|\d\D+\d", text):
        for language, vocabulary in _vocabularies().items():
            if words <= vocabulary.keys():
                days, form = _read_english(_translate(text, vocabulary))
                found += [(language, days, form)] if any(days) else []
    if not found:
        return Readings()
    return Readings(tuple((language, days) for language, days, _ in found), found[0][2])


@cache
def _vocabularies() -> dict[str, dict[str, str]]:
    """Map each language's names of months to English, and its filler words to ""."""
    from dateparser.languages.loader import default_loader

    return {
        locale.shortname: {
            word: kind if kind in _MONTHS else ""
            for kind in f"{_FILLERS} {_MONTHS}".split()
            for phrase in locale.info.get(kind, [])
            # A month that is written as "month 3" has no word of its own.
            if kind not in _MONTHS or _WORD.fullmatch(phrase.rstrip("."))
            for word in _WORD.findall(phrase.casefold())
        }
        for locale in default_loader.get_locales()
    }


def _translate(text: str, vocabulary: dict[str, str]) -> str:
    english = _WORD.sub(lambda word: f" {vocabulary[word[0].casefold()]} ", text)
    # A weekday comes first, and may be spelled as a month is, like Spanish "mar".
    english = re.sub(r"^ [a-z]+ (?=\W*\d.*[a-z]|\W*[a-z])", "", english)
    if re.search("[a-z]", english):
        return " ".join(re.findall(r"\w+", english))
    # Without a month's name, no word may stand among the numbers, as the week's does in 2026-W10-3.
    return " ".join(english.split()).strip("-,. ") if _THREE_NUMBERS.search(text) else ""


@lru_cache(maxsize=1000)
def _read_english(text: str) -> tuple[Days, str]:
    """Return a date's days, and its separator if it is written in three numbers."""
    match = _THREE_NUMBERS.search(text)
    if not match or len(match[1]) > 2:
        # Only 26-Mar-05 has two readings here. With the year in full, dateutil needs no order.
        day = _parse(text)
        return (day, day, _parse(text, yearfirst=True)), ""

    def in_order(year: str, month: str, day: str) -> datetime.date | None:
        if len(year) not in (2, 4):
            return None
        found = _parse(f"{text[: match.start()]} {month}/{day}/{year} {text[match.end() :]}")
        # dateutil swaps the day and the month if they do not fit.
        return found if found and (found.month, found.day) == (int(month), int(day)) else None

    a, separator, b, c = match.groups()
    return (in_order(c, b, a), in_order(c, a, b), in_order(a, b, c)), separator.strip() or " "


def _parse(text: str, *, yearfirst: bool = False) -> datetime.date | None:
    """Parse with two defaults, which show whether dateutil had to make up a year or a month."""
    from dateutil.parser import parse

    # In six digits, such as 260305, dateutil would guess the order.
    if not re.search(r"(?<![\w.:])\d{6}(?!\d)", text):
        with suppress(ValueError, ArithmeticError):
            first, second = (
                parse(text, default=day, yearfirst=yearfirst, ignoretz=True).date()
                for day in (datetime.datetime(2000, 1, 1), datetime.datetime(2004, 3, 1))
            )
            return first if first == second else None
    return None


def _is_one_zone(moments: Collection[tuple[datetime.date, datetime.timedelta]]) -> bool:
    """Tell whether some place on earth had each of these offsets on its day."""

    def fits(zone: zoneinfo.ZoneInfo, day: datetime.date, offset: datetime.timedelta) -> bool:
        ends = (datetime.time.min, datetime.time.max)
        return any(zone.utcoffset(datetime.datetime.combine(day, end)) == offset for end in ends)

    if len({offset for _, offset in moments}) <= 1:
        return True
    zones = map(zoneinfo.ZoneInfo, zoneinfo.available_timezones())
    return any(all(fits(zone, day, offset) for day, offset in moments) for zone in zones)


@dataclass
class DateColumn:
    """Reads a column's cells, and then settles what they mean.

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

    def read(self, cell: str, line: int | str) -> Readings | None:
        """Return the readings of a `cell` in this `line`, or None if it is empty."""
        if not cell.strip():
            return None
        readings = read_date(cell)
        where = self.places.setdefault(readings, f"'{cell[:40]}' in line {line}")
        order = _ORDERS.index(self.order) if self.order else None
        if not any(order is None or days[order] for _, days in readings.by_language):
            kind = f"{self.order} date" if readings.by_language else "date"
            raise TMNError(
                f"{self.name}: {where} is no {kind}. Write it as 2024-03-31, or empty it."
            )
        return readings

    def settle(self) -> dict[Readings, datetime.date]:
        """Return the date of each of the readings, once all cells have been read.

        A column of one time zone keeps its local days. One of several gets the days of UTC.
        """
        votes = Counter(language for cell in self.places for language, _ in cell.by_language)
        dates: dict[Readings, datetime.date] = {}
        for form in dict.fromkeys(cell.form for cell in self.places):
            cells = {c: self._choose_language(c, votes) for c in self.places if c.form == form}
            order = _ORDERS.index(self.order) if self.order else self._find_order(cells)
            dates |= {cell: day for cell, days in cells.items() if (day := days[order])}
        # Placeholders such as 0001-01-01T00:00Z say nothing of the zone, and cannot be moved.
        zoned = {cell: day for cell, day in dates.items() if day.year in _YEARS}
        if _is_one_zone({(day, c.offset) for c, day in zoned.items() if c.offset is not None}):
            return dates
        return dates | {cell: day + cell.days_to_utc * _DAY for cell, day in zoned.items()}

    def _choose_language(self, cell: Readings, votes: Counter[str]) -> Days:
        """Read a cell in the language that fits most cells. "listopad" is October or November."""
        most = max(votes[language] for language, _ in cell.by_language)
        found = {days for language, days in cell.by_language if votes[language] == most}
        if len(found) > 1:
            raise TMNError(
                f"{self.name}: {self.places[cell]} is another date in each of several languages. "
                "Write it as 2024-03-31."
            )
        return found.pop()

    def _find_order(self, cells: dict[Readings, Days]) -> int:
        """Find the one order that fits all `cells`, which have the same form."""
        by_order = enumerate(zip(*cells.values(), strict=True))
        fitting = {order: days for order, days in by_order if all(days)}
        if not fitting:
            day_first = next(cell for cell, days in cells.items() if not days[_MONTH_FIRST])
            month_first = next(cell for cell, days in cells.items() if not days[_DAY_FIRST])
            raise TMNError(
                f"{self.name}: {self.places[day_first]} cannot have the month first, and "
                f"{self.places[month_first]} cannot have the day first. Write all dates in one "
                "order."
            )
        spans = {order: max(days) - min(days) for order, days in fitting.items()}
        if _YEAR_FIRST in spans and spans[_YEAR_FIRST] > _IMPLAUSIBLE_SPAN * min(spans.values()):
            del fitting[_YEAR_FIRST]
        for cell, days in cells.items():
            if len({days[order] for order in fitting}) > 1:
                flags = " or ".join(f"--date-order {_ORDERS[order]}" for order in spans)
                raise TMNError(f"{self.name}: {self.places[cell]} is ambiguous. Use {flags}.")
        return min(fitting)
