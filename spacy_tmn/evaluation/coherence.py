"""The quality of topics: whether their words occur together, and whether they differ."""

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

Words = Sequence[str]
_MIN_TEXTS = 3
_LEAST_DIVERSITY = 0.5
_DUPLICATE_OVERLAP = 0.7
_SHOWN_PAIRS = 5


def topic_quality(topics: Sequence[Words], reference: Iterable[Words]) -> dict[str, Any]:
    """gensim's NPMI and C_V, and diversity, of the topics' top words.

    gensim drops a word that the reference lacks, and so rewards topics of rare words. Here
    such a word gets the worst score instead: an NPMI of -1 in each pair, and a C_V of 0.

    Args:
        topics: Each topic's words. A phrase is two words joined by a space.
        reference: Each text's tokens, unfiltered.
    """
    topics = [[word.lower() for word in topic] for topic in topics]
    top_words = {word for topic in topics for word in topic}
    texts = _prepare(reference, top_words)
    found = top_words & {word for text in texts for word in text}
    present = [[word for word in topic if word in found] for topic in topics]
    sizes, kept = (np.array([len(topic) for topic in lists]) for lists in (topics, present))
    scored = kept >= 2
    npmi, c_v = np.full(len(topics), -1.0), np.zeros(len(topics))
    if scored.any():
        usable = [topic for topic in present if len(topic) >= 2]
        sizes, kept = sizes[scored], kept[scored]
        pairs = kept * (kept - 1) / (sizes * (sizes - 1))
        npmi[scored] = pairs * _coherence(usable, texts, "c_npmi") - (1 - pairs)
        c_v[scored] = kept / sizes * _coherence(usable, texts, "c_v")
    return {
        "npmi": float(npmi.mean()),
        "c_v": float(c_v.mean()),
        "diversity": diversity(topics),
        "npmi_per_topic": npmi.tolist(),
        "n_reference_texts": len(texts),
        "n_top_words": len(top_words),
        "n_missing_words": len(top_words - found),
    }


def _prepare(reference: Iterable[Words], top_words: set[str]) -> list[list[str]]:
    """Lower case, without punctuation, gensim's stop words and rare words, unless in a topic."""
    from gensim.parsing.preprocessing import STOPWORDS

    phrases = {tuple(word.split(" ")) for word in top_words if " " in word}
    texts = [_join([sys.intern(token.lower()) for token in text], phrases) for text in reference]
    counts = Counter(word for text in texts for word in set(text))
    common = {word for word, n in counts.items() if n >= _MIN_TEXTS and word[:1].isalpha()}
    kept = (common - STOPWORDS) | top_words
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


def _coherence(topics: list[list[str]], texts: list[list[str]], measure: str) -> np.ndarray:
    from gensim.corpora import Dictionary
    from gensim.models import CoherenceModel

    model = CoherenceModel(
        topics=topics,
        texts=texts,
        dictionary=Dictionary(topics),
        coherence=measure,
        topn=max(map(len, topics)),
        processes=1,
    )
    # A word that is in every text makes gensim divide by the logarithm of 1.
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(model.get_coherence_per_topic()).clip(-1, 1)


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
