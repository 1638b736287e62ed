"""spaCy's tokenizer for each language, with words instead of characters for Chinese."""

import copyreg
import logging
import re
from collections.abc import Iterable
from typing import Any

import spacy
from spacy.attrs import NORM, ORTH
from spacy.lang.zh import ChineseTokenizer
from spacy.language import BaseDefaults, Language

from ...errors import TMNError, warn

ANY_LANGUAGE = {"@tokenizers": "spacy_tmn.LanguageTokenizer.v1"}
"""The [nlp.tokenizer] block of the shipped configs."""
# Scripts without spaces between words, and the languages that can cut them. Japanese comes
# before Chinese, whose characters it also uses.
_UNSPACED = [
    ("Japanese", ("ja",), re.compile("[\u3041-\u30fa]")),
    ("Chinese", ("zh", "ja"), re.compile("[\u4e00-\u9fff]{3}")),
    ("Thai", ("th",), re.compile("[\u0e01-\u0e4e]{3}")),
]


def tokenizer_config(lang: str) -> dict[str, Any]:
    """The [nlp.tokenizer] block of a training config."""
    language = _language_class(lang)
    config = dict(language.default_config["nlp"]["tokenizer"])
    if language.lang == "zh":
        config["segmenter"] = "jieba"
    elif language.lang == "ko":  # As in spaCy's trained pipelines: the default needs MeCab.
        config = {"@tokenizers": "spacy.Tokenizer.v1"}
    return config


def blank_pipeline(lang: str) -> Language:
    """A pipeline with the language's tokenizer and stop words, and no components."""
    config = {"nlp": {"tokenizer": tokenizer_config(lang)}}
    try:
        return spacy.blank(lang, config=config)
    except ImportError as error:
        raise TMNError(
            f"The language '{lang}' needs a word segmenter that is not installed. {error}"
        ) from error


def stop_words_of(language: type[BaseDefaults]) -> set[str]:
    """A language's stop words, with pieces of contractions such as the "wo" of "won't"."""
    contractions = (pieces for pieces in language.tokenizer_exceptions.values() if len(pieces) > 1)
    return set(language.stop_words) | {
        piece[ORTH].lower()
        for pieces in contractions
        for piece in pieces
        if piece.get(NORM) in language.stop_words
    }


def warn_if_unsegmented(texts: Iterable[str], lang: str) -> None:
    """Warn if the tokenizer would take whole sentences for words in a fifth of the texts."""
    texts = list(texts)
    for script, languages, pattern in _UNSPACED:
        n_texts = sum(bool(pattern.search(text)) for text in texts)
        if lang not in languages and 5 * n_texts > len(texts):
            warn(
                f"{n_texts / len(texts):.0%} of the texts look {script}, which the language "
                f"'{lang}' cannot split into words. Use --lang {languages[0]}."
            )
            return


def _language_class(lang: str) -> type[Language]:
    try:
        return spacy.util.get_lang_class(lang)
    except (ImportError, AttributeError, ValueError) as error:
        raise TMNError(
            f"spaCy has no language '{lang}'. Give --lang a code such as en, de or zh, or xx "
            "for any language with spaces between words. See https://spacy.io/usage/models"
        ) from error


def _pickle_chinese(tokenizer: ChineseTokenizer) -> tuple[Any, ...]:
    """Leave out the jieba module, which cannot be pickled; the constructor imports it again."""
    state = {name: value for name, value in vars(tokenizer).items() if name != "jieba_seg"}
    return ChineseTokenizer, (tokenizer.vocab, tokenizer.segmenter), state


# Both mend spaCy's own tokenizer, so that a saved pipeline needs no tokenizer of ours.
copyreg.pickle(ChineseTokenizer, _pickle_chinese)
# A filter, because jieba sets its logger's level to DEBUG when it is imported.
logging.getLogger("jieba").addFilter(lambda record: record.levelno >= logging.WARNING)
