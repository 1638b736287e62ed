"""Vectors for a file's texts: a sentence encoder's, or ones that need no download."""

from collections.abc import Callable, Sequence

import numpy as np
from spacy.language import Language

from ..model.forward import get_shim
from ..model.sentence_encoder import CachedEncoder
from ..model.tokens import read_words, stop_words_of
from ..pipeline.classify import make_docs
from ..pipeline.component import find_component
from ..pipeline.embeddings import default_encoder, find_teacher
from ..vocab.vectors import Floats, PieceVectors, unit
from ..vocab.vocabulary import is_content_word

_N_GRAMS = (2, 5)
_MAX_GRAMS = 50_000
_WIDTH = 200


def text_vectors(
    texts: Sequence[str], teacher: str, lang: str, log: Callable[[str], None] | None = None
) -> Floats:
    """Centred unit vectors. `teacher` is an encoder's name, "auto", or "none" for spelling."""
    if teacher.lower() == "none":
        return spelling_vectors(texts)
    vectors = CachedEncoder(default_encoder(teacher, lang), log)(texts)
    return unit(vectors - vectors.mean(0))


def spelling_vectors(texts: Sequence[str]) -> Floats:
    """The main directions of the TF-IDF of character n-grams, which suit any script."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.utils.extmath import randomized_svd

    counter = TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=_N_GRAMS,
        max_features=_MAX_GRAMS,
        sublinear_tf=True,
        dtype=np.float32,
    )
    counts = counter.fit_transform(texts)
    left, values, _ = randomized_svd(counts, min(_WIDTH, *counts.shape), n_iter=2, random_state=0)
    return unit(left * values - (left * values).mean(0))


def teacher_of(nlp: Language | None, teacher: str) -> str:
    """With a model, "auto" is the encoder behind its embeddings, or "none" if there is none."""
    if nlp is None or teacher != "auto":
        return teacher
    vectors = get_shim(find_component(nlp).model).lexicon.vectors
    # Format 1 does not record where a transformer's table is from.
    name = vectors.model_name or ("auto" if vectors.kind == PieceVectors.kind else None)
    return find_teacher(teacher, name, nlp.lang) or "none"


def content_words(nlp: Language, texts: Sequence[str]) -> list[set[str]]:
    """Each text's words that could be topic words."""
    normalizer = get_shim(find_component(nlp).model).lexicon.normalizer
    stop_words = stop_words_of(nlp.Defaults)
    tokens = read_words(make_docs(nlp, texts), normalizer, nlp.tokenizer)
    return [{word for word in text if is_content_word(word, stop_words)} for text in tokens]
