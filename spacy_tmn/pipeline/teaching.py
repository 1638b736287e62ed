"""What a sentence encoder adds to training: soft labels, soft topics and made-up texts."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from spacy.tokens import Doc
from spacy.training import Example
from spacy.vocab import Vocab

from ..model.forward import TMNModel, get_shim
from ..model.sentence_encoder import CachedEncoder
from ..runtime.decisions import probabilities
from ..runtime.labels import cats_to_array
from ..runtime.state import State
from ..runtime.tokens import read_words
from ..runtime.vectors import Floats
from ..training.teacher.augmentation import vary_texts
from ..training.teacher.fitting import NAME_WEIGHT, Evidence, fit_teacher
from ..training.teacher.lexical import lexical_vectors
from ..training.teacher.probe import Probe
from .replay import ReplayBuffer
from .scan import TrainingData, doc_key
from .targets import synthetic_example

MAX_TEXTS = 25_000
"""How many real texts the teacher encodes."""
MAX_CHARS = 1_500_000
"""How many of their characters, since long texts take longer."""
_CHARS_READ = 600
"""About how much of a text the encoder reads."""
N_MADE_UP = 10_000
"""With fewer real texts than this, made-up ones fill the gap."""
_MADE_UP_FOR_EACH = 100
_MOST_IN_A_BATCH = 3.0
"""How many texts may be added to a batch for each one that it has."""
_MADE_UP_SHARPENING = 2.0
_LEAST_LABELLED = 0.25
"""The share of a batch that the batcher fills with labelled texts."""
_MANY_LABELS = 100
"""With this many texts a label, the network alone is as good as the teacher."""

LabelTexts = Sequence[tuple[int, str]]
"""Labels by number, each with its name or description."""


@dataclass(frozen=True)
class Guidance:
    """What training gets besides the corpus. None of it is saved.

    Attributes:
        buffers: Examples to add to each batch.
        soft_labels, soft_topics: The teacher's targets for texts, by their `doc_key`.
        prior: Each label's share of the unlabelled texts, as the teacher sees them.
        incidence: Which topic words each passage of the corpus has, for `choose_words`.
    """

    buffers: Sequence[ReplayBuffer] = ()
    soft_labels: Mapping[bytes, Floats] = field(default_factory=dict)
    soft_topics: Mapping[bytes, Floats] = field(default_factory=dict)
    prior: Sequence[float] = ()
    incidence: Any = None

    def draw(self, n_real: int) -> list[Example]:
        return [example for buffer in self.buffers for example in buffer.draw(n_real)]


def teacher_helps(n_labelled: int, n_unlabelled: int, n_labels: int) -> bool:
    """Whether a corpus is one that `teacher = "auto"` spends an encoder's time on."""
    return n_labelled < _MANY_LABELS * n_labels or n_unlabelled > n_labelled


def choose_examples(data: TrainingData, *, all_labelled: bool) -> list[Example]:
    """The examples that the encoder has time for, with `all_labelled` ones if asked."""
    labelled, unlabelled = data.labelled.examples, data.unlabelled.examples
    limit = count_affordable([eg.predicted.text for eg in labelled[:500] + unlabelled[:500]])
    n_labelled = max(limit // 2, limit - len(unlabelled))
    examples = labelled if all_labelled else _sample(labelled, n_labelled)
    return examples + _sample(unlabelled, limit - len(examples))


def gather_evidence(
    encoder: CachedEncoder, examples: Sequence[Example], names: LabelTexts, state: State
) -> Evidence:
    cats = [example.reference.cats for example in examples]
    texts, name_texts = [example.predicted.text for example in examples], [t for _, t in names]
    return Evidence(
        vectors=encoder(texts),
        lexical=lexical_vectors(texts + name_texts),
        gold=cats_to_array(cats, state.labels, multi_label=state.multi_label),
        names=encoder(name_texts),
        name_labels=np.array([label for label, _ in names], dtype=np.int64),
        prior=np.array(state.prior, dtype=np.float32),
        multi_label=state.multi_label,
    )


def teach_labels(
    model: TMNModel,
    vocab: Vocab,
    encoder: CachedEncoder,
    data: TrainingData,
    examples: Sequence[Example],
    names: Sequence[Example],
    evidence: Evidence,
) -> tuple[Probe, Guidance]:
    """Fit the teacher, and let it label the unlabelled `examples` and some made-up texts.

    Args:
        names: The labels' names as examples, from which texts are made up too.
        evidence: The vectors and labels of the `examples`.
    """
    probe, soft = fit_teacher(evidence)
    rows = np.flatnonzero(~evidence.labelled).tolist()
    soft_labels = {doc_key(examples[row].predicted): soft[row] for row in rows}
    prior, buffers = soft.mean(0).clip(min=1e-4).tolist(), []
    if len(rows) < data.unlabelled.n_seen / 2:
        # The corpus alone would bring few of the taught texts into a batch.
        buffers.append(ReplayBuffer([examples[row] for row in rows], 0.5))

    shim, sources = get_shim(model), [example.predicted for example in (*examples, *names)]
    n_texts = min(N_MADE_UP - len(examples), _MADE_UP_FOR_EACH * len(sources))
    if n_texts > 0:
        lexicon, rng = shim.lexicon, random.Random(random.random())
        words = list(read_words(sources, lexicon.normalizer, shim.tokenizer))
        texts = vary_texts(words, lexicon, n_texts, rng, encoder.made_up)
        logits = probe(encoder([("" if lexicon.characters else " ").join(t) for t in texts]))
        multi_label = evidence.multi_label and bool(evidence.labelled.any())
        made_up = probabilities(_MADE_UP_SHARPENING * logits, multi_label=multi_label)
        docs = [Doc(vocab, words=text) for text in texts]
        soft_labels = (
            dict(zip(map(doc_key, docs), made_up.astype(np.float32), strict=True)) | soft_labels
        )
        rate = min(_MOST_IN_A_BATCH, n_texts / len(examples))
        buffers.append(ReplayBuffer([synthetic_example(doc, {}) for doc in docs], rate))
    return probe, Guidance(buffers, soft_labels, prior=prior)


def name_examples(
    model: TMNModel, vocab: Vocab, names: LabelTexts, labels: Sequence[str]
) -> list[Example]:
    """Each name and description as a text that has its label."""
    tokenizer = get_shim(model).tokenizer or (lambda text: Doc(vocab, words=text.split()))
    return [
        synthetic_example(tokenizer(text), dict.fromkeys(labels, 0.0) | {labels[label]: 1.0})
        for label, text in names
    ]


def name_buffer(names: list[Example], data: TrainingData) -> ReplayBuffer:
    """Brings the names into the batches about as often as `NAME_WEIGHT` labelled texts each."""
    n_texts, n_labelled = len(data.corpus.lengths), data.counts.n_labelled
    weight, labelled_share = (
        NAME_WEIGHT * len(names),
        max(_LEAST_LABELLED, n_labelled / max(1, n_texts)),
    )
    return ReplayBuffer(names, weight / max(1, weight + n_labelled) * labelled_share)


def count_affordable(texts: Sequence[str]) -> int:
    """How many texts like these an encoder has time for."""
    return int(
        min(MAX_TEXTS, MAX_CHARS / np.mean([min(len(t), _CHARS_READ) for t in texts] or [1]))
    )


def _sample(examples: list[Example], n: int) -> list[Example]:
    return examples if len(examples) <= n else random.Random(0).sample(examples, max(n, 0))
