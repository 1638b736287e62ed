"""A label's name and description as texts that have the label."""

from collections import Counter
from collections.abc import Mapping, Sequence

import regex

_WORD = regex.compile(r"[\p{Lo}\p{M}]+|\p{Lu}{2,}(?!\p{Ll})|\p{L}[\p{Ll}\p{M}]+")
"""Two letters or more, or one of a script without case. A capital starts a new word."""


def label_texts(labels: Sequence[str], descriptions: Mapping[str, str]) -> list[tuple[int, str]]:
    """Each label's number with its name in words, and again with its description if it has one.

    A code says nothing: "3" and "L17" have no word, and "class_1" has those of "class_2".
    """
    names = [" ".join(_WORD.findall(label)) for label in labels]
    counts = Counter(names)
    named = [(n, name) for n, name in enumerate(names) if name and counts[name] == 1]
    described = [(n, descriptions.get(label, "").strip()) for n, label in enumerate(labels)]
    return named + [(n, text) for n, text in described if text]
