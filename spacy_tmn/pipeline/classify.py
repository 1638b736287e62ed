"""Running a pipeline over texts, keeping arrays and not Docs."""

from collections.abc import Iterable, Iterator, Sequence

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ..errors import TMNError
from ..evaluation.predictions import Predictions, decide
from ..runtime.decisions import Outputs
from ..runtime.tokens import tokenize
from .component import TopicMemoryCategorizer, find_component
from .explanation import Explanation


def make_docs(nlp: Language, texts: Iterable[str]) -> Iterator[Doc]:
    """Tokenize users' texts. Our commands all do it here, where no text takes very long."""
    return (tokenize(nlp.make_doc, text) for text in texts)


def prepare_docs(
    nlp: Language, texts: Iterable[str], tmn: TopicMemoryCategorizer | None = None
) -> Iterator[Doc]:
    """Docs as they reach the TMN component, so with the output of a transformer before it."""
    own = [pipe for _, pipe in nlp.pipeline].index(tmn or find_component(nlp))
    return nlp.pipe(make_docs(nlp, texts), disable=nlp.pipe_names[own:])


def classify_texts(nlp: Language, texts: Sequence[str]) -> Predictions:
    tmn = find_component(nlp)
    batches = minibatch(prepare_docs(nlp, texts), nlp.batch_size)
    outputs = Outputs.join([tmn.predict(docs) for docs in batches])
    return decide(texts, outputs, tmn.state, tmn.cfg["threshold"])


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
