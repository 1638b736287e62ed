"""The scores of `spacy-tmn evaluate`, in words and tables."""

from typing import Any

from rich.console import Group
from rich.table import Table

from .terminal import make_table, plain

_MAX_LABELS = 20
_MAX_CONFUSIONS = 5
_MANY_MISSING = 0.05

Line = tuple[str, str, str]
"""A score's name, its value, and what it means."""


def label_lines(metrics: dict[str, Any]) -> list[Line]:
    """The main scores, with the same wording in the terminal and in the report."""
    lines = [("Accuracy", f"{metrics['accuracy']:.1%}", f"of {metrics['n_texts']:,} texts")]
    if metrics["multi_label"]:
        lines = [
            ("Micro F1", f"{metrics['micro_f1']:.1%}", f"on {metrics['n_texts']:,} texts"),
            ("Accuracy", f"{metrics['accuracy']:.1%}", "texts with all labels right"),
        ]
    lines.append(("Macro F1", f"{metrics['macro_f1']:.1%}", "each label counts the same"))
    if metrics["ece"] is not None:
        note = "not calibrated" if metrics["temperature"] == 1 else "confidence against accuracy"
        lines.append(("Calibration error", f"{metrics['ece']:.3f}", note))
    target, precision = metrics["target_precision"], metrics["precision"]
    if target is not None or metrics["coverage"] < 1:
        asked = "" if target is None else f"; {100 * target:g}% was asked for"
        reached = "none" if precision is None else f"{precision:.1%}"
        lines.append(("Coverage", f"{metrics['coverage']:.1%}", "texts that get a label"))
        lines.append(("Precision", reached, f"of the labels given{asked}"))
    return lines


def topic_lines(quality: dict[str, Any]) -> list[Line]:
    note = f"-1 to 1, on {quality['n_reference_texts']:,} texts"
    if quality["n_missing_words"]:
        note += f", which lack {quality['n_missing_words']} of {quality['n_top_words']} top words"
    if quality["n_missing_words"] > _MANY_MISSING * quality["n_top_words"]:
        note += ": too few texts to judge by (see --reference)"
    return [
        ("Topic NPMI", f"{quality['npmi']:.3f}", note),
        ("Topic diversity", f"{quality['diversity']:.2f}", "share of top words that are distinct"),
        ("Topic C_V", f"{quality['c_v']:.3f}", "0 to 1; not to be read without the other two"),
    ]


def metrics_tables(metrics: dict[str, Any]) -> Group:
    summary = make_table("Score", "Value", "", numbers=["Value"])
    for name, value, note in label_lines(metrics) + topic_lines(metrics["topics"]):
        summary.add_row(name, plain(value, "bold"), plain(note, "dim"))
    parts: list[Table | str] = [summary, "", _per_label(metrics["per_label"])]
    if metrics["confusions"]:
        confusions = make_table("True label", "Taken for", "Texts", numbers=["Texts"])
        for cell in metrics["confusions"][:_MAX_CONFUSIONS]:
            true, predicted = (plain(cell[key] or "(none)") for key in ("true", "predicted"))
            confusions.add_row(true, predicted, f"{cell['count']:,}")
        parts += ["", confusions]
    return Group(*parts)


def _per_label(per_label: dict[str, dict[str, Any]]) -> Table:
    numbers = ("Precision", "Recall", "F1", "Texts")
    heading = "Label"
    if len(per_label) > _MAX_LABELS:
        heading = f"The {_MAX_LABELS} weakest of {len(per_label)} labels"
    table = make_table(heading, *numbers, numbers=numbers)
    for label, row in sorted(per_label.items(), key=lambda item: item[1]["f1"])[:_MAX_LABELS]:
        shares = (f"{row[key]:.1%}" for key in ("precision", "recall", "f1"))
        table.add_row(plain(label), *shares, f"{row['support']:,}")
    return table
