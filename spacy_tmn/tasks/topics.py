"""Reading, exporting and naming a pipeline's topics."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spacy.language import Language

from ..data.atomic import check_output, write_json
from ..data.objects import Data, takes_objects
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..data.writers import OutputFormat, write_table
from ..display.topics import topic_rows
from ..errors import TMNError, warn
from ..evaluation.coherence import describe_problem
from ..evaluation.predictions import classify_texts
from ..evaluation.topics import leading_labels, merge_topics, merged_weights, profile_topics
from ..pipeline.component import Source, load_component, load_model
from ..pipeline.loading import save_pipeline
from ..runtime.model import Model
from .classify import classify_file


@takes_objects("texts")
def describe_topics(
    model: Source | Model,
    texts: Data = None,
    *,
    output: str | Path | None = None,
    label_names_output: str | Path | None = None,
    n_words: int = 10,
    n_texts: int = 3,
    options: ReadOptions = DEFAULT_OPTIONS,
) -> list[dict[str, Any]]:
    """List each topic's id, name, words, share, labels and typical texts, in the order of ids.

    Topics that a user gave one name count as one, whose "topics" has all their ids.

    Args:
        texts: A file, labelled or not. Without it, the shares are those of the training
            texts, the labels are what the model makes of each topic's ten top words, and
            there are no typical texts, since a pipeline keeps none.
        output: A .csv or .json file to write the topics to.
        label_names_output: A .csv file for `--label-names`, with the named topics as labels.
        n_words, n_texts: How many words and typical texts to give for each topic.
        options: How to read `texts`.
    """
    if output is not None and Path(output).suffix.lower() not in (".csv", ".json"):
        raise TMNError(f"Cannot tell what to write to {output}. End its name in .csv or .json.")
    if n_texts < 0:
        raise TMNError(f"n_texts must be 0 or more, not {n_texts}.")
    check_output(output, texts)
    check_output(label_names_output, texts, output)
    model = load_model(model)
    named = model.topic_names
    if label_names_output is not None and not named:
        raise TMNError("No topic has a name of yours yet. Name some, as in: --name 3=refunds")
    topics = merge_topics(model.get_topics(n_words), named)
    ten_words = merge_topics(model.get_topics(10), named)
    if problem := describe_problem([topic["words"] for topic in model.get_topics()]):
        warn(problem)

    if texts is None:
        probs = classify_texts(model, [" ".join(topic["words"]) for topic in ten_words]).probs
        shares = merged_weights(topics, model.network.topic_shares()[None])[0].tolist()
        for topic, share, row in zip(topics, shares, probs, strict=True):
            topic.update(share=share, labels=leading_labels(row, model.labels), texts=[])
    else:
        predictions = classify_file(model, texts, options, require_labels=False)
        if not predictions.has_topic_words.any():
            raise TMNError(f"{texts}: no text has a topic word. Check --text-column and the model.")
        topics = profile_topics(topics, predictions, n_texts)
    if output is not None:
        _export(topics, Path(output))
    if label_names_output is not None:
        rows = [
            {"label": topic["name"], "description": " ".join(topic["words"])}
            for topic in ten_words
            if topic["topic"] in named
        ]
        kind: OutputFormat = "excel" if Path(label_names_output).suffix == ".xlsx" else "csv"
        write_table(rows, Path(label_names_output), kind)
    return topics


def name_topics(
    model: Source,
    names: Mapping[int, str | None],
    output: str | Path | None = None,
) -> Language:
    """Name topics by id, and return the pipeline. None brings back a topic's default name.

    Args:
        model: A saved pipeline, or a loaded one, which is changed in place.
        output: A folder to save the pipeline in. It may be the model's own.
    """
    tmn = load_component(model)
    tmn.set_topic_names(names)
    if output is not None:
        save_pipeline(tmn.nlp, output)
    return tmn.nlp


def _export(topics: list[dict[str, Any]], output: Path) -> None:
    if output.suffix.lower() == ".csv":
        write_table(topic_rows(topics), output, "csv")
    else:
        write_json(topics, output)
