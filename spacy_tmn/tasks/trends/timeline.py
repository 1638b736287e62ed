"""A file's counts and sampled texts, period by period."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...data.dates import DateColumn
from ...errors import TMNError
from ...runtime.decisions import Array, Mask
from ..count.periods import Period, name_periods
from ..count.traffic import Sampled, Traffic, add_up


@dataclass(frozen=True)
class Timeline:
    """A file's periods, in order.

    Attributes:
        days: Each period's days, by its name. Against a baseline they are empty.
        counts: (periods, columns), of the `traffic`'s columns.
        periods: The period of each text of the `sample`.
        rates: The chance that a text of each period is in the `sample`.
    """

    traffic: Traffic
    days: dict[str, list[str]]
    counts: Array
    sample: list[Sampled]
    periods: Array
    rates: Array

    @cached_property
    def marks(self) -> Mask:
        return np.array([item.marks for item in self.sample])


def against(baseline: Traffic, new: Traffic) -> Timeline:
    sides = (baseline, new)
    return Timeline(
        new,
        {"baseline": [], "new": []},
        np.array([side.by_date[None] for side in sides]),
        baseline.sample + new.sample,
        np.arange(2).repeat([len(side.sample) for side in sides]),
        np.array([len(side.sample) / side.n_texts for side in sides]),
    )


def along(traffic: Traffic, dates: DateColumn, period: Period | None) -> Timeline:
    names, days = name_periods(traffic, dates, period)
    if len(days) < 2:
        raise TMNError(f"{dates.name}: all dates are in one period. Use --period or --baseline.")
    counts: dict[str, Array] = {}
    add_up(counts, names.values(), map(traffic.by_date.__getitem__, names))
    sample = [s for s in traffic.sample if s.when in names]
    places = {k: n for n, k in enumerate(days)}
    return Timeline(
        traffic,
        days,
        np.array([counts[name] for name in days]),
        sample,
        np.array([places[names[item.when]] for item in sample]),
        np.full(len(days), len(traffic.sample) / traffic.n_texts),
    )
