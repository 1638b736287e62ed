"""Vectors for a file's texts: a sentence encoder's, or ones that need no download."""

from collections.abc import Callable, Sequence

from spacy.language import Language

from ..data.corpus.languages import stop_words_of
from ..nn.device import find_device
from ..pipeline.component import find_component
from ..pipeline.predictor import make_docs
from ..pipeline.pretrained import default_encoder, find_teacher
from ..runtime.tokens import read_words
from ..runtime.vectors import Floats, PieceVectors, unit
from ..training.teacher.encoder import CachedEncoder
from ..training.teacher.lexical import lexical_vectors
from ..training.vocabulary import is_content_word


def text_vectors(
    texts: Sequence[str],
    teacher: str,
    lang: str,
    log: Callable[[str], None] | None = None,
    gpu_id: int = -1,
) -> Floats:
    """Centred unit vectors. `teacher` is an encoder's name, "auto", or "none" for words alone."""
    if teacher.lower() == "none":
        return lexical_vectors(texts)
    vectors = CachedEncoder(default_encoder(teacher, lang), find_device(gpu_id), log)(texts)
    return unit(vectors - vectors.mean(0))


def teacher_of(nlp: Language | None, teacher: str) -> str:
    """With a model, "auto" is the encoder behind its embeddings, or "none" if there is none."""
    if nlp is None or teacher != "auto":
        return teacher
    vectors = find_component(nlp).classifier.lexicon.vectors
    # Format 1 does not record where a transformer's table is from.
    name = vectors.model_name or ("auto" if vectors.kind == PieceVectors.kind else None)
    return find_teacher(teacher, name, nlp.lang) or "none"


def content_words(nlp: Language, texts: Sequence[str]) -> list[set[str]]:
    """Each text's words that could be topic words."""
    normalizer = find_component(nlp).classifier.lexicon.normalizer
    stop_words = stop_words_of(nlp.Defaults)
    tokens = read_words(make_docs(nlp, texts), normalizer, nlp.tokenizer)
    return [{word for word in text if is_content_word(word, stop_words)} for text in tokens]
