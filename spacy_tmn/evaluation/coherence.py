"""The quality of topics: whether their words occur together, and whether they differ."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, combinations
from typing import Any

import numpy as np

from ..errors import warn
from ..runtime.decisions import Array
from ..runtime.model import Model

Words = Sequence[str]
MAX_REFERENCE_TEXTS = 25_000
"""Tokenizing takes time, so coherence is measured on a sample of a larger reference."""
_MIN_TEXTS = 3
_NPMI_WINDOW = 10
_C_V_WINDOW = 110
_EPSILON = 1e-12
_LEAST_DIVERSITY = 0.5
_DUPLICATE_OVERLAP = 0.7
_SHOWN_PAIRS = 5


def topic_quality(topics: Sequence[Words], reference: Iterable[Words]) -> dict[str, Any]:
    """NPMI and C_V (Röder et al., 2015), and diversity, of the topics' top words.

    A word that the reference lacks gets the worst score: an NPMI of -1 in each pair, and a
    C_V of 0. Leaving it out, as gensim does, would reward topics of rare words.

    Args:
        topics: Each topic's words. A phrase is two words joined by a space.
        reference: Each text's tokens, unfiltered.
    """
    topics = [[word.lower() for word in topic] for topic in topics]
    top_words = {word for topic in topics for word in topic}
    texts = _prepare(reference, top_words)
    places: dict[str, list[int]] = {}
    for place, word in enumerate(chain.from_iterable(texts)):
        if word in top_words:
            places.setdefault(word, []).append(place)
    lengths = np.array([len(text) for text in texts], dtype=np.int64)
    narrow, wide = _Windows(lengths, _NPMI_WINDOW), _Windows(lengths, _C_V_WINDOW)
    npmi, c_v = np.full(len(topics), -1.0), np.zeros(len(topics))
    for row, topic in enumerate(topics):
        found = [np.array(places[word]) for word in topic if word in places]
        if len(found) < 2:
            continue
        pairs = narrow.npmi(found)[np.triu_indices(len(found), 1)]
        npmi[row] = (pairs + 1).sum() / (len(topic) * (len(topic) - 1) / 2) - 1
        # C_V compares each word's NPMI values with their sum over the topic's words.
        contexts = wide.npmi(found)
        whole = contexts.sum(0)
        cosines = contexts @ whole / (np.linalg.norm(contexts, axis=1) * np.linalg.norm(whole))
        c_v[row] = cosines.sum() / len(topic)
    return {
        "npmi": float(npmi.mean()),
        "c_v": float(c_v.mean()),
        "diversity": diversity(topics),
        "npmi_per_topic": npmi.tolist(),
        "n_reference_texts": len(texts),
        "n_top_words": len(top_words),
        "n_missing_words": len(top_words) - len(places),
    }


class _Windows:
    """The windows that slide over each text, numbered through. A short text is one window.

    Args:
        lengths: The number of words in each text.
        size: The number of words in a window.
    """

    def __init__(self, lengths: Array, size: int) -> None:
        counts = np.maximum(lengths - size + 1, 1)
        ends = counts.cumsum().repeat(lengths)
        starts = ends - counts.repeat(lengths)
        own = starts + np.arange(len(ends)) - (lengths.cumsum() - lengths).repeat(lengths)
        self.total = counts.sum()
        # For each word of the texts, the range of the windows that hold it.
        self.starts, self.ends = np.maximum(own - size + 1, starts), np.minimum(own + 1, ends)

    def npmi(self, words: Sequence[Array]) -> Array:
        """The NPMI of each pair of words. A word is given by the places where it occurs."""
        ranges = [(self.starts[places], self.ends[places]) for places in words]
        # All windows between two edges hold the same words, so they are counted at once.
        edges = np.unique(np.concatenate([side for pair in ranges for side in pair]))
        present = np.array(
            [
                starts.searchsorted(edges[:-1], "right") > ends.searchsorted(edges[:-1], "right")
                for starts, ends in ranges
            ],
            dtype=np.float64,
        )
        joint = present * np.diff(edges) @ present.T / self.total
        alone = joint.diagonal()
        information = np.log((joint + _EPSILON) / np.outer(alone, alone))
        return (information / -np.log(joint + _EPSILON)).clip(-1, 1)


def _prepare(reference: Iterable[Words], top_words: set[str]) -> list[list[str]]:
    """The texts in lower case, with only the top words and other common content words."""
    from spacy.lang.en.stop_words import STOP_WORDS

    phrases = {tuple(word.split(" ")) for word in top_words if " " in word}
    texts = [_join([sys.intern(token.lower()) for token in text], phrases) for text in reference]
    counts = Counter(word for text in texts for word in set(text))
    common = {word for word, n in counts.items() if n >= _MIN_TEXTS and word[:1].isalpha()}
    kept = (common - STOP_WORDS) | top_words
    return [[word for word in text if word in kept] for text in texts]


def _join(words: list[str], phrases: set[tuple[str, ...]]) -> list[str]:
    """Make each phrase one token, from left to right, as the model does."""
    if not phrases:
        return words
    joined: list[str] = []
    for word in words:
        if joined and (joined[-1], word) in phrases:
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def diversity(topics: Sequence[Sequence[str]]) -> float:
    """The distinct share of all the topics' words: 1 if no two topics share a word."""
    words = [word for topic in topics for word in topic]
    return len(set(words)) / len(words)


def describe_collapse(topics: Sequence[Sequence[str]]) -> str | None:
    """A warning if the topics are mostly alike."""
    if diversity(topics) >= _LEAST_DIVERSITY:
        return None
    return (
        f"The topics have collapsed: only {diversity(topics):.0%} of their top words are distinct. "
        "Give the model more texts (--unlabelled), or fewer topics (--n-topics)."
    )


def describe_duplicates(topics: Sequence[Sequence[str]]) -> str | None:
    """A warning if some topics have nearly the same words."""
    pairs = [
        f"{first} and {second}"
        for (first, words), (second, others) in combinations(enumerate(map(set, topics)), 2)
        if len(words & others) >= _DUPLICATE_OVERLAP * len(words)
    ]
    if not pairs:
        return None
    shown = "; ".join(pairs[:_SHOWN_PAIRS] + ["..."] * (len(pairs) > _SHOWN_PAIRS))
    return (
        f"Some topics share {_DUPLICATE_OVERLAP:.0%} or more of their top words: {shown}. "
        "Read each pair as one topic, or train with a lower n_topics."
    )


def describe_problem(topics: Sequence[Sequence[str]]) -> str | None:
    """The gravest warning about the topics, if there is one."""
    return describe_collapse(topics) or describe_duplicates(topics)


def score_topics(model: Model, texts: Iterable[list[str]]) -> dict[str, Any]:
    """Measure each topic's ten highest-ranked words on these texts, given as lists of words.

    The words that a topic shows were chosen for their NPMI, so scoring those would flatter.
    """
    if problem := describe_problem([topic["words"] for topic in model.get_topics()]):
        warn(problem)
    return topic_quality(model.get_ranked_words(), texts) | {"warning": problem}
