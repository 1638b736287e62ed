"""A pipeline's predictions for a file, beside the file's own labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from spacy.language import Language

from ..data.corpus.rows import Dataset, read_rows
from ..data.corpus.summary import abridge
from ..data.options import ReadOptions
from ..errors import TMNError, warn
from ..evaluation.predictions import Array, Predictions
from ..pipeline.classify import classify_texts
from ..pipeline.loading import find_component
from ..pipeline.targets import is_labelled


def classify_file(
    nlp: Language, file: str | Path, options: ReadOptions, *, require_labels: bool = True
) -> Predictions:
    """Classify a file's texts. A label of the file that the model lacks is always missed."""
    tmn = find_component(nlp)
    data = read_rows(file, options, require_labels=require_labels).respelled(tmn.labels)
    name = data.summary.name
    if not data.rows:
        raise TMNError(f"{name}: there is no row with text. Name its column with --text-column.")
    new = sorted({label for row in data.rows for label in row.labels} - set(tmn.labels))
    labels = [*tmn.labels, *new]
    if require_labels:
        _check_labels(data, tmn.labels, new, multi_label=tmn.multi_label)
    found = classify_texts(nlp, [row.text for row in data.rows])
    gold = _gold(data, labels, multi_label=tmn.multi_label or data.multi_label)
    if require_labels and np.isnan(gold).all():
        raise TMNError(f"{name}: no row has a true label. Name the column with --label-column.")
    probs, best, given = (
        np.pad(array, [(0, 0), (0, len(new))]) for array in (found.probs, found.best, found.given)
    )
    return replace(found, labels=labels, gold=gold, probs=probs, best=best, given=given)


def _check_labels(
    data: Dataset, known: Sequence[str], new: list[str], *, multi_label: bool
) -> None:
    name = data.summary.name
    if set(known).isdisjoint(data.labels):
        raise TMNError(
            f"{name}: its labels ({abridge(data.labels)}) are not the model's ({abridge(known)}). "
            "Check the model, or name the right column with --label-column."
        )
    if data.multi_label and not multi_label:
        raise TMNError(
            f"{name}: some rows have several labels, and the model gives one a text. "
            "Keep one label a row, or train with --multi-label."
        )
    if new:
        warn(f"{name}: the model lacks {len(new)} label(s), which count as missed: {abridge(new)}")


def _gold(data: Dataset, labels: list[str], *, multi_label: bool) -> Array:
    columns = {label: column for column, label in enumerate(labels)}
    gold = np.full((len(data.rows), len(labels)), np.nan, dtype=np.float32)
    # A file in which every row settles every label would have named any other that was true.
    is_complete = all(len(row.cats) in (0, len(data.labels)) for row in data.rows)
    for values, row in zip(gold, data.rows, strict=True):
        if not is_labelled(row.cats, multi_label=multi_label):
            continue
        if is_complete or not multi_label:
            values[:] = 0
        else:
            values[[columns[label] for label in row.cats if label in columns]] = 0
        true = row.labels if multi_label else [max(row.cats, key=row.cats.__getitem__)]
        values[[columns[label] for label in true if label in columns]] = 1
    return gold
