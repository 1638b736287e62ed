"""Counting the values of feature columns, and asking about a column that should not be one."""

from collections import Counter, defaultdict

import numpy as np

from ..errors import TMNError, warn
from ..runtime.decisions import Array, Mask
from ..runtime.features import FeatureColumn, value_of
from ..runtime.labels import label_key, round_gold
from .dataset import Dataset
from .privacy import MIN_TEXTS, may_store_value
from .settings import Recipe

_SMOOTHINGS = np.geomspace(0.01, 10_000, 61)
_LEAST_SHARED = 0.25
"""A column is taken for an id if less than this share of its cells have a value that recurs."""
_GIVEN_AWAY, _SUSPECT = 0.95, 0.8
"""The shares of a blind guess's errors that a column alone may avoid: at all, and unremarked."""


def count_features(data: Dataset, rows: Mask, settings: Recipe) -> list[FeatureColumn]:
    """Count each feature column's values by label, in the labelled ones of these `rows`.

    The counts of a model to go on from are added, as far as its texts are not among the rows.
    """
    saved = settings.saved.features if settings.saved else []
    names = {label_key(name): name for name in settings.feature_columns}
    names |= {label_key(column.name): column.name for column in saved}
    if not names:
        return []
    labelled = np.flatnonzero(rows & data.is_real & data.labelled)
    start, columns = settings.start, []
    earlier = {column.name: column for column in start.features} if start else {}
    for name in names.values():
        counts: dict[str, Array] = defaultdict(lambda: np.zeros(len(data.labels) + 1))
        groups = _group(data, labelled, name)
        if start and (old := earlier.get(name)):
            again = data.hashes[[row for group in groups.values() for row in group]]
            weight = 1 - np.isin(start.trained_on, again.astype(np.uint32)).mean()
            for value, of_labels, total in zip(old.values, old.counts, old.totals, strict=True):
                counts[value][: len(of_labels)] += weight * np.array(of_labels)
                counts[value][-1] += weight * total
        for value, group in groups.items():
            if value in counts or may_store_value(value, data.cleaned(np.array(group))):
                counts[value] += [*np.nansum(data.gold[group], 0), len(group)]
        values = sorted(value for value, row in counts.items() if row[-1] >= 1)
        table = np.array([counts[value] for value in values]).reshape(-1, len(data.labels) + 1)
        cells, totals = table[:, :-1], table[:, -1]
        smoothing = _fit_smoothing(cells, totals)
        columns.append(FeatureColumn(name, values, cells.tolist(), totals.tolist(), smoothing))
    return columns


def _group(data: Dataset, rows: Array, column: str) -> dict[str, list[int]]:
    """List the rows that have each value of a column."""
    groups = defaultdict(list)
    for row in rows.tolist():
        groups[value_of(data.features[row], column)].append(row)
    groups.pop("", None)
    return groups


def _fit_smoothing(counts: Array, totals: Array) -> float:
    """Choose the smoothing under which the (values, labels) counts are likeliest.

    This is empirical Bayes for a Dirichlet prior. For a column of noise it is so large that no
    evidence is left.
    """
    from scipy.special import gammaln

    shares = totals[:, None] / totals.sum()

    def log_likelihood(smoothing: float) -> float:
        of_cells = gammaln(counts + smoothing * shares) - gammaln(smoothing * shares)
        of_labels = gammaln(counts.sum(0) + smoothing) - gammaln(smoothing)
        return float(of_cells.sum() - of_labels.sum())

    return float(max(_SMOOTHINGS[::-1], key=log_likelihood))


def check_features(data: Dataset, settings: Recipe) -> None:
    """Ask about each new feature column that is empty, is an id, or gives the label away."""
    known = {label_key(column.name) for column in settings.saved.features} if settings.saved else ()
    rows = np.flatnonzero(data.is_real & data.labelled)
    for name in (name for name in settings.feature_columns if label_key(name) not in known):
        groups = list(_group(data, rows, name).values())
        shared = [group for group in groups if len(group) >= MIN_TEXTS]
        n_filled, n_shared = sum(map(len, groups)), sum(map(len, shared))
        if not groups:
            raise TMNError(
                f"No labelled row has a value for the feature column '{name}'. Fill it in (for a "
                "Doc, in doc._.features), or leave out --feature-column."
            )
        if n_shared < _LEAST_SHARED * n_filled:
            raise TMNError(
                f"Is the column '{name}' an id, a date or free text? It has {len(groups):,} values "
                f"in {n_filled:,} labelled rows, and a value is evidence only if {MIN_TEXTS} texts "
                "share it. Give --feature-column a column of categories."
            )
        others = np.setdiff1d(rows, np.concatenate(shared)).tolist()
        n_errors = sum(_count_minority(data, group) for group in [*shared, others])
        n_blind_errors = _count_minority(data, rows.tolist())
        avoided = 1 - n_errors / n_blind_errors if n_blind_errors else 0
        question = (
            f"Is the column '{name}' filled in after the label is known? It alone gives the label "
            f"of {1 - n_errors / len(rows):.1%} of the rows. If so, leave out --feature-column, "
            "since new texts will lack it."
        )
        if avoided >= _GIVEN_AWAY:
            raise TMNError(f"{question} If not, look the label up in it: that needs no model.")
        if avoided >= _SUSPECT:
            warn(question)


def _count_minority(data: Dataset, rows: list[int]) -> int:
    """Count the rows whose labels are not the commonest among them."""
    true = round_gold(data.gold[rows], multi_label=data.multi_label) == 1
    return len(rows) - max(Counter(map(bytes, true)).values(), default=0)
