"""Whether a model can be trained on these labels, and what kind of model."""

from ...errors import TMNError, warn
from .rows import Part
from .store import Indices, RowStore
from .summary import Summary, abridge


def decide_multi_label(store: RowStore, summary: Summary, asked: bool | None) -> bool:
    if store.n_several and asked is False:
        raise TMNError(
            f"{summary.name}: {store.n_several:,} row(s) have several labels. Use --multi-label, "
            "or keep one label in each row."
        )
    if store.n_several and asked is None:
        summary.notes.append(f"multi-label, since {store.n_several:,} row(s) have several labels")
    return bool(asked or store.n_several)


def check_labels(
    store: RowStore, main: Part, dev: Part | None, *, multi_label: bool, min_labels: int
) -> None:
    name, labels = main.summary.name, store.labels
    if not len(main.indices) or (min_labels > 0 and not (labels and main.summary.n_labelled)):
        raise main.no_labels()
    if dev and not dev.summary.n_labelled:
        raise dev.no_labels()
    # One independent label, with rows for and against it, is a task of its own.
    if len(labels) < min_labels and not (multi_label and store.has_negatives):
        other_way = "use --multi-label" if store.n_negative else "add rows with another label"
        raise TMNError(
            f"{name}: there is only the label {abridge(map(repr, labels))}, and a classifier "
            f"needs {min_labels}. Check --label-column, or {other_way}."
        )
    if multi_label and labels and not store.has_negatives:
        warn(
            f"{name}: no row has a false label, so the model will learn to say yes to all. In "
            "'cats' an absent label is unknown: add the 0.0s, or list true labels as 'labels'."
        )
    if store.n_negative and not multi_label:
        warn(
            f"{name}: in {store.n_negative:,} row(s) every label is false. If a text can have "
            "no label, use --multi-label."
        )
    if len(labels) > max(20, main.summary.n_labelled / 2):
        warn(f"{name}: most labels have only one row. Check --label-column.")
    elif dev is None and (lone := [k for k, n in main.summary.label_counts.items() if n == 1]):
        warn(
            f"{name}: there is only one row for {abridge(map(repr, lone))}. It goes to training, "
            "so such a label cannot be scored. Add rows, or check the spelling."
        )
    if multi_label and len(labels) > 1 and all(len(true) == 1 for true in store.label_sets):
        warn(
            f"{name}: every labelled row has exactly one label, and a multi-label model will "
            "give many texts none. Unless that is meant, leave out --multi-label."
        )


def warn_of_untrained_labels(store: RowStore, train: Indices, dev: Indices) -> None:
    if missing := sorted(store.count_labels(dev).keys() - store.count_labels(train).keys()):
        warn(
            f"Dev has labels that no training row has: {abridge(map(repr, missing))}. "
            "Check their spelling, or add training rows."
        )
