"""Using a saved model: on strings, and on a file beside that file's own labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..data.options import ReadOptions, tags_of
from ..data.rows import Dataset, read_rows
from ..data.store import BLANK
from ..display.html import Explanation
from ..errors import TMNError, abridge, warn
from ..evaluation.predictions import Array, Predictions, classify_texts
from ..nn.inference import torch_network
from ..pipeline.component import Source, load_model
from ..runtime.features import Features
from ..runtime.labels import gold_array, is_labelled, match_labels
from ..runtime.model import Model, Predictor


def options_for(model: Model | None, options: ReadOptions) -> ReadOptions:
    """Add a model's columns and labels to the options, to read a file as in training."""
    if model is None:
        return options
    return replace(
        options,
        usual_columns=tuple(model.text_columns),
        usual_features=tuple(dict.fromkeys([*options.usual_features, *model.feature_columns])),
        real_labels=(*options.real_labels, *model.labels, *model.parents.values()),
    )


def classify_file(
    model: Model, file: str | Path, options: ReadOptions, *, require_labels: bool | None = True
) -> Predictions:
    """Classify a file's texts. A label of the file that the model lacks counts as missed.

    Args:
        require_labels: Whether the file must have labels that fit the model. With None, its
            labels are checked if it has any.
    """
    data = read_for(model, file, options, require_labels=require_labels)
    if require_labels is None:
        known = model.labels
        require_labels = bool(known and data.labels)
        if (
            require_labels
            and not options.label_column
            and set(known).isdisjoint(data.respelled(known).labels)
        ):
            name, labels = data.summary.name, abridge(data.labels)
            warn(f"{name}: {labels} are not the model's labels, so it is read as unlabelled.")
            data = replace(data, rows=[replace(row, cats={}) for row in data.rows], labels=[])
            require_labels = False
    return classify_dataset(model, data, require_labels=require_labels)


def read_for(
    model: Model, file: str | Path, options: ReadOptions, *, require_labels: bool | None
) -> Dataset:
    """Read a file as the model's training data was read, and warn of any rows left out."""
    if require_labels:
        model.require_labels("Scoring")
    data = read_rows(
        file,
        options_for(model, options),
        require_labels=bool(require_labels),
        guess_labels=require_labels is None and bool(model.labels),
        hashtags=tags_of(model.labels),
        several_hashtags=model.multi_label,
    )
    name = data.summary.name
    if data.summary.skipped.keys() - {BLANK} or (options.hashtags and data.summary.n_unlabelled):
        warn(data.summary.account_for_rows())
    if not data.rows:
        raise TMNError(f"{name}: there is no row with text. Name its column with --text-column.")
    return data


def classify_dataset(model: Model, data: Dataset, *, require_labels: bool) -> Predictions:
    data, name = data.respelled(model.labels), data.summary.name
    new = sorted({label for row in data.rows for label in row.labels} - set(model.labels))
    labels = [*model.labels, *new]
    if require_labels:
        _check_labels(data, model.labels, new, multi_label=model.multi_label)
    found = classify_texts(
        model, [row.text for row in data.rows], [row.features for row in data.rows]
    )
    gold = _gold(data, labels, multi_label=model.multi_label or data.multi_label)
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


def load(path: Source) -> Predictor:
    """Make a `Predictor` on the CPU from a pipeline, its folder or its package's name."""
    model = load_model(path, gpu_id=-1)
    if table := torch_network(model).table:  # Pickled or shared, it then needs no PyTorch.
        table.warm_up()
        model = replace(model, network=table)
    return Predictor(model)


def explain(
    model: Source | Model, text: str, label: str | None = None, *, features: Features | None = None
) -> Explanation:
    """Share out the score of a label, by default the best, among a text's words and topics.

    Args:
        features: The text's values in the model's feature columns.
    """
    loaded = load_model(model)
    for name, column in match_labels(features or (), loaded.feature_columns).items():
        if column not in loaded.feature_columns:
            columns = abridge(map(repr, loaded.feature_columns), 20) or "none"
            raise TMNError(f"The model has no feature column {name!r}. It has: {columns}.")
    if label is not None:
        label = match_labels([label], loaded.labels)[label]
    return Explanation(**vars(loaded.explain(text, label, features)))
