"""Batches of like length, each with its share of labelled texts."""

import random
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from spacy.training import Example
from spacy.util import minibatch, registry

from .repeats import limit_repeats

_POOL_SIZE = 50_000
"""How many examples of a stream are sorted and shuffled together."""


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
    share = min(min_labelled / size, 0.5)
    for pooled in minibatch(examples, _POOL_SIZE):
        pool = list(limit_repeats(pooled))
        labelled = [example for example in pool if example.reference.cats]
        unlabelled = [example for example in pool if not example.reference.cats]
        if not labelled or len(labelled) >= share * len(pool):
            yield from _by_length(pool, size, max_tokens)
            continue
        repeated = _repeat(labelled)
        for batch in _by_length(
            unlabelled, size - int(share * size), int((1 - share) * max_tokens)
        ):
            n_added = max(1, round(len(batch) * share / (1 - share)))
            yield batch + [next(repeated) for _ in range(n_added)]


def _by_length(examples: list[Example], size: int, max_tokens: int) -> list[list[Example]]:
    # Length often goes with the label. Some noise in the order keeps batches mixed.
    examples.sort(key=lambda example: len(example) * random.uniform(0.8, 1.25))
    batches: list[list[Example]] = [[]]
    longest = 0
    for example in examples:
        longest = max(longest, len(example))
        n_texts = len(batches[-1]) + 1
        if n_texts > 1 and (n_texts > size or n_texts * longest > max_tokens):
            batches.append([])
            longest = len(example)
        batches[-1].append(example)
    random.shuffle(batches)
    return batches


def _repeat(examples: list[Example]) -> Iterator[Example]:
    while True:
        yield from random.sample(examples, len(examples))
