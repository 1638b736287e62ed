"""Augmented texts, on which a teacher shows what each word is worth."""

import random
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
import torch

from ..nn.batch import TokenBatch
from ..nn.inference import torch_network
from ..runtime.model import Model
from ..runtime.vectors import Ints, nearest, unit
from .dataset import Dataset, Kind
from .vocabulary import TokenizedCorpus, is_content_word
from .word_vectors import N_COMMON_WORDS

LONGEST = 30
"""A teacher's variant of a longer text is made from this many of its first words."""
_JOINED_SHARE = 0.3
_DROPPED, _SIMILAR, _ANY = np.cumsum([0.1, 0.3, 0.2]).tolist()
"""The chances that a word is dropped, swapped for a similar one, or swapped for any common one."""
_N_SIMILAR = 20
_MOST_DISTRACTORS = (12, 36)
"""Up to this many random words go before and after a text."""
_OWN_WORDS = 0.5
"""For each common word of the language among them, this many are from the training texts."""
_ZIPF_OFFSET = 20
_N_REPLAYED = 10_000
_STRAY_SHARE = 0.4
"""Real texts also have words from outside their topic, and rare ones."""

Change = Callable[[list[str], random.Random], list[str]]
"""From the words of a text to those of a variant."""


def make_variants(
    data: Dataset,
    rows: Ints,
    n_texts: int,
    change: Change,
    *,
    joined_share: float = 0.0,
    longest: int | None = LONGEST,
) -> tuple[list[list[str]], Ints]:
    """Variants of the `rows`, by turns, and the two rows that each was made from.

    A text's variants depend on its hash, and not on its label or its place in the file. So
    the next run makes the same ones, and finds their sentence vectors in the cache.

    Args:
        change: What happens to the words.
        joined_share: The share of variants that have another text's second half.
        longest: How many of a text's words are used, or None for all.
    """
    rows = rows[np.argsort(data.hashes[rows], kind="stable")]
    hashes, variants, sources = data.hashes[rows].tolist(), [], []
    for number in range(n_texts if len(rows) else 0):
        turn, place = divmod(number, len(rows))
        turn += (place - bisect(hashes, hashes[place] - 1)) * n_texts  # Copies differ too.
        rng, other = random.Random(f"{hashes[place]} {turn}"), place
        words = data.corpus[rows[place]][:longest]
        if rng.random() < joined_share:
            other = bisect(hashes, rng.getrandbits(64) - 2**63) % len(rows)
            end = data.corpus[rows[other]][:longest]
            words = words[: (len(words) + 1) // 2] + end[len(end) // 2 :]
        variants.append(change(words, rng) or words)
        sources.append((rows[place], rows[other]))
    return variants, np.array(sources, np.int64).reshape(-1, 2)


def add_variants(data: Dataset, rows: Ints, n_texts: int) -> Dataset:
    """With variants of the `rows` that bring in words which those lack."""
    own = sorted({word for row in rows for word in data.corpus[row][:LONGEST] if word.isalpha()})
    common, similar = own, {}
    if (vectors := data.word_vectors) and (listed := vectors.common_words(N_COMMON_WORDS)):
        common, table = listed, vectors[listed]
        centre = table.mean(0)
        neighbours, _ = nearest(unit(vectors[own] - centre), unit(table - centre), _N_SIMILAR)
        similar = dict(zip(own, np.sort(neighbours).tolist(), strict=True))

    def vary(word: str, rng: random.Random) -> str:
        draw = rng.random()
        if draw < _DROPPED:
            return ""
        if draw < _SIMILAR:
            return common[rng.choice(similar[word])] if word in similar else word
        return rng.choice(common or [word]) if draw < _ANY else word

    def change(words: list[str], rng: random.Random) -> list[str]:
        return [new for word in words if (new := vary(word, rng))]

    words, sources = make_variants(data, rows, n_texts, change, joined_share=_JOINED_SHARE)
    return data.add(Kind.AUGMENTED, words, sources=sources)


def add_distracted(data: Dataset, rows: Ints, n_texts: int) -> Dataset:
    """With the `rows` amid random words, from which the network learns what to pass over."""
    rows = rows[data.corpus.lengths[rows] <= 2 * LONGEST]
    if not len(rows):
        return data
    rng, corpus = np.random.default_rng(0), data.corpus
    common = data.word_vectors.common_words(N_COMMON_WORDS) if data.word_vectors else []
    own = [corpus.words[token] for token in rng.choice(corpus.tokens, N_COMMON_WORDS)]
    zipf = 1 / (np.arange(len(common)) + _ZIPF_OFFSET)
    chances = np.append(zipf / zipf.sum(), np.full(len(own), _OWN_WORDS / len(own)))
    sizes = rng.integers(0, _MOST_DISTRACTORS, (n_texts, 2))
    drawn = rng.choice(len(chances), sizes.sum(), p=chances / chances.sum())
    noise = map([*common, *own].__getitem__, drawn.tolist())
    sources = np.resize(rng.permutation(rows), n_texts)
    words = [
        [*islice(noise, before), *corpus[row], *islice(noise, after)]
        for row, (before, after) in zip(sources, sizes.tolist(), strict=True)
    ]
    return data.add(Kind.DISTRACTED, words, sources=sources[:, None].repeat(2, 1))


def add_replayed(data: Dataset, rows: Ints, saved: Model, labels: Sequence[str]) -> Dataset:
    """With texts that a `saved` model writes, and then gives one of these `labels`.

    A saved model holds no training text, but its topics can write some. Each is one of the
    `rows` with its content words replaced, so only the topic and not the style sets it apart.
    """
    network, lexicon = torch_network(saved), saved.lexicon
    topics = network.module.topics
    with torch.no_grad():
        bounds = topics.topic_word_weights().softmax(-1).cumsum(-1).cpu().numpy()
    shares = topics.mean_mixture.tolist()
    # A word that the model skips stays, or the real texts would look shorter than these.
    replaced = {
        word
        for word in data.corpus.words
        if is_content_word(word, data.stop_words)
        and (word in data.whitelist or lexicon.vectors.rows(word))
    }

    def change(words: list[str], rng: random.Random) -> list[str]:
        topic = bounds[rng.choices(range(len(shares)), shares)[0]]

        def write() -> str:
            if rng.random() < _STRAY_SHARE:
                return rng.choice(lexicon.words)
            return lexicon.topic_words[topic[:-1].searchsorted(np.float32(rng.random()))]

        return " ".join(write() if word in replaced else word for word in words).split()

    words, sources = make_variants(data, rows, _N_REPLAYED, change)
    corpus = TokenizedCorpus.from_texts(words, lexicon.reader)
    texts = TokenBatch.of(
        corpus.words, corpus.tokens, corpus.lengths, lexicon, network.module.device
    )
    probs = saved.probabilities(network.classify(texts)).astype(np.float32)
    kept = np.flatnonzero(np.isin(saved.labels, labels)[probs.argmax(1)])
    gold = np.pad(probs[kept], [(0, 0), (0, len(data.labels) - len(saved.labels))])
    return data.add(Kind.REPLAYED, [words[row] for row in kept], gold=gold, sources=sources[kept])
