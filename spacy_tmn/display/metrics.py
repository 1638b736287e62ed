"""Scores and confusions in words and tables, for the terminal and for the report."""

from typing import Any

import numpy as np
from rich.console import Group
from rich.table import Table

from ..errors import abridge
from ..evaluation.metrics import SIGNIFICANT
from ..evaluation.predictions import Predictions
from ..evaluation.scores import confusion_cells
from .terminal import make_table, plain, shorten

_MAX_LABELS = 20
_MAX_CONFUSIONS = 5
_MAX_CHANGES = 10
_MANY_MISSING = 0.05
_TEXT_CHARS = 200
_N_PAIRS = 15
_TEXTS_A_PAIR = 50
_MAX_MAP_LABELS = 80
_MAX_MATRIX_LABELS = 20
"""A larger confusion matrix cannot be read."""

Line = tuple[str, str, str]
"""A score's name, its value, and what it means."""


def interval(scores: dict[str, Any], key: str) -> str:
    low, high = scores[f"{key}_interval"]
    return f"{low:.1%} to {high:.1%}"


def with_interval(scores: dict[str, Any], key: str) -> str:
    """The score under `key` with its interval, such as "93.1% (90.2% to 95.2%)"."""
    return "none" if scores[key] is None else f"{scores[key]:.1%} ({interval(scores, key)})"


def describe_scores(metrics: dict[str, Any]) -> str:
    """The main score of training, in a sentence."""
    name, key = ("Micro F1", "micro_f1") if metrics["multi_label"] else ("Accuracy", "accuracy")
    kind = (
        f"texts, each held out of one of {metrics['folds']} folds"
        if metrics["folds"]
        else "held-out texts"
    )
    return (
        f"{name} {metrics[key]:.1%} on {metrics['n_texts']:,} {kind} "
        f"(95% interval: {interval(metrics, key)}), and macro F1 {metrics['macro_f1']:.1%}."
    )


def describe_random(scores: dict[str, Any]) -> str:
    return (
        f"On the {scores['n_texts']:,} of them that were drawn at random, the accuracy is "
        f"{with_interval(scores, 'accuracy')}. Expect that on new texts."
    )


def describe_seen(metrics: dict[str, Any]) -> str:
    """The warning for a file that has texts which the model was trained on."""
    n_seen, everything = metrics["n_seen"], metrics["all_texts"]
    if n_seen == everything["n_texts"]:
        return (
            f"The model was trained on all {n_seen:,} of these texts, so these scores flatter it "
            "and say nothing about new texts. Score it on texts that it has not seen."
        )
    return (
        f"The model was trained on {n_seen:,} of these {everything['n_texts']:,} texts, so the "
        f"scores are of the other {metrics['n_texts']:,}. On all of them, the accuracy would be "
        f"{with_interval(everything, 'accuracy')}."
    )


def label_lines(metrics: dict[str, Any]) -> list[Line]:
    """The main scores, with the same wording in the terminal and in the report."""

    def line(name: str, key: str, meaning: str, scores: dict[str, Any] = metrics) -> Line:
        if scores[key] is None:
            return name, "none", meaning
        return name, f"{scores[key]:.1%}", f"{meaning}; 95% interval {interval(scores, key)}"

    is_flattered = metrics["n_seen"] == metrics["all_texts"]["n_texts"]
    texts = f"{metrics['n_texts']:,} {'training ' * is_flattered}texts"
    lines = [line("Accuracy", "accuracy", f"of {texts}")]
    if metrics["multi_label"]:
        lines = [
            line("Micro F1", "micro_f1", f"on {texts}"),
            line("Accuracy", "accuracy", "texts with all labels right"),
        ]
    lines.append(line("Macro F1", "macro_f1", "each label counts the same"))
    if metrics["ece"] is not None:
        note = "not calibrated" if metrics["temperature"] == 1 else "confidence against accuracy"
        lines.append(("Calibration error", f"{metrics['ece']:.3f}", note))
    target = metrics["target_precision"]
    if target is not None or metrics["coverage"] < 1:
        asked = "" if target is None else f"; {100 * target:g}% was asked for"
        lines.append(line("Coverage", "coverage", "texts that get a label"))
        lines.append(
            line("Precision", "precision", f"of the {metrics['n_given']:,} labels given{asked}")
        )
    for label, row in metrics["label_targets"].items():
        for key, n_texts in [("recall", row["support"]), ("precision", row["n_given"])]:
            own = row[f"target_{key}"]
            asked = "" if own is None else f"; {100 * own:g}% was asked for"
            lines.append(
                line(f"{key.title()} of {label}", key, f"of {n_texts:,} texts{asked}", row)
            )
    if "encoder_share" in metrics:
        share = f"{metrics['encoder_share']:.1%}"
        lines.append(("Encoder share", share, "texts for which the sentence encoder is run"))
    if "parents" in metrics:
        lines.append(line("Parent accuracy", "parent_accuracy", "the best label's parent is right"))
        lines.append(line("Parent macro F1", "parent_macro_f1", "each parent counts the same"))
    if "parents" in metrics and target is not None:
        lines.append(line("Parent coverage", "parent_coverage", "texts that get at least a parent"))
        lines.append(line("Parent precision", "parent_precision", "of the parents given"))
    return lines


