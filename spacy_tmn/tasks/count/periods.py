"""From a file's dates to its periods."""

import datetime
from collections.abc import Hashable, Sequence
from typing import Literal

import numpy as np

from ...data.dates import DateColumn
from ...errors import abridge, warn
from .traffic import Traffic

Period = Literal["day", "week", "month", "quarter", "year"]

_DAYS: dict[Period, int] = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365}
_MAX_PERIODS = 24
_STRAYS = ((0.05, 180), (0.25, 3650))
"""Up to this share of the rows at either end are strays, if this many days lie in between."""


def name_periods(
    traffic: Traffic, dates: DateColumn, period: Period | None
) -> tuple[dict[Hashable, str], dict[str, list[str]]]:
    """The period of each dated key of `traffic.by_date`, and each period's days, in order."""
    days = dates.settle()
    sizes = {key: int(traffic.by_date[key][0]) for key in days}
    strays = find_strays(list(days.values()), list(sizes.values()))
    if keys := [key for key, day in days.items() if day in strays]:
        warn(
            f"{dates.name}: {sum(sizes[key] for key in keys):,} row(s) are dated far from all "
            f"others, and are in no period: {abridge(dates.places[key] for key in keys)}. Mend "
            "them if they count."
        )
        days = {key: day for key, day in days.items() if day not in strays}
    period = period or choose_period(list(days.values()))
    spans: dict[str, list[str]] = {}
    for day in sorted(days.values()):
        spans.setdefault(period_of(day, period), []).append(day.isoformat())
    return {key: period_of(day, period) for key, day in days.items()}, spans


def find_strays(days: Sequence[datetime.date], sizes: Sequence[int]) -> set[datetime.date]:
    """The days, such as 1970-01-01, that a gap longer than the bulk's whole span parts from it.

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
    """The shortest period that divides these days into few enough for one page."""
    span = (max(days) - min(days)).days
    return next((name for name, size in _DAYS.items() if span < _MAX_PERIODS * size), "year")


def period_of(day: datetime.date, period: Period) -> str:
    """A name that sorts by time. A week is named after its Monday."""
    if period == "quarter":
        return f"{day.year}-Q{(day.month + 2) // 3}"
    start = day - datetime.timedelta(day.weekday() * (period == "week"))
    return start.isoformat()[: {"year": 4, "month": 7}.get(period, 10)]
