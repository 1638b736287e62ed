"""A label's name and description as texts that have the label."""

from collections import Counter
from collections.abc import Mapping, Sequence

import regex

_WORD = regex.compile(r"[\p{Lo}\p{M}]+|\p{Lu}{2,}(?!\p{Ll})|\p{L}[\p{Ll}\p{M}]+")
"""Two letters or more, or one of a script without case. A capital starts a new word."""
_BREAK = regex.compile(r"[\s_./:-]+|(?<=\p{Ll})(?=\p{Lu})")


def label_texts(labels: Sequence[str], descriptions: Mapping[str, str]) -> list[tuple[int, str]]:
    """Each label's number with its name in words, and again with its description if it has one.

    A code says nothing: "3" and "L17" have no word, and "class_1" has those of "class_2".
    Among labels that are mostly words, one such as "w2" is taken to be a word too.
    """
    words = [" ".join(_WORD.findall(label)) for label in labels]
    counts = Counter(words)
    is_worded = [bool(text) and counts[text] == 1 for text in words]
    among_words = 2 * sum(is_worded) > len(labels)
    named = [
        (n, _BREAK.sub(" ", label).strip())
        for n, label in enumerate(labels)
        if is_worded[n] or (among_words and any(map(str.isalpha, label)))
    ]
    described = [(n, descriptions.get(label, "").strip()) for n, label in enumerate(labels)]
    return named + [(n, text) for n, text in described if text]
