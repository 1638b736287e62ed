"""Scoring a pipeline's labels, confidence and topics on a file."""

import random
from pathlib import Path
from typing import Any

from ..data.atomic import check_output, write_json
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.table import open_table
from ..display.metrics import describe_seen
from ..errors import TMNError, warn
from ..evaluation.coherence import MAX_REFERENCE_TEXTS, score_topics
from ..evaluation.metrics import compare_predictions, measure, scores_by
from ..evaluation.predictions import Predictions
from ..pipeline.component import Source, load_model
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
    by: str | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> dict[str, Any]:
    """Score a pipeline on a labelled file. docs/understanding.md lists the keys.

    Args:
        output: A JSON file to write the scores to.
        reference: The texts to measure topic coherence on, by default those of `file`.
        against: A second pipeline to compare with, under the key "against".
        by: A column of `file`. The key "by" then has the scores for each of its values.
        options: How to read `file`. Only its text columns apply to `reference` too.
    """
    check_output(output, file, reference)
    model = load_model(model)
    data = read_for(model, file, options, require_labels=True)
    values = None if by is None else data.column(by, "--by")
    predictions = classify_dataset(model, data, require_labels=True)
    metrics = score_predictions(model, predictions, reference, options)
    if values is not None:
        metrics["by"] = scores_by(predictions, values)
    if against is not None:
        other = load_model(against)
        other.require_labels("A comparison")
        theirs = classify_dataset(other, data, require_labels=True)
        metrics["against"] = compare_predictions(predictions, theirs)
    if output is not None:
        write_json(metrics, Path(output))
    return metrics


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
