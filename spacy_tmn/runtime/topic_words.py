"""The words and the default names that users see for the topics."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from .lexicon import Lexicon, characters_of
from .vectors import Floats, Ints

N_WORDS = 10
_DISCOUNT = 0.4
"""How much of a word's log frequency is taken off its rank, which keeps common words down."""
_N_CANDIDATES = 40
_RANK_COST = 0.01
"""What each place down a topic's ranking costs a word, in NPMI."""
_REPEAT_COST = 0.3
"""What it costs a word for each other topic that shows it."""
_NEVER_TOGETHER = -0.7


def rank_words(log_phi: Floats, log_frequency: Floats, n_words: int) -> Ints:
    """Rank each topic's words by relevance, from its (topics, words) log probabilities."""
    relevance = log_phi - _DISCOUNT * log_frequency
    return np.argsort(-relevance, 1, kind="stable")[:, : max(n_words, _N_CANDIDATES)]


def choose_words(ranked: Ints, incidence: Any) -> list[list[int]]:
    """Choose ten of each topic's most relevant words that co-occur and that few others show.

    The topics take turns at adding the word with the best mean NPMI to those that they have.

    Args:
        ranked: From `rank_words`.
        incidence: A sparse (texts, topic words) matrix of 0 and 1, by columns.
    """
    ranked = ranked[:, :_N_CANDIDATES]
    npmis = [_npmi(incidence[:, words]) for words in ranked]
    uses = np.zeros(incidence.shape[1])
    rank_costs = _RANK_COST * np.arange(ranked.shape[1])
    chosen: list[list[int]] = [[] for _ in ranked]
    for _ in range(min(N_WORDS, ranked.shape[1])):
        for words, npmi, places in zip(ranked, npmis, chosen, strict=True):
            mean_npmi = npmi[places].sum(0) / max(1, len(places))
            scores = mean_npmi - rank_costs - _REPEAT_COST * uses[words]
            scores[places] = -np.inf
            places.append(int(scores.argmax()) if places else 0)
            uses[words[places[-1]]] += 1
    return [words[sorted(places)].tolist() for words, places in zip(ranked, chosen, strict=True)]


def _npmi(incidence: Any) -> Floats:
    """Compute the normalised pointwise mutual information of each pair of columns."""
    joint = (incidence.T @ incidence).toarray() / (incidence.shape[0] + 1)
    log_joint = np.log(joint.clip(min=1e-12))
    log_alone = log_joint.diagonal()
    return np.where(joint > 0, (log_alone + log_alone[:, None]) / log_joint - 1, _NEVER_TOGETHER)


def default_names(topics: Sequence[Sequence[str]], lexicon: Lexicon) -> list[str]:
    """Give each topic a distinct name: the best phrase made of its words, or else two of them."""
    if lexicon.name_phrases is None:
        return [" ".join(words[:2]) for words in topics]
    offers = sorted(
        (-score, topic, name)
        for topic, words in enumerate(topics)
        for name, score in _score_names(words[:N_WORDS], lexicon.name_phrases).items()
    )
    names: dict[int, str] = {}
    for _, topic, name in offers:
        if topic not in names and name not in names.values():
            names[topic] = name
    return [names.get(topic, f"{words[0]} ({topic})") for topic, words in enumerate(topics)]


def _score_names(words: Sequence[str], phrases: Mapping[str, int]) -> dict[str, float]:
    """Score a topic's possible names, by how many texts have them and how high their words rank."""
    scores = {f"{words[0]}, {word}": 1e-3 / rank for rank, word in enumerate(words[1:], 1)}
    scores |= {word: 1 / rank for rank, word in enumerate(words, 1) if " " in word}
    for (i, first), (j, second) in permutations(enumerate(words, 1), 2):
        if n_texts := phrases.get(f"{first} {second}"):
            space = "" if characters_of(first) and characters_of(second) else " "
            scores[first + space + second] = np.log(n_texts) / (i + j)
    return scores
