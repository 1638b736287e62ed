"""The topics as users see them."""

from typing import Any

import torch

from ..model.device import to_host
from ..model.forward import TMNModel, get_shim
from ..runtime.state import State
from ..runtime.topic_words import N_WORDS, choose_words, default_names, rank_words
from ..runtime.vectors import Ints


def choose_shown_words(model: TMNModel, incidence: Any) -> list[list[int]]:
    """For `State.shown_words`, given the training texts' `incidence` of topic words."""
    return choose_words(_rank(model, N_WORDS), incidence)


def list_topics(model: TMNModel, state: State, n_words: int) -> list[dict[str, Any]]:
    """Each topic's id, name and words."""
    lexicon, ranked = get_shim(model).lexicon, _rank(model, n_words).tolist()
    topics = []
    for shown, ids in zip(state.shown_words or ranked, ranked, strict=True):
        # More training may have moved a topic away from a word that was chosen for it.
        first = [word for word in shown if word in ids]
        topics.append([lexicon.topic_words[word] for word in dict.fromkeys(first + ids)])
    names = dict(enumerate(default_names(topics, lexicon))) | state.topic_names
    return [
        {"topic": n, "name": names[n], "words": words[:n_words]} for n, words in enumerate(topics)
    ]


@torch.no_grad()
def _rank(model: TMNModel, n_words: int) -> Ints:
    topics = get_shim(model).network.topics
    log_phi, log_frequency = to_host(
        topics.log_phi(topics.topic_word_weights()), topics.log_frequency
    )
    return rank_words(log_phi, log_frequency, n_words)
