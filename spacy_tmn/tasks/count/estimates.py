"""Each class's estimated count and its range, with the texts that fit no label set apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...evaluation.intervals import wilson
from ...evaluation.shares import Tally, correct, margins
from ...runtime.decisions import NOVEL_FROM, Array, Mask
from ...runtime.model import Model
from ..vectors import content_words
from .tally import UNUSUAL_FROM, Sample, Tallier

_NOVEL_GROWTH = 2.0
_NOVEL_Z = 2.5
"""Novel texts are set apart if they are this many times as common as is usual, and commoner by
this many standard errors. Real groups of texts that do fit the labels come close to that."""
_WORD_GROWTH = 3.0
_FOREIGN_NOVELTY = 0.5
"""A word is foreign if it is in this many times as many texts as its rank in training suggests,
and their mean novelty is over this. The texts of a known label that has grown are familiar."""
_FOREIGN_WORDS = 1 / 3
"""A text is foreign if this share of its content words is."""
_LEAST_FOREIGN = (0.06, 20)
"""Foreign texts are reported from this share and this number."""


@dataclass(frozen=True)
class Estimates:
    """The (parts, classes) `counts`, and the `low` and `high` ends of their ranges."""

    counts: Array
    low: Array
    high: Array


def estimate(tallier: Tallier, tally: Tally) -> Estimates:
    """Estimate the counts in each part, if all its texts with a known word fit the labels."""
    model, calibration = tallier.model, tallier.model.calibration
    source = np.array([calibration.shares or model.prior])
    of_labels = correct(
        tally.of_classes(tallier.labels),
        source,
        calibration.n_held_out,
        multi_label=model.multi_label,
    )
    counts = np.hstack([of_labels, of_labels @ tallier.members, tally.top[:, -1:]])
    margin = margins(tally, tallier.to_classes(source), calibration.n_held_out)
    return Estimates(counts, (counts - margin).clip(0), np.minimum(counts + margin, tally.n_texts))


def estimate_with_misfits(tallier: Tallier, tally: Tally, sure: Tally, maybe: Tally) -> Estimates:
    """Estimate the counts, given the texts that are `sure` to fit no label and that `maybe` do not.

    The former count as "no label", though half of them may have one. The latter widen the ranges.
    """
    fitting = estimate(tallier, tally - sure)
    counts = fitting.counts.copy()
    low = fitting.low - maybe.expected
    high = fitting.high + sure.expected / 2

    n_sure, n_maybe = sure.n_texts[:, 0], maybe.n_texts[:, 0]
    counts[:, -1] += n_sure
    low[:, -1] = fitting.low[:, -1] + n_sure / 2
    high[:, -1] = fitting.high[:, -1] + n_sure + n_maybe
    return Estimates(counts, low.clip(0), np.minimum(high, tally.n_texts))


def excess_novelty(whole: Tally, n_held_out: int) -> tuple[float, bool]:
    """Measure the share of a file's novel texts that is beyond the usual, and tell if it is clear.

    Texts that fit no label pile up at the highest novelty. Texts that are only a little unlike the
    training texts raise the level below it too, so that level counts as usual.
    """
    n_texts, n_novel = (whole.n_texts - whole.n_wordless).item(), whole.n_novel.item()
    if not n_novel or not n_held_out:
        return 0.0, False
    width = 1 - NOVEL_FROM
    usual = max(width * n_texts, whole.n_unusual.item() * width / (NOVEL_FROM - UNUSUAL_FROM))
    size = 1 / (1 / n_texts + 1 / n_held_out)
    by_chance = n_texts * wilson(width * size, size, _NOVEL_Z)[1]
    excess = (n_novel - usual) / NOVEL_FROM / n_novel
    return max(excess, 0.0), n_novel > max(_NOVEL_GROWTH * usual, by_chance)


def find_foreign(model: Model, sample: Sample) -> tuple[Mask, list[str]]:
    """Find texts on a subject that training hardly had, if they are many, and their telling words.

    A weak model is as sure of such texts as of many of its own, so novelty alone misses them.
    """
    words = content_words(model.reader, model.reader.contents(sample.texts))
    foreign = _foreign_words(words, sample.novelty, model.lexicon.topic_words)
    shares = np.array([len(text & foreign) / max(len(text), 1) for text in words])
    is_foreign = shares >= _FOREIGN_WORDS
    if is_foreign.sum() < max(_LEAST_FOREIGN[0] * len(words), _LEAST_FOREIGN[1]):
        return np.zeros(len(words), bool), []
    counts = Counter(word for row in np.flatnonzero(is_foreign) for word in sorted(words[row]))
    return is_foreign, [word for word, _ in counts.most_common() if word in foreign]


def _foreign_words(texts: Sequence[set[str]], novelty: Array, ranked: Sequence[str]) -> set[str]:
    """Find the words of novel texts that are far commoner than in training.

    The tenth commonest word there should be about as common here as the tenth commonest here.

    Args:
        ranked: The training texts' words, from the commonest.
    """
    rows: dict[str, list[int]] = {}
    distinct = {frozenset(text): row for row, text in enumerate(texts)}
    for text, row in distinct.items():
        for word in text:
            rows.setdefault(word, []).append(row)
    by_rank = sorted(map(len, rows.values()), reverse=True) + [0] * (len(ranked) + 1)
    ranks = {word.lower(): rank for rank, word in reversed(list(enumerate(ranked)))}

    def is_foreign(word: str) -> bool:
        expected = by_rank[ranks.get(word, len(ranked))] + 1
        has_grown = len(rows[word]) >= _WORD_GROWTH * expected
        return has_grown and novelty[rows[word]].mean() > _FOREIGN_NOVELTY

    return set(filter(is_foreign, rows))
