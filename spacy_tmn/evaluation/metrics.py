"""All the scores of a classifier, as `spacy-tmn evaluate` writes them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..runtime.decisions import top_label
from ..runtime.labels import group_labels, match_labels
from ..runtime.model import Model
from .intervals import paired_test, share_interval
from .predictions import Predictions
from .renaming import Renaming
from .scores import (
    abstention_scores,
    accuracy,
    accuracy_interval,
    calibration_error,
    confusion_cells,
    exact_matches,
    f1_intervals,
    given_precisions,
    label_scores,
    micro_f1,
)

SIGNIFICANT = 0.05


def measure(predictions: Predictions, model: Model) -> dict[str, Any]:
    """Score the predictions for the texts that the model was not trained on, if there are any.

    Accuracy and F1 are those of each text's best labels, even where the model abstains.
    Coverage and precision are those of the labels that it gives.
    """
    calibration, everything = model.calibration, predictions.select(predictions.labelled)
    predictions = predictions.select(predictions.scored)
    given = given_precisions(predictions.gold, predictions.given, predictions.labels)
    gold, best = predictions.gold, predictions.best
    names = [*predictions.labels, None]
    cells = sorted(confusion_cells(gold, best).items(), key=lambda cell: (-len(cell[1]), cell[0]))
    scores = label_scores(gold, best, predictions.labels)
    per_label = scores.pop("per_label")
    if model.head:
        scores["encoder_share"] = calibration.encoder_share(predictions.parts, model.multi_label)
    return {
        "n_texts": int(predictions.labelled.sum()),
        "multi_label": predictions.multi_label,
        "n_seen": int(everything.seen.sum()),
        **scores,
        "accuracy_interval": accuracy_interval(gold, best),
        **f1_intervals(gold, best),
        "all_texts": {
            "n_texts": len(everything.texts),
            "accuracy": accuracy(everything.gold, everything.best),
            "accuracy_interval": accuracy_interval(everything.gold, everything.best),
            "micro_f1": micro_f1(everything.gold, everything.best),
        },
        "ece": calibration_error(predictions.probs, gold, best),
        **abstention_scores(gold, predictions.given),
        "target_precision": calibration.precision,
        "min_confidence": calibration.min_confidence,
        "temperature": calibration.temperature,
        "per_label": per_label,
        "per_label_given": given,
        "below_target": [
            label
            for label, row in given.items()
            if row["precision"] < calibration.least_precision(label)
        ],
        "label_targets": {
            label: target_scores(predictions, label)
            | {
                "target_recall": calibration.recall.get(label),
                "target_precision": calibration.label_precision.get(label),
            }
            for label in calibration.recall | calibration.label_precision
        },
        "confusions": [
            {"true": names[true], "predicted": names[chosen], "count": len(texts)}
            for (true, chosen), texts in cells
            if true != chosen
        ],
        **(parent_scores(predictions, model.parents) if model.parents else {}),
    }


def target_scores(predictions: Predictions, label: str) -> dict[str, Any]:
    """Score the labels that are given: one label's recall and precision, and the others' recall."""
    gold, given, own = predictions.gold, predictions.given, predictions.labels.index(label)
    n_true, n_right = (gold == 1).sum(0), (given & (gold == 1)).sum(0)
    n_given = (given & ~np.isnan(gold))[:, own].sum()
    scores: dict[str, Any] = {"support": int(n_true[own]), "n_given": int(n_given)}
    for key, part, whole in [
        ("recall", n_right[own], n_true[own]),
        ("precision", n_right[own], n_given),
        ("others_recall", n_right.sum() - n_right[own], n_true.sum() - n_true[own]),
    ]:
        scores[key] = float(part / whole) if whole else None
        scores[f"{key}_interval"] = share_interval(part, whole)
    return scores


def parent_scores(predictions: Predictions, parents: Mapping[str, str]) -> dict[str, Any]:
    """The main scores at the level of the labels' parents, each under a key with "parent"."""
    names, members = group_labels(predictions.labels, parents)
    gold, best = predictions.gold @ members, predictions.best @ members > 0
    given = np.array(predictions.predicted_parent, object)[:, None] == np.array(names, object)
    scores = label_scores(gold, best, names) | abstention_scores(gold, given)
    scores |= {"accuracy_interval": accuracy_interval(gold, best)} | f1_intervals(gold, best)
    own = {"per_parent": scores.pop("per_label"), "parents": dict(parents)}
    return {f"parent_{key}": value for key, value in scores.items()} | own


