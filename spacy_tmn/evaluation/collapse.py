"""Telling whether topics differ from each other."""

from collections.abc import Sequence
from itertools import combinations

_LEAST_DIVERSITY = 0.5
_DUPLICATE_OVERLAP = 0.7
_SHOWN_PAIRS = 5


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
