"""Running a pipeline on strings: predictions as arrays, and explanations."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import minibatch

from ..errors import TMNError
from ..evaluation.predictions import Predictions, decide
from ..runtime.decisions import Outputs
from ..runtime.labels import match_labels
from ..runtime.predictor import DocClassifier, Predictor, without_docs
from ..runtime.tokens import tokenize
from .component import TopicMemoryCategorizer, find_component
from .explanation import Explanation
from .loading import load_on_device, load_pipeline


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
    return decide(texts, make_predictor(nlp).run(texts), tmn.state, tmn.cfg["threshold"])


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


def make_predictor(nlp: Language, tmn: TopicMemoryCategorizer | None = None) -> Predictor:
    """For one of a pipeline's TMN components, by default the first, with its present weights."""
    tmn = tmn or find_component(nlp)
    classifier, pipes = tmn.classifier, [pipe for _, pipe in nlp.pipeline]
    engine = classifier.engine
    # Any other component before it might change the Doc.
    is_direct = all(isinstance(pipe, TopicMemoryCategorizer) for pipe in pipes[: pipes.index(tmn)])
    classify = without_docs(engine, nlp) if engine and is_direct and not classifier.head else None
    classify = classify or DocClassifier(nlp, partial(_through_docs, tmn))
    return Predictor(classify, tmn.state, tmn.cfg["threshold"], nlp.max_length)


def _through_docs(tmn: TopicMemoryCategorizer, nlp: Language, texts: Sequence[str]) -> Outputs:
    batches = list(minibatch(prepare_docs(nlp, texts, tmn), nlp.batch_size))
    return Outputs.join([tmn.predict(docs) for docs in batches or [[]]])


def explain(model: str | Path | Language, text: str, label: str | None = None) -> Explanation:
    """Share out the score of a label, by default the best, among a text's words and topics."""
    nlp = load_pipeline(model)
    if label is not None:
        label = match_labels([label], find_component(nlp).labels)[label]
    return explain_text(nlp, text, label)


def load(path: str | Path | Language) -> Predictor:
    """A `Predictor` on the CPU, for a pipeline's folder, its package's name, or the pipeline."""
    return make_predictor(load_on_device(path, -1))
