"""Choose spaCy's tokenizer and stop words for a language."""

import copyreg
import logging
import re
import runpy
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import spacy
from spacy.attrs import NORM, ORTH
from spacy.lang.zh import ChineseTokenizer
from spacy.language import BaseDefaults, Language

from ..errors import TMNError, warn

ANY_LANGUAGE = {"@tokenizers": "spacy_tmn.LanguageTokenizer.v1"}
"""The [nlp.tokenizer] block of the shipped configs."""
# Scripts without spaces between words, and the languages that can cut them. Japanese comes
# before Chinese, whose characters it also uses.
_UNSPACED = [
    ("Japanese", ("ja",), re.compile("[\u3041-\u30fa]")),
    ("Chinese", ("zh", "ja"), re.compile("[\u4e00-\u9fff]{3}")),
    ("Thai", ("th",), re.compile("[\u0e01-\u0e4e]{3}")),
]
_LEAST_STOP_WORDS = 12
"""Texts contain a language only if they have this many different stop words of it."""
_LEAST_STOP_SHARE = 0.01
"""Those stop words must also make up this share of all words, without the commonest few."""
_N_COINCIDENCES = 5
"""This many stop words of a language may be common in the texts for some other reason."""
_LONGEST_TELLING_WORD = 4
"""Longer stop words say little, since some lists have international words such as "general"."""


def tokenizer_config(lang: str) -> dict[str, Any]:
    """Make the [nlp.tokenizer] block of a training config."""
    language = _language_class(lang)
    config = dict(language.default_config["nlp"]["tokenizer"])
    if language.lang == "zh":
        config["segmenter"] = "jieba"
    elif language.lang == "ko":  # As in spaCy's trained pipelines: the default needs MeCab.
        config = {"@tokenizers": "spacy.Tokenizer.v1"}
    return config


def blank_pipeline(lang: str) -> Language:
    """Make a pipeline with the language's tokenizer and stop words, and no components."""
    config = {"nlp": {"tokenizer": tokenizer_config(lang)}}
    try:
        return spacy.blank(lang, config=config)
    except ImportError as error:
        raise TMNError(
            f"The language '{lang}' needs a word segmenter that is not installed. {error} "
            "Or do without one, with --lang xx."
        ) from error


def stop_words_of(language: type[BaseDefaults]) -> set[str]:
    """List a language's stop words, with contractions such as "wont" and pieces such as "wo"."""
    words = {*language.stop_words, *(word.strip("'’") for word in language.stop_words)}
    for whole, pieces in language.tokenizer_exceptions.items():
        found = [p[ORTH].lower() for p in pieces if p.get(NORM) in language.stop_words]
        if len(pieces) > 1 and found:
            words.update([whole.lower(), *found])
    return words


def stop_words_for(lang_defaults: type[BaseDefaults], word_counts: Mapping[str, int]) -> set[str]:
    """List a language's stop words, and those of any other that the texts plainly contain.

    A word that is too common to be explained by the other language's share of the texts stays
    a content word, such as "war" in English news among which a few texts are German.

    Args:
        lang_defaults: The `Defaults` of the pipeline's language.
        word_counts: How often each lower-case word occurs in the texts.
    """
    stop_words = stop_words_of(lang_defaults)
    counts = {word: n for word, n in word_counts.items() if word.isalpha()}
    telling = {word for word in counts if 1 < len(word) <= _LONGEST_TELLING_WORD} - stop_words
    least = max(1, _LEAST_STOP_SHARE * sum(counts.values()))

    def evidence(words: frozenset[str]) -> int:
        found = sorted((counts[word] for word in words & telling), reverse=True)
        return sum(found[_N_COINCIDENCES:]) if len(found) >= _LEAST_STOP_WORDS else 0

    # Related languages share words, so the plainest one is taken first and its words are set aside.
    while (amount := evidence(best := max(_stop_word_lists(), key=evidence))) >= least:
        stop_words |= {word for word in best if counts.get(word, 0) <= amount}
        telling -= best
    return stop_words


@cache
def _stop_word_lists() -> list[frozenset[str]]:
    """Load spaCy's lists without importing them, which would load tokenizer rules as well."""
    paths = sorted(Path(spacy.__file__).parent.glob("lang/*/stop_words.py"))
    return [frozenset(runpy.run_path(str(path)).get("STOP_WORDS", ())) for path in paths]


def choose_language(texts: Sequence[str], lang: str | None) -> str:
    """Return `lang`, or by default English or the language of a script that has no spaces.

    Warns if the tokenizer would take whole sentences for words in a fifth of the texts.
    """
    for script, languages, pattern in _UNSPACED:
        share = sum(bool(pattern.search(text)) for text in texts) / max(len(texts), 1)
        if lang is None and share > 0.5:
            return languages[0]
        if lang not in languages and share > 0.2:
            warn(
                f"{share:.0%} of the texts look {script}, which the language "
                f"'{lang or 'en'}' cannot split into words. Use --lang {languages[0]}."
            )
            break
    return lang or "en"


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
