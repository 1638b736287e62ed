"""Scoring a pipeline's labels, confidence and topics on a file."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data.atomic import check_output, write_json
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.rows import Dataset
from ..data.table import open_table
from ..display.metrics import describe_seen
from ..errors import TMNError, abridge, warn
from ..evaluation.coherence import MAX_REFERENCE_TEXTS, score_topics
from ..evaluation.metrics import compare_predictions, measure, on_shared_labels, scores_by
from ..evaluation.predictions import Predictions, classify_texts
from ..evaluation.renaming import Renaming
from ..pipeline.component import Source, load_model
from ..runtime.labels import match_labels
from ..runtime.model import Model
from .classify import classify_dataset, options_for, read_for


@takes_objects("file", "reference")
def evaluate(
    model: Source | Model,
    file: Data,
    *,
    output: str | Path | None = None,
    reference: Data = None,
    against: Source | Model | None = None,
    rename: Mapping[str, str] | None = None,
    drop_labels: Sequence[str] | None = None,
    by: str | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> dict[str, Any]:
    """Score a pipeline on a labelled file. docs/evaluation.md lists the keys.

    A model without labels has only its topics scored, and the file then needs no labels.

    Args:
        output: A JSON file to write the scores to.
        reference: The texts to measure topic coherence on, by default those of `file`.
        against: A second pipeline to compare with, under the key "against". The two are
            compared on the labels that both have.
        rename, drop_labels: What has become of that pipeline's labels, and of the file's.
        by: A column of `file`. The key "by" then has the scores for each of its values.
        options: How to read `file`. Only its text columns apply to `reference` too.
    """
    check_output(output, file, reference)
    if against is None and (rename or drop_labels):
        raise TMNError(
            "--rename and --drop-label are about an older model. Name it with --against."
        )
    model, other = load_model(model), None if against is None else load_model(against)
    is_scored = bool(model.labels or other or by)
    options = replace(options, usual_features=other.feature_columns if other else ())
    data = read_for(model, file, options, require_labels=is_scored)
    values = None if by is None else data.column(by, "--by")
    if other is not None:
        other.require_labels("A comparison")
        data = data.respelled([*other.labels, *model.labels])
        known = list(dict.fromkeys([*other.labels, *model.labels, *data.labels]))
        asked = Renaming.parse(rename, drop_labels, known)
        data = _rename_rows(data, asked.for_rows(data.labels))
    predictions = classify_dataset(model, data, require_labels=is_scored)
    metrics = score_predictions(model, predictions, reference, options)
    if values is not None:
        metrics["by"] = scores_by(predictions, values)
    if other is not None:
        spelled = match_labels(asked.apply(other.labels), model.labels)
        renaming = Renaming({old: spelled.get(asked(old) or "") for old in other.labels})
        metrics["against"] = _compare(
            predictions,
            classify_texts(other, predictions.texts, list(predictions.features)),
            renaming,
        )
    if output is not None:
        write_json(metrics, Path(output))
    return metrics


def _rename_rows(data: Dataset, renaming: Renaming) -> Dataset:
    rows = [replace(row, cats=renaming.rekey(row.cats)) for row in data.rows]
    return replace(data, rows=rows, labels=renaming.apply(data.labels))


def _compare(ours: Predictions, theirs: Predictions, renaming: Renaming) -> dict[str, Any]:
    ours, theirs, left_out = on_shared_labels(ours, theirs, renaming)
    if not ours.labelled.any():
        raise TMNError(
            "No row has a label that both models have. Only the older one has "
            f"{abridge(map(repr, left_out['other_labels'])) or 'none'}. Give its labels their new "
            "names with --rename OLD=NEW."
        )
    return compare_predictions(ours, theirs) | left_out


def score_predictions(
    model: Model, predictions: Predictions, reference: str | Path | None, options: ReadOptions
) -> dict[str, Any]:
    texts = (
        predictions.texts
        if reference is None
        else _read_texts(reference, options_for(model, options))
    )
    if len(texts) > MAX_REFERENCE_TEXTS:
        texts = random.Random(0).sample(texts, MAX_REFERENCE_TEXTS)
    topics = {"topics": score_topics(model, map(model.reader.words, model.reader.contents(texts)))}
    if not (predictions.labelled.any() and model.labels):
        return topics
    metrics = measure(predictions, model)
    if metrics["n_seen"]:
        warn(describe_seen(metrics))
    return metrics | topics


def _read_texts(file: str | Path, options: ReadOptions) -> list[str]:
    options = ReadOptions(text_columns=options.text_columns, usual_columns=options.usual_columns)
    with open_table(file, options, labelled=False) as table:
        if texts := [record.text for record in table if record.text]:
            return texts
        raise TMNError(f"{table.name}: there is no row with text. Give another reference.")