def topic_lines(quality: dict[str, Any]) -> list[Line]:
    note = f"-1 to 1, on {quality['n_reference_texts']:,} texts"
    if quality["n_missing_words"]:
        note += f", which lack {quality['n_missing_words']} of {quality['n_top_words']} top words"
    if quality["n_missing_words"] > _MANY_MISSING * quality["n_top_words"]:
        note += ": too few texts to judge by"
    return [
        ("Topic NPMI", f"{quality['npmi']:.3f}", note),
        ("Topic diversity", f"{quality['diversity']:.2f}", "share of top words that are distinct"),
        ("Topic C_V", f"{quality['c_v']:.3f}", "0 to 1; not to be read without the other two"),
    ]


def metrics_tables(metrics: dict[str, Any], *, with_topics: bool) -> Group:
    """Show the scores of the labels and, if there are none or they are asked for, of the topics."""
    summary = make_table("Score", "Value", "", numbers=["Value"])
    lines = label_lines(metrics) if "accuracy" in metrics else []
    for name, value, note in lines + topic_lines(metrics["topics"]) * (with_topics or not lines):
        summary.add_row(plain(name), plain(value, "bold"), plain(note, "dim"))
    if not lines:
        return Group(summary)
    parts: list[Table | str] = [summary, "", _per_label(metrics["per_label"])]
    if "parents" in metrics:
        parts += ["", _per_label(metrics["per_parent"], "Parent")]
    if "by" in metrics:
        parts += ["", _by_value(metrics["by"])]
    if metrics["target_precision"] is not None:
        parts += ["", _given(metrics)]
    if metrics["confusions"]:
        confusions = make_table("True label", "Taken for", "Texts", numbers=["Texts"])
        for cell in metrics["confusions"][:_MAX_CONFUSIONS]:
            true, predicted = (plain(cell[key] or "(none)") for key in ("true", "predicted"))
            confusions.add_row(true, predicted, f"{cell['count']:,}")
        parts += ["", confusions]
    return Group(*parts)


def _by_value(groups: dict[str, dict[str, Any]]) -> Table:
    numbers = ("Accuracy", "Macro F1", "Texts")
    many = f"The {_MAX_LABELS} commonest of {len(groups):,} values"
    table = make_table(many if len(groups) > _MAX_LABELS else "Value", *numbers, numbers=numbers)
    for value, row in list(groups.items())[:_MAX_LABELS]:
        scores = _short_interval(row, "accuracy"), f"{row['macro_f1']:.1%}", f"{row['n_texts']:,}"
        table.add_row(plain(shorten(value, _TEXT_CHARS) or "(empty)"), *scores)
    return table


def _per_label(per_label: dict[str, dict[str, Any]], heading: str = "Label") -> Table:
    numbers = ("Precision", "Recall", "F1", "Texts")
    if len(per_label) > _MAX_LABELS:
        heading = f"The {_MAX_LABELS} weakest of {len(per_label)} {heading.lower()}s"
    table = make_table(heading, *numbers, numbers=numbers)
    for label, row in sorted(per_label.items(), key=lambda item: item[1]["f1"])[:_MAX_LABELS]:
        shares = (_short_interval(row, key) for key in ("precision", "recall"))
        table.add_row(plain(label), *shares, f"{row['f1']:.1%}", f"{row['support']:,}")
    return table


def _given(metrics: dict[str, Any]) -> Table:
    table = make_table("At the cut-off", "Precision", "Given", "", numbers=("Precision", "Given"))
    rows = sorted(metrics["per_label_given"].items(), key=lambda item: item[1]["precision"])
    for label, row in rows[: max(_MAX_LABELS, len(metrics["below_target"]))]:
        note = plain("below the target" if label in metrics["below_target"] else "", "yellow")
        table.add_row(plain(label), _short_interval(row, "precision"), f"{row['n_given']:,}", note)
    return table


