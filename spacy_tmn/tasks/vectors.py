"""Vectors for a file's texts: a sentence encoder's, or ones that need no download."""

from collections.abc import Callable, Sequence

import numpy as np
from spacy.language import Language

from ..data.corpus.languages import stop_words_of
from ..nn.device import find_device
from ..pipeline.component import find_component
from ..pipeline.pretrained import default_encoder, find_teacher
from ..runtime.boilerplate import Boilerplate
from ..runtime.text import Normalizer
from ..runtime.tokens import read_words
from ..runtime.vectors import Floats, PieceVectors, unit
from ..training.teacher.encoder import CachedEncoder
from ..training.terms import LEXICAL_WEIGHT, choose_terms, count_terms, lexical_vectors
from ..training.vocabulary import is_content_word


def read_contents(texts: Sequence[str], has_title: bool, nlp: Language | None = None) -> list[str]:
    """The texts, cleaned, and without their own boilerplate or any that the pipeline knows."""
    known = nlp and find_component(nlp).classifier.lexicon.normalizer.boilerplate
    cleaned = list(map(Normalizer().clean, texts))
    boilerplate = Boilerplate(has_title, known.shared if known else frozenset()).learn(cleaned)
    return list(map(boilerplate.blank, cleaned))


def text_vectors(
    contents: Sequence[str],
    teacher: str,
    lang: str,
    log: Callable[[str], None] | None = None,
    gpu_id: int = -1,
    *,
    with_words: bool = True,
) -> Floats:
    """Centred unit vectors for texts from `read_contents`.

    Args:
        teacher: An encoder's name, "auto", or "none" to go by words alone.
        with_words: Join the encoder's vectors, which are of each text's beginning, to vectors
            of all its words.
    """
    parts = []
    if teacher.lower() != "none":
        encoder = CachedEncoder(default_encoder(teacher, lang), find_device(gpu_id), log)
        vectors = encoder(list(map(Normalizer().excerpt, contents)))
        parts.append(unit(vectors - vectors.mean(0)))
    if with_words or not parts:
        index = choose_terms(contents, has_title=False, min_texts=1)
        parts.append(LEXICAL_WEIGHT * lexical_vectors(count_terms(index, contents)))
    return unit(np.hstack(parts))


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
    tokens = read_words(texts, normalizer, nlp.tokenizer)
    return [{word for word in text if is_content_word(word, stop_words)} for text in tokens]
