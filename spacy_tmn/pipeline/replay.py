"""Keeping labels that new training data has few or no examples of.

A saved pipeline holds no training text, but its topic model can write some.
"""

import random
from collections.abc import Collection
from dataclasses import dataclass

import torch
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

from ..model.forward import TMNModel, get_shim
from ..runtime.state import State
from ..runtime.vectors import starts_of
from ..training.vocabulary import TokenizedCorpus, VocabularyRules
from .targets import synthetic_example

_N_TEXTS = 10_000
_LONGEST = 30
_STRAY_SHARE = 0.4
"""Real texts also have words from outside their topic, and rare ones."""
_MOST_FOR_EACH = 4


@dataclass(frozen=True)
class ReplayBuffer:
    """Examples that the component adds to each batch of the corpus."""

    examples: list[Example]
    rate: float
    """How many of the examples to add for each real one."""

    def draw(self, n_real: int) -> list[Example]:
        n_drawn = int(self.rate * n_real + random.random()) if self.examples else 0
        return random.sample(self.examples, min(n_drawn, len(self.examples)))


NO_REPLAY = ReplayBuffer([], 0.0)


def make_replay_buffer(
    model: TMNModel,
    state: State,
    vocab: Vocab,
    corpus: TokenizedCorpus,
    rules: VocabularyRules,
    *,
    rare_labels: Collection[str],
    labels: Collection[str],
) -> ReplayBuffer:
    """Made-up texts that a trained model gives one of the `rare_labels`, with its soft labels.

    Args:
        model, state, vocab: Of the trained model.
        corpus: The new training texts, whose style the made-up ones copy.
        rules: Which words of those texts are content words.
        labels: The old labels and the new.
    """
    docs = [Doc(vocab, words=words) for words in _write_texts(model, corpus, rules)]
    outputs = model.predict(docs)
    probs = state.get_probabilities(outputs.logits, outputs.has_words)
    examples = []
    for doc, row in zip(docs, probs, strict=True):
        if state.labels[row.argmax()] in rare_labels:
            scores = dict(zip(state.labels, row.tolist(), strict=True))
            examples.append(synthetic_example(doc, dict.fromkeys(labels, 0.0) | scores))
    n_others = max(1, len(labels) - len(rare_labels))
    return ReplayBuffer(examples, min(_MOST_FOR_EACH, len(rare_labels) / n_others))


def _write_texts(
    model: TMNModel, corpus: TokenizedCorpus, rules: VocabularyRules
) -> list[list[str]]:
    """New texts with their content words replaced by those of one old topic each.

    Only the topic, and not the style, then tells the two kinds apart.
    """
    shim = get_shim(model)
    topics, lexicon = shim.network.topics, shim.lexicon
    with torch.no_grad():
        word_probs = topics.topic_word_weights().softmax(-1).cpu()
    chosen = torch.multinomial(topics.mean_mixture.cpu(), _N_TEXTS, replacement=True)
    drawn = torch.multinomial(word_probs, _N_TEXTS, replacement=True).tolist()
    is_content = [rules.is_content_word(word) for word in corpus.words]
    starts = starts_of(corpus.lengths)

    def write(token: int, topic: int) -> str:
        if not is_content[token]:
            return corpus.words[token]
        if random.random() < _STRAY_SHARE:
            return random.choice(lexicon.words)
        return lexicon.topic_words[random.choice(drawn[topic])]

    texts = []
    for topic in chosen.tolist():
        text = random.randrange(len(starts))
        tokens = corpus.tokens[starts[text] :][: min(corpus.lengths[text], _LONGEST)]
        texts.append(" ".join(write(token, topic) for token in tokens).split())
    return texts
