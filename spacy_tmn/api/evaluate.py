"""Scoring a pipeline's labels, confidence and topics on a file."""

import json
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..atomic import atomic_file, check_output
from ..batch.classify import classify_file
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.readers.table import open_table
from ..errors import TMNError, warn
from ..evaluation.coherence import topic_quality
from ..evaluation.collapse import describe_problem
from ..evaluation.metrics import measure
from ..evaluation.predictions import Predictions
from ..model.forward import get_shim
from ..model.tokens import read_words
from ..pipeline.classify import make_docs
from ..pipeline.component import find_component
from ..pipeline.loading import load_pipeline

_MAX_REFERENCE_TEXTS = 25_000
"""gensim counts in pure Python, so a larger reference is sampled."""


def evaluate(
    model: str | Path | Language,
    file: str | Path,
    *,
    output: str | Path | None = None,
    reference: str | Path | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> dict[str, Any]:
    """Score a pipeline on a labelled file. docs/understanding.md lists the keys.

    Args:
        output: A JSON file to write the scores to.
        reference: The texts to measure topic coherence on, by default those of `file`.
        options: How to read `file`. Of these, `reference` takes the text columns.
    """
    check_output(output, file, reference)
    nlp = load_pipeline(model)
    predictions = classify_file(nlp, file, options)
    metrics = score_predictions(nlp, predictions, reference, options)
    if output is not None:
        with atomic_file(Path(output)) as path:
            path.write_text(json.dumps(metrics, indent=2, ensure_ascii=False) + "\n", "utf-8")
    return metrics


def score_predictions(
    nlp: Language, predictions: Predictions, reference: str | Path | None, options: ReadOptions
) -> dict[str, Any]:
    texts = predictions.texts if reference is None else _read_texts(reference, options)
    if len(texts) > _MAX_REFERENCE_TEXTS:
        texts = random.Random(0).sample(texts, _MAX_REFERENCE_TEXTS)
    metrics = measure(predictions, find_component(nlp).calibration)
    return metrics | {"topics": _score_topics(nlp, texts)}


def _score_topics(nlp: Language, texts: Iterable[str]) -> dict[str, Any]:
    """The quality of the ten words of each topic that users see."""
    topics = [topic["words"] for topic in find_component(nlp).get_topics()]
    if problem := describe_problem(topics):
        warn(problem)
    normalizer = get_shim(find_component(nlp).model).lexicon.normalizer
    tokens = read_words(make_docs(nlp, texts), normalizer, nlp.tokenizer)
    return topic_quality(topics, tokens) | {"warning": problem}


def _read_texts(file: str | Path, options: ReadOptions) -> list[str]:
    with open_table(file, ReadOptions(text_columns=options.text_columns), labelled=False) as table:
        if texts := [record.text for record in table if record.text]:
            return texts
        raise TMNError(f"{table.name}: there is no row with text. Give another reference.")
