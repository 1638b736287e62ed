"""Keeping labels that new training data has few or no examples of.

A saved pipeline holds no training text, but its topic model can write some.
"""

import random
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from spacy.tokens import Doc
from spacy.training import Example

from ..model.forward import get_shim
from ..vocab.corpus import TokenizedCorpus
from ..vocab.vectors import starts_of
from .objective import SYNTHETIC

if TYPE_CHECKING:
    from .component import TopicMemoryCategorizer

_N_TEXTS = 10_000
_LONGEST = 30
_STRAY_SHARE = 0.4
"""Real texts also have words from outside their topic, and rare ones."""
_MOST_FOR_EACH = 4


@dataclass(frozen=True)
class ReplayBuffer:
    examples: list[Example]
    rate: float
    """How many of the examples to add for each real one."""

    def draw(self, n_real: int) -> list[Example]:
        return random.sample(self.examples, min(round(self.rate * n_real), len(self.examples)))


def make_replay_buffer(
    old: "TopicMemoryCategorizer",
    corpus: TokenizedCorpus,
    rare_labels: Collection[str],
    labels: Collection[str],
) -> ReplayBuffer:
    """Texts that the `old` model gives a `rare_labels` label, with its scores as their cats."""
    examples = []
    for doc in old.pipe(_write_texts(old, corpus)):
        best = max(doc.cats, key=doc.cats.__getitem__)
        if best in rare_labels:
            doc.cats = dict.fromkeys(labels, 0.0) | doc.cats
            doc.user_data = {SYNTHETIC: True}
            examples.append(Example(doc, doc))
    return ReplayBuffer(
        examples, min(_MOST_FOR_EACH, len(rare_labels) / max(1, len(labels) - len(rare_labels)))
    )


def _write_texts(old: "TopicMemoryCategorizer", corpus: TokenizedCorpus) -> list[Doc]:
    """New texts with their content words replaced by those of one old topic each.

    Only the topic, and not the style, then tells the two kinds apart.
    """
    shim = get_shim(old.model)
    topics, lexicon = shim.network.topics, shim.lexicon
    with torch.no_grad():
        word_probs = topics.topic_word_weights().softmax(-1).cpu()
    chosen = torch.multinomial(topics.mean_mixture.cpu(), _N_TEXTS, replacement=True)
    drawn = torch.multinomial(word_probs, _N_TEXTS, replacement=True).tolist()
    is_content = [word.isalpha() and not old.vocab[word].is_stop for word in corpus.words]
    starts = starts_of(corpus.lengths)

    def write(token: int, topic: int) -> str:
        if not is_content[token]:
            return corpus.words[token]
        if random.random() < _STRAY_SHARE:
            return random.choice(lexicon.words)
        return lexicon.topic_words[random.choice(drawn[topic])]

    docs = []
    for topic in chosen.tolist():
        text = random.randrange(len(starts))
        tokens = corpus.tokens[starts[text] :][: min(corpus.lengths[text], _LONGEST)]
        docs.append(Doc(old.vocab, words=" ".join(write(t, topic) for t in tokens).split()))
    return docs
