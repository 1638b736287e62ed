"""Running a pipeline over texts, keeping arrays and not Docs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

import numpy as np
from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ..errors import TMNError
from ..evaluation.predictions import Predictions
from ..model.forward import Outputs
from ..model.tokens import tokenize
from .component import find_component
from .explanation import Explanation


def make_docs(nlp: Language, texts: Iterable[str]) -> Iterator[Doc]:
    """Tokenize users' texts. Our commands all do it here, where no text takes very long."""
    return (tokenize(nlp.make_doc, text) for text in texts)


def prepare_docs(nlp: Language, texts: Iterable[str]) -> Iterator[Doc]:
    """Docs as they reach the TMN component, so with the output of a transformer before it."""
    own = [pipe for _, pipe in nlp.pipeline].index(find_component(nlp))
    return nlp.pipe(make_docs(nlp, texts), disable=nlp.pipe_names[own:])


def classify_texts(nlp: Language, texts: Sequence[str]) -> Predictions:
    tmn = find_component(nlp)
    batches = minibatch(prepare_docs(nlp, texts), nlp.batch_size)
    parts = [tmn.predict(docs) for docs in batches]
    outputs = Outputs(
        *(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Outputs))
    )
    probs = tmn.get_probabilities(outputs)
    threshold = tmn.cfg["threshold"]
    return Predictions(
        texts=list(texts),
        labels=tmn.label_data,
        multi_label=tmn.multi_label,
        probs=probs,
        gold=np.full(probs.shape, np.nan, dtype=np.float32),
        best=tmn.state.best_labels(probs, threshold),
        given=tmn.state.decide(probs, outputs.has_words, threshold),
        **vars(outputs),
    )


def explain_text(nlp: Language, text: str, label: str | None = None) -> Explanation:
    """Explain a label of a text, by default the best."""
    tmn = find_component(nlp)
    if len(text) > nlp.max_length:
        raise TMNError(f"The text has over {nlp.max_length:,} characters. Give a part of it.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise TMNError("The text is not valid Unicode. Convert it to UTF-8.") from None
    return tmn.explain(next(prepare_docs(nlp, [text])), label)
