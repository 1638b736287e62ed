"""Keeping labels that new training data has few or no examples of.

A saved pipeline holds no training text, but its topic model can write some.
"""

from collections.abc import Collection
from typing import TYPE_CHECKING

import numpy as np
import torch
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

from ..ml.census import Census
from ..ml.model import get_shim
from ..ml.vectors import starts_of
from .teaching import SYNTHETIC

if TYPE_CHECKING:
    from .component import TopicMemoryCategorizer

_N_TEXTS = 10_000
_LONGEST = 30


def write_reminders(
    old: "TopicMemoryCategorizer", census: Census, labels: Collection[str], vocab: Vocab
) -> list[Example]:
    """Texts that the `old` model gives one of `labels`, with its scores as their cats.

    Each is a new text with its content words replaced by words of one old topic, so
    that only the topic, and not the style, tells the two kinds apart.
    """
    shim = get_shim(old.model)
    topics = shim.network.topics
    with torch.no_grad():
        word_probs = topics.topic_word_weights().softmax(-1).cpu()
    chosen = torch.multinomial(topics.mean_mixture.cpu(), _N_TEXTS, replacement=True)
    drawn = torch.multinomial(word_probs, _N_TEXTS, replacement=True).numpy()
    is_content = [word.isalpha() and not vocab[word].is_stop for word in census.words]
    starts = starts_of(census.lengths)
    docs = []
    for topic in chosen.tolist():
        text = np.random.randint(len(starts))
        tokens = census.tokens[starts[text] :][: min(census.lengths[text], _LONGEST)]
        draws = drawn[topic, np.random.randint(_N_TEXTS, size=len(tokens))]
        words = [
            shim.lexicon.topic_words[draw] if is_content[token] else census.words[token]
            for token, draw in zip(tokens, draws, strict=True)
        ]
        docs.append(Doc(vocab, words=" ".join(words).split()))
    reminders = []
    for doc in old.pipe(docs):
        if max(doc.cats.get(label, 0.0) for label in labels) > 0.5:
            doc.user_data = {SYNTHETIC: True}
            reminders.append(Example(doc, doc))
    return reminders
