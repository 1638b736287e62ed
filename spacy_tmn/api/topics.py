"""Reading, exporting and naming a pipeline's topics."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..atomic import atomic_file, check_output
from ..batch.classify import classify_file
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..display.topics import topics_csv
from ..errors import TMNError, warn
from ..evaluation.collapse import describe_problem
from ..evaluation.topics import leading_labels, profile_topics
from ..pipeline.classify import classify_texts
from ..pipeline.component import find_component
from ..pipeline.loading import load_pipeline
from ..pipeline.saving import save_pipeline


def describe_topics(
    model: str | Path | Language,
    texts: str | Path | None = None,
    *,
    output: str | Path | None = None,
    n_words: int = 10,
    n_texts: int = 3,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> list[dict[str, Any]]:
    """Each topic's id, name, words, share, labels and typical texts, in the order of the ids.

    Args:
        texts: A file, labelled or not. Without it, the shares are those of the training
            texts, the labels are what the model makes of each topic's ten top words, and
            there are no typical texts, since a pipeline keeps none.
        output: A .csv or .json file to write the topics to.
    """
    if output is not None and Path(output).suffix.lower() not in (".csv", ".json"):
        raise TMNError(f"Cannot tell what to write to {output}. End its name in .csv or .json.")
    if n_texts < 0:
        raise TMNError(f"n_texts must be 0 or more, not {n_texts}.")
    check_output(output, texts)
    nlp = load_pipeline(model)
    tmn = find_component(nlp)
    topics, top_words = tmn.get_topics(n_words), [topic["words"] for topic in tmn.get_topics()]
    if problem := describe_problem(top_words):
        warn(problem)
    if texts is None:
        probs = classify_texts(nlp, [" ".join(words) for words in top_words]).probs
        for topic, share, row in zip(topics, tmn.get_topic_shares(), probs, strict=True):
            topic.update(share=share, labels=leading_labels(row, tmn.labels), texts=[])
    else:
        predictions = classify_file(nlp, texts, options, require_labels=False)
        if not predictions.has_topic_words.any():
            raise TMNError(f"{texts}: no text has a topic word. Check --text-column and the model.")
        topics = profile_topics(topics, predictions, n_texts)
    if output is not None:
        _export(topics, Path(output))
    return topics


def name_topics(
    model: str | Path | Language,
    names: Mapping[int, str | None],
    output: str | Path | None = None,
) -> Language:
    """Name topics by id, and return the pipeline. None brings back a topic's default name.

    Args:
        model: A saved pipeline, or a loaded one, which is changed in place.
        output: A folder to save the pipeline in. It may be the model's own.
    """
    nlp = load_pipeline(model)
    find_component(nlp).set_topic_names(names)
    if output is not None:
        save_pipeline(nlp, output)
    return nlp


def _export(topics: list[dict[str, Any]], output: Path) -> None:
    with atomic_file(output) as path:
        if output.suffix.lower() == ".csv":
            # Without the byte order mark, Excel misreads all but ASCII.
            path.write_text(topics_csv(topics), "utf-8-sig", newline="")
        else:
            path.write_text(json.dumps(topics, indent=2, ensure_ascii=False) + "\n", "utf-8")
