"""The registered functions that feed spaCy's training loop: corpus, label names and batcher."""

import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from spacy.attrs import LOWER
from spacy.language import Language
from spacy.training import Corpus, Example
from spacy.util import minibatch, registry

from ..training.batches import make_batches
from ..training.dataset import is_wanted
from ..training.labels import true_labels
from ..training.plan import MAX_UNLABELLED

_POOL_SIZE = 50_000
"""How many examples of a stream are sorted and shuffled together."""


@registry.readers("spacy_tmn.Corpus.v1")
def make_corpus_reader(
    *, path: Path | None, max_unlabelled: int = MAX_UNLABELLED
) -> Callable[[Language], Iterator[Example]]:
    """As `spacy.Corpus.v1`, but with only the first `max_unlabelled` Docs that have no cats."""

    def read(nlp: Language) -> Iterator[Example]:
        from ..data.formats import read_docs

        assert path is not None
        n_unlabelled, corpus = 0, Corpus(path)
        for doc in read_docs(Path(path), nlp.vocab):
            n_unlabelled += not doc.cats
            if doc.cats or n_unlabelled <= max_unlabelled:
                yield from corpus.make_examples(nlp, [doc])

    return read


@registry.readers("spacy_tmn.read_label_names.v1")
def read_label_names_v1(*, path: Path) -> dict[str, str]:
    """The labels of a `--label-names` file, each with its description."""
    from ..data.labels import read_label_names

    return read_label_names(path)


@registry.readers("spacy_tmn.read_label_shares.v1")
def read_label_shares_v1(*, path: Path) -> dict[str, float]:
    """The shares that a `--label-names` file gives."""
    from ..data.labels import read_label_shares

    return read_label_shares(path)


@registry.readers("spacy_tmn.read_words.v1")
def read_words_v1(*, path: Path) -> list[str]:
    """The words of a `--stop-words` file."""
    from ..data.labels import read_word_list

    return read_word_list(path)


@registry.batchers("spacy_tmn.batcher.v1")
def make_batcher(
    size: int = 128, max_tokens: int = 4096, min_labelled: int = 32
) -> Callable[[Iterable[Example]], Iterator[list[Example]]]:
    """Batches of up to `size` texts and `max_tokens` tokens once padded.

    Where labels are few, labelled texts are repeated so that `min_labelled` of
    every `size` have one. Of a text that comes many times, each epoch takes a few copies.
    """
    return partial(_batches, size=size, max_tokens=max_tokens, min_labelled=min_labelled)


def _batches(
    examples: Iterable[Example], *, size: int, max_tokens: int, min_labelled: int
) -> Iterator[list[Example]]:
    for pooled in minibatch(examples, _POOL_SIZE):
        seen: Counter[Hashable] = Counter()
        pool = [
            eg
            for eg in pooled
            if is_wanted(
                seen, (hash(eg.predicted.to_array(LOWER).tobytes()), true_labels(eg.reference.cats))
            )
        ]
        for batch in make_batches(
            np.array([len(example) for example in pool]),
            np.array([bool(example.reference.cats) for example in pool]),
            np.random.default_rng(random.getrandbits(64)),
            size=size,
            max_tokens=max_tokens,
            min_labelled=min_labelled,
        ):
            yield [pool[row] for row in batch]
