"""From a text to why it gets a label."""

from pathlib import Path

from spacy.language import Language

from ..pipeline.classify import explain_text
from ..pipeline.component import find_component
from ..pipeline.explanation import Explanation
from ..pipeline.loading import load_pipeline
from ..vocab.labels import match_labels


def explain(model: str | Path | Language, text: str, label: str | None = None) -> Explanation:
    """Share out the score of a label, by default the best, among a text's words and topics."""
    nlp = load_pipeline(model)
    if label is not None:
        label = match_labels([label], find_component(nlp).labels)[label]
    return explain_text(nlp, text, label)
