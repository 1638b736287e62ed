"""Scoring a pipeline's labels, confidence and topics on a file."""

import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..data.atomic import check_output, write_json
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.table import open_table
from ..display.metrics import describe_seen
from ..errors import TMNError, warn
from ..evaluation.coherence import describe_problem, topic_quality
from ..evaluation.metrics import compare_predictions, measure, scores_by
from ..evaluation.predictions import Predictions
from ..pipeline.component import find_component
from ..pipeline.loading import load_pipeline
from ..runtime.tokens import read_words
from .classify import classify_dataset, options_for, read_for

MAX_REFERENCE_TEXTS = 25_000
"""Tokenizing takes time, so topic coherence is measured on a sample of a larger reference."""


@takes_objects("file", "reference")
def evaluate(
    model: str | Path | Language,
    file: Data,
    *,
    output: str | Path | None = None,
    reference: Data = None,
    against: str | Path | Language | None = None,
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
    nlp = load_pipeline(model)
    data = read_for(nlp, file, options, require_labels=True)
    values = None if by is None else data.column(by, "--by")
    predictions = classify_dataset(nlp, data, require_labels=True)
    metrics = score_predictions(nlp, predictions, reference, options)
    if values is not None:
        metrics["by"] = scores_by(predictions, values)
    if against is not None:
        other = load_pipeline(against)
        find_component(other).require_labels("A comparison")
        theirs = classify_dataset(other, data, require_labels=True)
        metrics["against"] = compare_predictions(predictions, theirs)
    if output is not None:
        write_json(metrics, Path(output))
    return metrics


def score_predictions(
    nlp: Language, predictions: Predictions, reference: str | Path | None, options: ReadOptions
) -> dict[str, Any]:
    texts = (
        predictions.texts
        if reference is None
        else _read_texts(reference, options_for(nlp, options))
    )
    if len(texts) > MAX_REFERENCE_TEXTS:
        texts = random.Random(0).sample(texts, MAX_REFERENCE_TEXTS)
    topics = {"topics": score_topics(nlp, texts)}
    if not (predictions.labelled.any() and find_component(nlp).labels):
        return topics
    metrics = measure(predictions, find_component(nlp).state)
    if metrics["n_seen"]:
        warn(describe_seen(metrics))
    return metrics | topics


def score_topics(nlp: Language, texts: Iterable[str]) -> dict[str, Any]:
    normalizer = find_component(nlp).classifier.lexicon.normalizer
    return score_topic_words(nlp, read_words(texts, normalizer, nlp.tokenizer))


def score_topic_words(nlp: Language, tokens: Iterable[list[str]]) -> dict[str, Any]:
    """The quality of each topic's ten highest-ranked words, measured on texts of `tokens`.

    The words that a topic shows were chosen for their NPMI, so scoring those would flatter.
    """
    tmn = find_component(nlp)
    if problem := describe_problem([topic["words"] for topic in tmn.get_topics()]):
        warn(problem)
    return topic_quality(tmn.get_ranked_words(), tokens) | {"warning": problem}


def _read_texts(file: str | Path, options: ReadOptions) -> list[str]:
    options = ReadOptions(text_columns=options.text_columns, usual_columns=options.usual_columns)
    with open_table(file, options, labelled=False) as table:
        if texts := [record.text for record in table if record.text]:
            return texts
        raise TMNError(f"{table.name}: there is no row with text. Give another reference.")
