"""How often labels are right, and whether their probabilities can be believed.

`gold` is a (texts, labels) array of 1, 0, and NaN for unknown. Unknown cells count nowhere.
"""

from typing import Any

import numpy as np

from ..runtime.decisions import Mask
from .intervals import bootstrap, share_interval
from .predictions import Array

_N_BINS = 15


def one_hot(columns: Array, n_labels: int) -> Mask:
    """A (texts, labels) mask, from the number of each text's label."""
    return np.arange(n_labels) == np.asarray(columns)[:, None]


def label_scores(gold: Array, chosen: Mask, labels: list[str]) -> dict[str, Any]:
    """Accuracy, micro and macro F1, and each label's scores.

    A text is accurate if all its known labels are right. As in the component's scorer, a
    label that is never true and never chosen is left out, since it would count as an F1 of 0.
    """
    true, chosen = gold == 1, chosen & ~np.isnan(gold)
    hits, n_true, n_chosen = (true & chosen).sum(0), true.sum(0), chosen.sum(0)
    per_label: dict[str, Any] = {
        labels[column]: {
            "precision": _ratio(hits[column], n_chosen[column]),
            "recall": _ratio(hits[column], n_true[column]),
            "f1": _ratio(2 * hits[column], n_true[column] + n_chosen[column]),
            "support": int(n_true[column]),
            "recall_interval": share_interval(hits[column], n_true[column]),
            "n_chosen": int(n_chosen[column]),
            "precision_interval": share_interval(hits[column], n_chosen[column]),
        }
        for column in np.flatnonzero(n_true + n_chosen)
    }
    return {
        "accuracy": accuracy(gold, chosen),
        "macro_f1": _ratio(sum(row["f1"] for row in per_label.values()), len(per_label)),
        "micro_f1": micro_f1(gold, chosen),
        "per_label": per_label,
    }


def exact_matches(gold: Array, chosen: Mask) -> Mask:
    """For each labelled text, whether all its known labels are right."""
    unknown = np.isnan(gold)
    return np.asarray(((chosen == (gold == 1)) | unknown).all(1))[~unknown.all(1)]


def accuracy(gold: Array, chosen: Mask) -> float:
    right = exact_matches(gold, chosen)
    return _ratio(right.sum(), len(right))


def accuracy_interval(gold: Array, chosen: Mask) -> list[float]:
    right = exact_matches(gold, chosen)
    return share_interval(right.sum(), len(right))


def f1_intervals(gold: Array, chosen: Mask) -> dict[str, list[float]]:
    """The 95% intervals of micro and macro F1. Every text must have a known label."""
    true, chosen, n_labels = gold == 1, chosen & ~np.isnan(gold), gold.shape[1]
    counts = np.hstack([2 * (true & chosen), true.astype(np.int8) + chosen]).astype(np.int8)

    def micro(sums: Array) -> Array:
        return sums[:, :n_labels].sum(1) / sums[:, n_labels:].sum(1).clip(min=1)

    def macro(sums: Array) -> Array:
        hits, sizes = sums[:, :n_labels], sums[:, n_labels:]
        return (hits / sizes.clip(min=1)).sum(1) / (sizes > 0).sum(1).clip(min=1)

    return {
        "micro_f1_interval": bootstrap(counts, micro),
        "macro_f1_interval": bootstrap(counts, macro),
    }


def micro_f1(gold: Array, chosen: Mask) -> float:
    n_true, n_chosen = (gold == 1).sum(), (chosen & ~np.isnan(gold)).sum()
    return _ratio(2 * (chosen & (gold == 1)).sum(), n_true + n_chosen)


def confusion_cells(gold: Array, chosen: Mask) -> dict[tuple[int, int], list[int]]:
    """The texts in each (true, chosen) cell of a confusion matrix.

    With several labels a text, each missed label is paired with each wrongly chosen one.
    The column after the last label stands for "none", where there is nothing to pair with.
    """
    none = [gold.shape[1]]
    cells: dict[tuple[int, int], list[int]] = {}
    for text, column in np.argwhere(chosen & (gold == 1)).tolist():
        cells.setdefault((column, column), []).append(text)
    missed, extra = ~chosen & (gold == 1), chosen & (gold == 0)
    for text in np.flatnonzero((missed | extra).any(1)).tolist():
        for row in np.flatnonzero(missed[text]).tolist() or none:
            for column in np.flatnonzero(extra[text]).tolist() or none:
                cells.setdefault((row, column), []).append(text)
    return cells


def calibration_error(probs: Array, gold: Array, chosen: Mask) -> float | None:
    """The expected calibration error of the chosen labels, in 15 bins of equal width.

    Labels that were not chosen are left out, since most are plainly false and would hide the error.
    """
    judged = chosen & ~np.isnan(gold)
    if not judged.any():
        return None
    confidence = probs[judged]
    bins = np.minimum(confidence * _N_BINS, _N_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - gold[judged])).sum() / judged.sum())


def abstention_scores(gold: Array, given: Mask) -> dict[str, Any]:
    """The share of the texts that get a label, and the share of those labels that is right."""
    labelled, judged = ~np.isnan(gold).all(1), given & ~np.isnan(gold)
    n_routed, n_right = given[labelled].any(1).sum(), (gold[judged] == 1).sum()
    return {
        "coverage": _ratio(n_routed, labelled.sum()),
        "coverage_interval": share_interval(n_routed, labelled.sum()),
        "n_given": int(judged.sum()),
        "precision": float(n_right / judged.sum()) if judged.any() else None,
        "precision_interval": share_interval(n_right, judged.sum()),
    }


def given_precisions(gold: Array, given: Mask, labels: list[str]) -> dict[str, dict[str, Any]]:
    """For each label that is given at all, how often, and how often rightly."""
    n_given, n_right = (given & ~np.isnan(gold)).sum(0), (given & (gold == 1)).sum(0)
    return {
        labels[column]: {
            "n_given": int(n_given[column]),
            "precision": float(n_right[column] / n_given[column]),
            "precision_interval": share_interval(n_right[column], n_given[column]),
        }
        for column in np.flatnonzero(n_given)
    }


def precision_curve(probs: Array, gold: Array, chosen: Mask) -> tuple[Array, Array, Array]:
    """Each confidence, from the highest, with how many labels reach it and how many are right."""
    judged = chosen & ~np.isnan(gold)
    levels, places = np.unique(-probs[judged], return_inverse=True)
    return -levels, np.bincount(places).cumsum(), np.bincount(places, gold[judged]).cumsum()


def coverage_curve(
    probs: Array, gold: Array, chosen: Mask, n_points: int = 100
) -> list[dict[str, float]]:
    """`abstention_scores` at evenly spread values of `min_confidence`, from the highest."""
    levels, n, right = precision_curve(probs, gold, chosen)
    if not len(levels):
        return []
    cuts = np.unique(np.searchsorted(n, np.linspace(0, n[-1], n_points + 1)[1:]))
    surest = np.where(chosen, probs, -1).max(1)[~np.isnan(gold).all(1)]
    return [
        {
            "min_confidence": float(levels[cut]),
            "coverage": float((surest >= levels[cut]).mean()),
            "precision": float(right[cut] / n[cut]),
        }
        for cut in cuts
    ]


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0
