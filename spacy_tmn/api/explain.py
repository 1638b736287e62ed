"""From a text to why it gets a label."""

from pathlib import Path

from spacy.language import Language

from ..data.corpus.labels import match_labels
from ..errors import TMNError
from ..pipeline.classify import prepare_docs
from ..pipeline.explanation import Explanation
from ..pipeline.loading import find_component, load_pipeline


def explain(model: str | Path | Language, text: str, label: str | None = None) -> Explanation:
    """Share out the score of a label, by default the best, among a text's words and topics."""
    nlp = load_pipeline(model)
    tmn = find_component(nlp)
    if len(text) > nlp.max_length:
        raise TMNError(f"The text has over {nlp.max_length:,} characters. Give a part of it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise TMNError("The text is not valid Unicode. Convert it to UTF-8.") from None
    if label is not None:
        label = match_labels([label], tmn.labels)[label]
    return tmn.explain(next(prepare_docs(nlp, [text])), label)
