"""Columns of categories, such as a channel or a department, as evidence for the labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .decisions import Array
from .labels import label_key
from .objects import as_rows
from .text import without_surrogates

Features = dict[str, Any]
"""One text's value in each column."""
FEATURES_KEY: Any = ("._.", "features", None, None)
"""Where a Doc's `user_data` has `doc._.features`."""


@dataclass(frozen=True)
class FeatureColumn:
    """How often each label's training texts had each value of a column, as in naive Bayes.

    Attributes:
        values: As `value_key` spells them.
        counts: (values, labels).
        totals: The number of texts with each value.
        smoothing: Each label counts as if it had this many more texts, with the values of all.
    """

    name: str
    values: list[str]
    counts: list[list[float]]
    totals: list[float]
    smoothing: float

    def weigh(self, rows: Sequence[Features], n_labels: int, multi_label: bool) -> Array:
        """Find the (texts, labels) log likelihood ratios. An unknown value's are 0."""
        table = np.zeros((len(self.values) + 1, n_labels), np.float32)
        if self.values:
            table[:-1] = self._for - self._against if multi_label else self._for
        return table[[self._places.get(value_of(row, self.name), -1) for row in rows]]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {value: place for place, value in enumerate(self.values)}

    @cached_property
    def _for(self) -> Array:
        return self._log_ratios(np.array(self.counts))

    @cached_property
    def _against(self) -> Array:
        return self._log_ratios((np.array(self.totals)[:, None] - self.counts).clip(min=0))

    def _log_ratios(self, counts: Array) -> Array:
        """Compute log P(value | label) - log P(value)."""
        shares = np.array(self.totals)[:, None] / sum(self.totals)
        likelihoods = (counts + self.smoothing * shares) / (counts.sum(0) + self.smoothing)
        return np.log(likelihoods / shares)


def value_key(cell: Any) -> str:
    """Make the key that all spellings of a value share. A missing value's is empty."""
    return "" if cell is None else label_key(without_surrogates(str(cell)))


def value_of(row: Features, column: str) -> str:
    """Find the key of a row's value in a column, whose name may be in another case."""
    if column in row:
        return value_key(row[column])
    wanted = label_key(column)
    return next((value_key(cell) for name, cell in row.items() if label_key(name) == wanted), "")


def read_features(*docs: Any) -> Features:
    """Read `doc._.features` of the first of these Docs for which that is a dict with values."""
    for doc in docs:
        features = doc.user_data.get(FEATURES_KEY)
        if isinstance(features, Mapping) and features:
            return next(as_rows([features]))
    return {}
