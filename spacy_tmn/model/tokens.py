"""The words of Docs as a model reads them, and a language's stop words."""

from collections.abc import Iterable, Iterator
from functools import cache

from spacy.attrs import NORM, ORTH
from spacy.language import BaseDefaults
from spacy.tokens import Doc

from ..runtime.text import Normalizer
from ..runtime.tokens import Tokenizer, clean_doc


def read_words(
    docs: Iterable[Doc], normalizer: Normalizer, tokenizer: Tokenizer | None
) -> Iterator[list[str]]:
    """Each Doc's words as a model reads them, without white space."""
    normalize, needs_cleaning = cache(normalizer), cache(normalizer.needs_cleaning)
    for doc in docs:
        tokens = [token.text for token in doc]
        if any(map(needs_cleaning, tokens)):
            tokens = [token.text for token in clean_doc(doc, tokenizer)[0]]
        yield [word for word in map(normalize, tokens) if word.strip()]


def stop_words_of(language: type[BaseDefaults]) -> set[str]:
    """A language's stop words, with pieces of contractions such as the "wo" of "won't"."""
    contractions = (pieces for pieces in language.tokenizer_exceptions.values() if len(pieces) > 1)
    return set(language.stop_words) | {
        piece[ORTH].lower()
        for pieces in contractions
        for piece in pieces
        if piece.get(NORM) in language.stop_words
    }
