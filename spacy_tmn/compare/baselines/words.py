"""How the baselines cut texts into words."""

import re
from functools import cache

from spacy.language import Language

from ...data.languages import blank_pipeline

_UNSPACED = ("zh", "ja", "th")
# Python's \w leaves out combining marks, which would tear apart the words of Indic scripts.
_WORD = re.compile(r"[\w\u0300-\u036f\u064b-\u065f\u0900-\u0963\u0966-\u0eff]+")


def units(lang: str) -> list[str]:
    """What is worth trying. Without spaces between words, characters often do better."""
    return ["characters", "words"] if lang in _UNSPACED else ["words"]


def split(text: str, *, lang: str, unit: str) -> list[str]:
    """Lower-case characters, or words without punctuation.

    A regular expression is what these libraries' users would run, and spaCy's
    tokenizer would make them look slower than they are.
    """
    if unit == "characters":
        return list("".join(text.lower().split()))
    if lang in _UNSPACED:
        text = " ".join(token.text for token in _segmenter(lang).make_doc(text))
    return _WORD.findall(text.lower())


@cache
def _segmenter(lang: str) -> Language:
    return blank_pipeline(lang)
