"""Dividing a file's texts into groups by a column, and into periods by their dates."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...data.dates import DateColumn, Readings
from ...data.labels import Spellings
from ...errors import TMNError, abridge, warn
from ...runtime.decisions import Array

Period = Literal["day", "week", "month", "quarter", "year"]

_DAYS: dict[Period, int] = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365}
_MAX_PERIODS = 24
_STRAYS = ((0.05, 180), (0.25, 3650))
"""Up to this share of the rows at either end are strays, if this many days lie in between."""


@dataclass(frozen=True)
class Parts:
    """A division of some texts. `of_texts` has each text's place in `names`, or -1 for none."""

    names: list[str]
    of_texts: Array


@dataclass(frozen=True)
class Periods(Parts):
    """The periods that have texts, in order.

    Attributes:
        unit: How long each one is.
        days: For each period, the days that have texts, in order.
    """

    unit: Period
    days: list[list[datetime.date]]

    def find_empty(self) -> list[str]:
        """Name the periods between the first and the last that have no text."""
        first, last = self.days[0][0].toordinal(), self.days[-1][-1].toordinal()
        days = map(datetime.date.fromordinal, range(first, last + 1))
        return sorted({period_of(day, self.unit) for day in days} - set(self.names))


def into_groups(spellings: Spellings, keys: Sequence[str], of_texts: Array) -> Parts:
    """Name the groups by their commonest spellings, and put the largest first.

    Args:
        of_texts: Each text's place among the `keys`, which are those of the `spellings`.
    """
    order = np.argsort(-np.bincount(of_texts), kind="stable")
    names = spellings.names()
    return Parts([names[keys[place]] for place in order], np.argsort(order)[of_texts])


def into_periods(
    dates: DateColumn, cells: Sequence[Readings | None], of_texts: Array, unit: Period | None
) -> Periods:
    """Put each text into its period, unless its date is empty or a stray.

    Args:
        of_texts: Each text's place among the distinct `cells` that `dates` has read.
    """
    days = dates.settle()
    sizes = dict(zip(cells, np.bincount(of_texts).tolist(), strict=True))
    if not days:
        raise TMNError(f"{dates.name}: the column '{dates.column}' is empty. Check --date-column.")
    stray_days = find_strays(list(days.values()), [sizes[cell] for cell in days])
    if strays := [cell for cell, day in days.items() if day in stray_days]:
        warn(
            f"{dates.name}: {sum(sizes[cell] for cell in strays):,} row(s) are dated far from all "
            f"others, and are in no period: {abridge(dates.places[cell] for cell in strays)}. Mend "
            "them if they count."
        )

    kept = sorted(set(days.values()) - stray_days)
    unit = unit or choose_period(kept)
    by_name: dict[str, list[datetime.date]] = {}
    for day in kept:
        by_name.setdefault(period_of(day, unit), []).append(day)
    places = {day: place for place, own in enumerate(by_name.values()) for day in own}
    of_cells = np.array([places.get(days[cell], -1) if cell else -1 for cell in cells])
    return Periods(list(by_name), of_cells[of_texts], unit, list(by_name.values()))


def find_strays(days: Sequence[datetime.date], sizes: Sequence[int]) -> set[datetime.date]:
    """Find days such as 1970-01-01, which a gap longer than the bulk's whole span parts from it.

    Args:
        sizes: The number of rows on each of the `days`.
    """
    rows = np.sort(np.repeat([day.toordinal() for day in days], sizes))
    for share, least_gap in _STRAYS:
        margin = round(share * (len(rows) - 1))
        first, last = rows[margin], rows[-1 - margin]
        gaps = np.flatnonzero(np.diff(rows) > max(last - first, least_gap)) + 1
        rows = next(part for part in np.split(rows, gaps) if first in part)
    return {day for day in days if not rows[0] <= day.toordinal() <= rows[-1]}


def choose_period(days: Sequence[datetime.date]) -> Period:
    """Choose the shortest period that divides these days into few enough for one page."""
    span = (max(days) - min(days)).days
    return next((name for name, size in _DAYS.items() if span < _MAX_PERIODS * size), "year")


def period_of(day: datetime.date, period: Period) -> str:
    """Name a day's period so that the names sort by time. A week is named after its Monday."""
    if period == "quarter":
        return f"{day.year}-Q{(day.month + 2) // 3}"
    if period == "week":
        day -= datetime.timedelta(day.weekday())
    return day.isoformat()[: {"year": 4, "month": 7}.get(period, 10)]