def _short_interval(row: dict[str, Any], key: str) -> str:
    low, high = row[f"{key}_interval"]
    return f"{row[key]:.1%} ({100 * low:.0f}-{100 * high:.0f})"


def comparison_table(found: dict[str, Any], name: str, other: str) -> Group:
    """Which of two models is better, as `compare_predictions` found."""
    better = name if found["difference"] > 0 else other
    verdict = (
        f"{better} is better" if found["p"] < SIGNIFICANT else "Neither is better beyond chance"
    )
    texts = "training texts" if found["all_seen"] else "texts that neither was trained on"
    lines = [
        plain(
            f"{verdict}, on {found['n_texts']:,} {texts} (McNemar's test, p = {found['p']:.2g}).",
            "bold",
        ),
        plain(f"{name}: {with_interval(found, 'accuracy')}, alone right on {found['wins']:,}"),
        plain(
            f"{other}: {with_interval(found, 'other_accuracy')}, alone right on {found['losses']:,}"
        ),
    ]
    unshared = [
        f"Only {model} has {abridge(map(repr, labels), _MAX_CHANGES)}."
        for model, labels in [(name, found["own_labels"]), (other, found["other_labels"])]
        if labels
    ]
    if unshared:
        start = "They are compared on the labels that both have"
        start += f", which leaves out {found['n_left_out']:,} texts" * bool(found["n_left_out"])
        hint = ["If a label was renamed or merged, use --rename OLD=NEW."]
        lines.append(plain(" ".join([f"{start}.", *unshared, *hint * bool(found["other_labels"])])))
    numbers = ("F1 of the first", "F1 of the second", "Texts")
    table = make_table("Labels that changed most", *numbers, numbers=numbers)
    for row in found["changed_labels"][:_MAX_CHANGES]:
        scores = (f"{row[key]:.1%}" for key in ("f1", "other_f1"))
        table.add_row(plain(row["label"]), *scores, f"{row['support']:,}")
    return Group(*lines, "", table) if table.rows else Group(*lines)


def shown_columns(predictions: Predictions) -> list[int]:
    """The columns of the labels in use, or of the commonest if there are many, sorted by name."""
    counts = (predictions.gold == 1).sum(0) + predictions.best.sum(0)
    commonest = np.argsort(-counts, kind="stable")[: min(_MAX_MAP_LABELS, np.count_nonzero(counts))]
    return sorted(commonest.tolist(), key=lambda column: predictions.labels[column].casefold())


def describe_confusions(predictions: Predictions) -> dict[str, Any]:
    """The most confused pairs, each in its one or two directions, and the matrix if it is small."""
    names, none = [*predictions.labels, None], len(predictions.labels)
    cells = confusion_cells(predictions.gold, predictions.best)
    wrong: dict[frozenset[int], list[tuple[int, int]]] = {}
    for cell in sorted(cells, key=lambda cell: (-len(cells[cell]), cell)):
        if cell[0] != cell[1]:
            wrong.setdefault(frozenset(cell), []).append(cell)
    ranked = sorted(wrong.values(), key=lambda pair: -sum(len(cells[cell]) for cell in pair))
    pairs = [
        [
            {
                "true": names[true],
                "predicted": names[chosen],
                "count": len(cells[true, chosen]),
                "texts": _quote(
                    predictions, cells[true, chosen], true if chosen == none else chosen
                ),
            }
            for true, chosen in pair
        ]
        for pair in ranked[:_N_PAIRS]
    ]
    shown = shown_columns(predictions) + [none] * predictions.multi_label
    shown = shown if len(shown) <= _MAX_MATRIX_LABELS else []
    return {
        "pairs": pairs,
        "n_pairs": len(wrong),
        "labels": [names[column] or "(none)" for column in shown],
        "counts": [[len(cells.get((true, chosen), ())) for chosen in shown] for true in shown],
    }


def _quote(predictions: Predictions, rows: list[int], column: int) -> list[tuple[int, str, float]]:
    """The file's row, the text and the probability of the `rows` that score best in `column`."""
    probs = predictions.probs[:, column]
    surest = sorted(rows, key=lambda row: -probs[row])[:_TEXTS_A_PAIR]
    texts, numbers = predictions.texts, predictions.rows
    return [(int(numbers[n]), shorten(texts[n], _TEXT_CHARS), float(probs[n])) for n in surest]