def scores_by(predictions: Predictions, values: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Score the texts of each of their `values` in some column, from the commonest.

    Spellings of one value are merged under the commonest, as those of a label are.
    """
    spellings = match_labels([value for value, _ in Counter(values).most_common()], known=())
    scored, column = predictions.scored, np.array([spellings[value] for value in values], object)
    return {
        value: main_scores(predictions.select(scored & (column == value)))
        for value, _ in Counter(column[scored]).most_common()
    }


def main_scores(predictions: Predictions) -> dict[str, Any]:
    """The number of texts, their accuracy with its interval, and their F1."""
    gold, best = predictions.gold, predictions.best
    scores = label_scores(gold, best, predictions.labels)
    del scores["per_label"]
    return {"n_texts": len(gold), **scores, "accuracy_interval": accuracy_interval(gold, best)}


def on_shared_labels(
    ours: Predictions, theirs: Predictions, renaming: Renaming
) -> tuple[Predictions, Predictions, dict[str, Any]]:
    """Put two models' best labels on equal terms, and say what that leaves out.

    Only texts with a label that both models have keep their gold. The file cannot judge a label
    that one model lacks and no row has. If there is one, each model chooses among the shared labels
    alone, since a second chance for only one of them would flatter it.

    Args:
        ours: With the file's gold.
        theirs: For the same texts.
        renaming: Of their labels.
    """
    own, other = ours.labels[: ours.logits.shape[1]], renaming.apply(theirs.labels)
    labels = ours.labels
    is_shared = np.isin(labels, own) & np.isin(labels, other)
    is_judged = is_shared | (ours.gold == 1).any(0)
    if not set(np.array(labels)[is_judged]).issuperset([*own, *other]):
        is_judged = is_shared
    gold = ours.gold.copy()
    if ours.multi_label:
        gold[:, ~is_shared] = np.nan
    else:
        gold[~(gold[:, is_shared] == 1).any(1)] = np.nan

    def choose(found: Predictions, renaming: Renaming) -> Predictions:
        matrix = renaming.matrix(found.labels, labels) * is_judged
        best = found.best if found.multi_label else top_label(found.probs * matrix.any(1))
        return replace(ours, gold=gold, best=best @ matrix > 0, seen=found.seen)

    pair = choose(ours, Renaming()), choose(theirs, renaming)
    left_out = {
        "own_labels": [label for label in own if label not in other],
        "other_labels": [label for label in other if label not in own],
        "n_left_out": int(ours.labelled.sum() - pair[0].labelled.sum()),
    }
    return *pair, left_out


def compare_predictions(ours: Predictions, theirs: Predictions) -> dict[str, Any]:
    """Compare two models on the texts that neither was trained on, or on all if none is left.

    Args:
        ours, theirs: From `on_shared_labels`.
    """
    both = ours.labelled & ~ours.seen & ~theirs.seen
    pair = [found.select(both if both.any() else ours.labelled) for found in (ours, theirs)]
    right, other = (exact_matches(found.gold, found.best) for found in pair)
    first, second = (label_scores(p.gold, p.best, p.labels)["per_label"] for p in pair)
    test = paired_test(right, other)
    changes = [
        {
            "label": label,
            "f1": row["f1"],
            "other_f1": second[label]["f1"],
            "support": row["support"],
        }
        for label, row in first.items()
        if row["support"] and label in second and row["f1"] != second[label]["f1"]
    ]
    return {
        "n_texts": len(right),
        "all_seen": not both.any(),
        "accuracy": float(right.mean()),
        "accuracy_interval": accuracy_interval(pair[0].gold, pair[0].best),
        "other_accuracy": float(other.mean()),
        "other_accuracy_interval": accuracy_interval(pair[1].gold, pair[1].best),
        **test,
        "is_worse": test["difference"] < 0 and test["p"] < SIGNIFICANT,
        "changed_labels": sorted(changes, key=lambda row: -abs(row["f1"] - row["other_f1"])),
    }
