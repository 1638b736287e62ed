"""A pipeline's predictions for a file, beside the file's own labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from spacy.language import Language

from ..data.options import ReadOptions, tags_of
from ..data.rows import Dataset, read_rows
from ..data.store import BLANK, Row
from ..errors import TMNError, abridge, warn
from ..evaluation.predictions import Array, Predictions
from ..pipeline.component import find_component
from ..pipeline.predictor import classify_texts
from ..runtime.labels import gold_array, is_labelled


def options_for(nlp: Language | None, options: ReadOptions) -> ReadOptions:
    """The options, with the text columns that a model was trained on, joined as they were then."""
    if nlp is None:
        return options
    tmn = find_component(nlp)
    separator = options.text_separator if tmn.classifier.lexicon.normalizer.parse_html else " "
    return replace(
        options,
        usual_columns=tuple(tmn.state.text_columns),
        text_separator=separator,
        real_labels=(*options.real_labels, *tmn.labels, *tmn.state.parents.values()),
    )


def classify_file(
    nlp: Language, file: str | Path, options: ReadOptions, *, require_labels: bool | None = True
) -> Predictions:
    """Classify a file's texts. A label of the file that the model lacks counts as missed.

    Args:
        require_labels: Whether the file must have labels that fit the model. With None, its
            labels are checked if it has any.
    """
    data = read_for(nlp, file, options, require_labels=require_labels)
    if require_labels is None:
        known = find_component(nlp).labels
        require_labels = bool(known and data.labels)
        if (
            require_labels
            and not options.label_column
            and set(known).isdisjoint(data.respelled(known).labels)
        ):
            name, labels = data.summary.name, abridge(data.labels)
            warn(f"{name}: {labels} are not the model's labels, so it is read as unlabelled.")
            data = replace(data, rows=[Row(row.text, {}) for row in data.rows], labels=[])
            require_labels = False
    return classify_dataset(nlp, data, require_labels=require_labels)


def read_for(
    nlp: Language, file: str | Path, options: ReadOptions, *, require_labels: bool | None
) -> Dataset:
    """Read a file as the model's training data was read, and warn of any rows left out."""
    tmn = find_component(nlp)
    if require_labels:
        tmn.require_labels("Scoring")
    data = read_rows(
        file,
        options_for(nlp, options),
        require_labels=bool(require_labels),
        guess_labels=require_labels is None and bool(tmn.labels),
        hashtags=tags_of(tmn.labels),
        several_hashtags=tmn.multi_label,
    )
    name = data.summary.name
    if data.summary.skipped.keys() - {BLANK} or (options.hashtags and data.summary.n_unlabelled):
        warn(data.summary.account_for_rows())
    if not data.rows:
        raise TMNError(f"{name}: there is no row with text. Name its column with --text-column.")
    return data


def classify_dataset(nlp: Language, data: Dataset, *, require_labels: bool) -> Predictions:
    tmn = find_component(nlp)
    data, name = data.respelled(tmn.labels), data.summary.name
    new = sorted({label for row in data.rows for label in row.labels} - set(tmn.labels))
    labels = [*tmn.labels, *new]
    if require_labels:
        _check_labels(data, tmn.labels, new, multi_label=tmn.multi_label)
    found = classify_texts(nlp, [row.text for row in data.rows])
    gold = _gold(data, labels, multi_label=tmn.multi_label or data.multi_label)
    if require_labels and np.isnan(gold).all():
        raise TMNError(f"{name}: no row has a true label. Name the column with --label-column.")
    rows = np.array([record.number for record in data.records])
    return replace(found.with_labels(labels), gold=gold, rows=rows)


def _check_labels(
    data: Dataset, known: Sequence[str], new: list[str], *, multi_label: bool
) -> None:
    name = data.summary.name
    if set(known).isdisjoint(data.labels):
        raise TMNError(
            f"{name}: its labels ({abridge(data.labels)}) are not the model's ({abridge(known)}). "
            "Check the model, or name the right column with --label-column."
        )
    if data.multi_label and not multi_label and any(len(row.labels) > 1 for row in data.rows):
        raise TMNError(
            f"{name}: some rows have several labels, and the model gives one a text. "
            "Keep one label a row, or train with --multi-label."
        )
    if new:
        warn(f"{name}: the model lacks {len(new)} label(s), which count as missed: {abridge(new)}")


def _gold(data: Dataset, labels: list[str], *, multi_label: bool) -> Array:
    # A label that is true of no row and unknown to the model has no column.
    known = set(labels)
    rows = [{label: p for label, p in row.cats.items() if label in known} for row in data.rows]
    gold = gold_array(rows, labels, multi_label=multi_label)
    # If every row says true or false for all of the file's labels, the model's others are false.
    is_yes_or_no = data.multi_label and len(data.labels) == 1
    if not is_yes_or_no and all(len(row.cats) in (0, len(data.labels)) for row in data.rows):
        labelled = [is_labelled(row.cats, multi_label=multi_label) for row in data.rows]
        gold[labelled] = np.nan_to_num(gold[labelled])
    return gold
