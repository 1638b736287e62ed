"""A `Predictor` for a pipeline."""

from collections.abc import Callable, Sequence

from spacy.language import Language
from spacy.util import minibatch

from ..model.forward import get_shim
from ..runtime.chunks import works_by_chunk
from ..runtime.decisions import Outputs
from ..runtime.predictor import ChunkClassifier, DocClassifier, Predictor
from .classify import prepare_docs
from .component import TopicMemoryCategorizer, find_component


def make_predictor(nlp: Language, tmn: TopicMemoryCategorizer | None = None) -> Predictor:
    """For one of a pipeline's TMN components, by default the first, with its present weights."""
    tmn = tmn or find_component(nlp)
    shim, pipes = get_shim(tmn.model), [pipe for _, pipe in nlp.pipeline]
    # Any other component before it might merge or split tokens.
    is_first = all(isinstance(pipe, TopicMemoryCategorizer) for pipe in pipes[: pipes.index(tmn)])

    def through_docs(texts: Sequence[str]) -> Outputs:
        batches = list(minibatch(prepare_docs(nlp, texts, tmn), nlp.batch_size))
        return Outputs.join([tmn.predict(docs) for docs in batches or [[]]])

    classify: Callable[[Sequence[str]], Outputs] = DocClassifier(nlp, through_docs)
    if is_first and shim.engine and not shim.sentence_head and works_by_chunk(nlp.tokenizer):
        classify = ChunkClassifier(shim.engine, nlp)
    return Predictor(classify, tmn.state, tmn.cfg["threshold"], nlp.max_length)
