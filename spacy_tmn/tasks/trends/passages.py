"""Passages, such as a footer, that have come to many texts or gone from them.

They move every label and topic, though the texts' subjects are as they were.
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from ...runtime.decisions import Array, Mask
from .steps import least_score, split_at, step_scores

_BOUNDARY = re.compile(r"(?<=[\n>。！？])|(?<=[.!?])(?=\s)|(?=<)")
"""The end of a line or a sentence, or the edge of an HTML tag."""
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"\d+")
_END_CHARS = 2000
"""Passages are looked for this far from each end of a text."""
_LEAST_TEXTS = 20
_LEAST_GROWTH = 10.0
_FALSE_ALARMS = 0.001
_COMMON_FROM = 5
_LEAST_OWN_CHARS = 12
"""A passage stands beside this much text that few others have. A text that is merely sent many
times is a kind of text, and no passage."""
_LEAST_JOINED_WORDS = 3
"""A passage of this many words is also recognised at the end of a sentence that lacks its stop."""
_TOGETHER = 0.8
"""Sentences are parts of one passage if this share of the rarer one's texts have the other."""


@dataclass(frozen=True)
class Passage:
    """Sentences whose share of the texts has changed from the period `start` on.

    Attributes:
        keys: The sentences as `_key` writes them.
        in_texts: Which of the texts that were searched have it.
    """

    text: str
    keys: list[str]
    start: int
    in_texts: Mask


def ends_of(text: str) -> str:
    """Keep the parts of a text in which `find_passages` looks."""
    return text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"


def find_passages(texts: Sequence[str], periods: Array, starts: Array) -> list[Passage]:
    """Find the passages that have come or gone at one of the `starts`, the commonest first."""
    sentences = [{_key(part): part.strip() for part in _split(text)} for text in texts]
    keys = _find_shared(sentences)
    has = np.zeros((len(texts), len(keys)), bool)
    columns = {key: column for column, key in enumerate(keys)}
    for row, own in enumerate(sentences):
        has[row, [columns[key] for key in own if key in columns]] = True

    totals = np.bincount(periods)[:, None]
    counts = np.array([has[periods == period].sum(0) for period in range(len(totals))])
    scores = np.abs(step_scores(counts, totals, starts))
    before, after = np.divide(split_at(counts, starts), np.clip(split_at(totals, starts), 1, None))
    scores *= np.maximum(before, after) >= _LEAST_GROWTH * np.minimum(before, after)
    changed = np.flatnonzero(scores.max(0) > least_score(_FALSE_ALARMS, scores.size))

    passages: list[list[int]] = []
    for column in sorted(changed.tolist(), key=lambda column: -has[:, column].sum()):
        rows = has[:, column]
        together = (found for found in passages if has[rows, found[0]].mean() >= _TOGETHER)
        if (passage := next(together, None)) is None:
            passages.append(passage := [])
        passage.append(column)

    def describe(members: list[int]) -> Passage:
        example = sentences[has[:, members].sum(1).argmax()]
        own_keys = [keys[column] for column in members]
        text = " ".join(part for key, part in example.items() if key in own_keys)
        in_texts = [any(_find(key, own_keys) for key in own) for own in sentences]
        return Passage(text, own_keys, starts[scores[:, members[0]].argmax()], np.array(in_texts))

    return list(map(describe, passages))


def remove_passages(text: str, keys: Collection[str]) -> str:
    """Take the sentences with these `keys` out of a text, unless no word would be left."""
    kept = []
    for part in _BOUNDARY.split(text):
        if found := _find(_key(part), keys):
            first_word = list(_WORD.finditer(part))[-len(found.split())]
            part = part[: first_word.start()] + "\n" * part.endswith("\n")
        kept.append(part)
    rest = "".join(kept).strip()
    return rest if _WORD.search(rest) else text


def _find(sentence: str, keys: Collection[str]) -> str | None:
    """Find the one of the `keys` that a sentence's key is, or ends with."""
    for key in keys:
        is_long = key.count(" ") + 1 >= _LEAST_JOINED_WORDS
        if sentence == key or (is_long and sentence.endswith(f" {key}")):
            return key
    return None


def _find_shared(texts: Sequence[Collection[str]]) -> list[str]:
    """Find the sentences that many different texts have beside words of their own."""
    distinct = {tuple(text) for text in texts}
    counts = Counter(key for text in distinct for key in text)
    beside = Counter(
        key
        for text in distinct
        if sum(len(key) for key in text if counts[key] < _COMMON_FROM) >= _LEAST_OWN_CHARS
        for key in text
    )
    return sorted(key for key, n in beside.items() if n >= max(_LEAST_TEXTS, counts[key] / 2))


def _split(text: str) -> list[str]:
    """Cut a text into its lines and sentences that have a letter, without HTML tags."""
    parts = (part for part in _BOUNDARY.split(text) if not part.startswith("<"))
    return [part for part in parts if any(map(str.isalpha, part))]


def _key(sentence: str) -> str:
    """Write a sentence so that case, punctuation and the values of numbers do not count."""
    return " ".join(_NUMBER.sub("0", word).lower() for word in _WORD.findall(sentence))
