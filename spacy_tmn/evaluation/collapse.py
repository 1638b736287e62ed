"""Telling whether topics differ from each other."""

from collections.abc import Sequence

_LEAST_DIVERSITY = 0.5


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
        "The paper's topic model does this on short texts; use spacy_tmn.EmbeddedTopics.v1. "
        "With that one, give it more texts (--unlabelled) or lower n_topics."
    )
