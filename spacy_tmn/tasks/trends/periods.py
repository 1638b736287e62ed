"""Counts by period, and which of them have changed by more than chance."""

import datetime
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ...evaluation.intervals import share_interval

Period = Literal["day", "week", "month", "quarter", "year"]
Counts = Counter[tuple[str, str]]
"""Texts by kind and name, such as ("labels", "billing"). `TOTAL` counts them all."""
TOTAL = ("texts", "all")

_DAYS: dict[Period, int] = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365}
_MAX_PERIODS = 24
_SIGNIFICANT = 0.05
_STRAYS = ((0.05, 180), (0.25, 3650))
"""Up to this share of the rows at either end are strays, if this many days lie in between."""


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


def summarize(name: str, counts: Counts) -> dict[str, Any]:
    """A period's number of texts, and its shares of them by kind and name."""
    row: dict[str, Any] = {"period": name, "n_texts": counts[TOTAL], "labels": {}, "topics": {}}
    for (kind, item), n in sorted(counts.items()):
        if kind in ("labels", "topics"):
            row[kind][item] = n / counts[TOTAL]
        elif (kind, item) != TOTAL:
            row[kind] = n / counts[TOTAL]
    return row


def find_changes(before: Counts, after: Counts) -> list[dict[str, Any]]:
    """The shares that differ in Fisher's exact test, with Holm's correction for their number."""
    from scipy.stats import hypergeom

    keys, n_before, n_after = sorted({*before, *after} - {TOTAL}), before[TOTAL], after[TOTAL]
    old, new = (np.array([counts[key] for key in keys]) for counts in (before, after))
    chance = hypergeom(n_before + n_after, old + new, n_after)
    p = np.minimum(1, 2 * np.minimum(chance.cdf(new), chance.sf(new - 1)))
    changes = []
    for rank, place in enumerate(np.argsort(p, kind="stable")):
        if p[place] >= _SIGNIFICANT / (len(keys) - rank):
            break
        changes.append(
            dict(zip(("kind", "name"), keys[place], strict=True))
            | _share("before", old[place], n_before)
            | _share("after", new[place], n_after)
            | {"p": float(p[place])}
        )
    return sorted(changes, key=lambda change: -abs(change["after"] - change["before"]))


def _share(name: str, n: int, total: int) -> dict[str, Any]:
    return {name: float(n / total), f"{name}_interval": share_interval(n, total)}
