"""Guessing labels from a few answers, for `label`, `suggest` and `audit`.

The guesser is the teacher's first round: logistic regression on sentence vectors, plus ridge
regression on TF-IDF terms. It fits in about a second, because it has no network to train.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.splits import assign_folds
from ..runtime.decisions import Array, Mask, probabilities, top_label
from ..runtime.labels import TRUE_FROM
from ..runtime.text import clean, near_duplicate_hash, text_hash
from ..runtime.vectors import Floats, Ints, nearest
from ..training.labels import label_texts
from ..training.plan import count_affordable
from ..training.teacher.graph import cluster
from ..training.teacher.probe import C, fit_probe
from ..training.teacher.self_training import NAME_WEIGHT
from ..training.terms import TERMS_SCALE, choose_terms, count_terms, fit_ridge
from .vectors import TextSpace

MAX_LABELLED = 5000
"""To guess at unlabelled texts, no more labelled ones than this are learned from."""
_UNSURE_FOR_EACH = 10
"""The choice is among this many unsure texts for each one that is wanted."""
_NEAR_DUPLICATE = 0.92
"""Two texts whose vectors have at least this cosine count as near-duplicates."""
_COMMON_LABEL_COST = 0.3
"""Is added to the margin of a text whose likeliest label has far more rows than the others."""
_N_FOLDS = 10
_N_GAIN_FOLDS = 5
_LEAST_WEIGHT = 0.1
"""The weight of a row whose label the other rows make very unlikely."""

Answers = Mapping[int, Sequence[str]]
"""The true labels of some texts, by their numbers."""


@dataclass(frozen=True)
class Guesses:
    """A model's guesses for some texts.

    Attributes:
        probs: (texts, labels).
        chosen: (texts, labels). Whether the model would give the text that label.
        places: Each text's row in those, by the text's number.
    """

    labels: list[str]
    probs: Floats
    chosen: Mask
    places: Mapping[int, int]
    multi_label: bool

    def best(self, text: int) -> list[str]:
        """List the labels that are guessed for a text. One that was not read has none."""
        if text not in self.places:
            return []
        return [self.labels[column] for column in np.flatnonzero(self.chosen[self.places[text]])]

    def ranked(self, text: int, n: int) -> list[tuple[str, float]]:
        """List a text's `n` likeliest labels with their probabilities."""
        if text not in self.places:
            return []
        probs = self.probs[self.places[text]]
        order = np.argsort(-probs, kind="stable")[:n]
        return [(self.labels[column], float(probs[column])) for column in order]

    def shortlist(self, candidates: Sequence[int], done: Iterable[int], n: int) -> list[int]:
        """Keep the least sure `candidates`, enough to choose `n` from. Unread ones come last.

        Args:
            done: The texts that have an answer. Labels with few of those are preferred.
        """
        best = self.probs.argmax(1)
        done_places = [self.places[text] for text in done if text in self.places]
        counts = np.bincount(best[done_places], minlength=len(self.labels))
        commonness = counts / (counts + counts.mean() + 1)
        costs = self._margins() + _COMMON_LABEL_COST * commonness[best]

        def cost(text: int) -> float:
            return costs[self.places[text]] if text in self.places else np.inf

        return sorted(candidates, key=cost)[: _UNSURE_FOR_EACH * n]

    def _margins(self) -> Floats:
        """Measure how far each text is from getting other labels."""
        if self.multi_label:
            return np.abs(self.probs - TRUE_FROM).min(1)
        second, first = np.sort(self.probs)[:, -2:].T
        return first - second


class Guesser:
    """Reads some of a file's `texts`, and guesses their labels from those of the others.

    Args:
        texts: All texts, by number. The list may grow.
        first: The numbers of those to read now. Others are read when they are needed.
        settings: For `TextSpace`.

    Attributes:
        places: The row in `vectors` of each text that has been read.
    """

    def __init__(self, texts: Sequence[str], first: Iterable[int], **settings: Any) -> None:
        self._texts = texts
        self.places = {text: place for place, text in enumerate(dict.fromkeys(first))}
        self.space = TextSpace([texts[text] for text in self.places], **settings)
        self.vectors = self.space.vectors
        self._index = choose_terms(self.space.cleaned, has_title=settings["has_title"])
        self._terms = count_terms(self._index, self.space.cleaned)
        self._name_vectors: dict[str, Floats] = {}

    def read(self, texts: Iterable[int]) -> Ints:
        """Find the places of these texts among the `vectors`, and encode any that are new."""
        from scipy.sparse import vstack

        texts = list(texts)
        if new := [text for text in dict.fromkeys(texts) if text not in self.places]:
            cleaned = [clean(self._texts[text]) for text in new]
            self.vectors = np.vstack([self.vectors, self.space(cleaned)])
            self._terms = vstack([self._terms, count_terms(self._index, cleaned)], "csr")
            self.places = self.places | {text: n for n, text in enumerate(new, len(self.places))}
        return np.array([self.places[text] for text in texts], np.int64)

    def guess(
        self, answers: Answers, names: Mapping[str, str], *, multi_label: bool
    ) -> Guesses | None:
        """Learn from `answers`, and guess at all texts that have been read. It takes two labels.

        Args:
            names: Labels with their descriptions, which may be empty. They need no answer.
        """
        labels = sorted({*names, *(label for true in answers.values() for label in true)})
        named = label_texts(labels, names)
        if len(labels) < 2 or not (answers or named):
            return None
        rows = self.read(answers)
        gold = one_hot(answers.values(), labels)
        probs = self._fit_predict(rows, gold, np.ones(len(rows)), named, slice(None), multi_label)
        chosen = top_label(probs) | (multi_label & (probs >= TRUE_FROM))
        return Guesses(labels, probs, chosen, self.places, multi_label)

    def cross_validate(
        self, texts: Sequence[int], gold: Floats, labels: list[str], *, multi_label: bool, seed: int
    ) -> tuple[Guesses, Floats]:
        """Guess at each of the `texts` from the `gold` labels of those in the other folds.

        Wrong labels mislead the guesser too, so a second round gives the suspects less weight.

        Args:
            gold: (texts, labels), with NaN for unknown.

        Returns:
            The guesses, and for each text the probability that a label of it is wrong.
        """
        rows, named = self.read(texts), label_texts(labels, {})
        folds = assign_folds([self._texts[text] for text in texts], gold == 1, _N_FOLDS, seed)
        probs, weights = np.empty(gold.shape, np.float32), np.ones(len(rows))
        for _ in range(2):
            for fold in np.unique(folds):
                rest = folds != fold
                probs[~rest] = self._fit_predict(
                    rows[rest], gold[rest], weights[rest], named, rows[~rest], multi_label
                )
            suspicion = np.nan_to_num(np.abs(probs - gold)).max(1)
            # A row keeps its full weight while its label is as likely as the likeliest answer.
            likeliest = TRUE_FROM if multi_label else probs.max(1)
            weights = np.clip((1 - suspicion) / likeliest, _LEAST_WEIGHT, 1)
        chosen = probs >= TRUE_FROM if multi_label else top_label(probs)
        places = {text: place for place, text in enumerate(texts)}
        return Guesses(labels, probs, chosen, places, multi_label), suspicion

    def measure_gain(self, answers: Answers, *, multi_label: bool) -> float:
        """Cross-validate how much more accuracy all the `answers` give than half of them do."""
        labels = sorted({label for true in answers.values() for label in true})
        rows, gold = self.read(answers), one_hot(answers.values(), labels)
        named = label_texts(labels, {})

        def count_right(train: Ints, test: Ints) -> int:
            weights = np.ones(len(train))
            probs = self._fit_predict(
                rows[train], gold[train], weights, named, rows[test], multi_label
            )
            chosen = probs >= TRUE_FROM if multi_label else top_label(probs)
            return int((chosen == gold[test]).all(1).sum())

        n_gained, folds = 0.0, np.arange(len(rows)) % _N_GAIN_FOLDS
        for fold in range(_N_GAIN_FOLDS):
            train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
            with_half = (count_right(train[::2], test) + count_right(train[1::2], test)) / 2
            n_gained += count_right(train, test) - with_half
        return n_gained / len(rows)

    def choose(
        self, candidates: Sequence[int], done: Iterable[int], n: int, seed: int
    ) -> list[int]:
        """Choose up to `n` of the `candidates` that are unlike each other and the `done` texts."""
        rows, taken = self.read(candidates), self.read(done)
        chosen = choose_diverse(self.vectors[rows], self.vectors[taken], n, seed)
        return [candidates[place] for place in chosen]

    def _fit_predict(
        self,
        rows: Ints,
        gold: Floats,
        row_weights: Array,
        named: Sequence[tuple[int, str]],
        wanted: Ints | slice,
        multi_label: bool,
    ) -> Floats:
        """Fit on the texts at these `rows`, and return the probabilities of the `wanted` ones.

        Args:
            named: Labels' columns with their names or descriptions, which count as examples.
        """
        from scipy.sparse import vstack

        names = [name for _, name in named]
        if new := [name for name in names if name not in self._name_vectors]:
            self._name_vectors.update(zip(new, self.space(new), strict=True))
        vectors = np.vstack([self.vectors[rows], *(self._name_vectors[name] for name in names)])
        terms = vstack([self._terms[rows], count_terms(self._index, names)], "csr")
        name_targets = np.eye(gold.shape[1])[[column for column, _ in named]]
        targets = np.vstack([gold, name_targets], dtype=np.float32)
        weights = np.concatenate([row_weights, [NAME_WEIGHT] * len(names)], dtype=np.float32)

        centre = np.zeros(vectors.shape[1], np.float32)  # The vectors are centred already.
        probe = fit_probe(vectors, centre, targets, weights, c=C, multi_label=multi_label)
        term_weights = TERMS_SCALE * fit_ridge(terms, targets, weights)
        logits = probe(self.vectors[wanted]) + self._terms[wanted] @ term_weights
        return probabilities(logits, multi_label=multi_label).astype(np.float32)


def can_cross_validate(texts: Iterable[str], labels: Sequence[str], *, multi_label: bool) -> bool:
    """Check that there are enough distinct texts and labels to guess each from the others."""
    n_distinct = len(set(map(text_hash, texts)))
    return n_distinct >= 3 and len(labels) >= (1 if multi_label else 2)


def one_hot(answers: Iterable[Sequence[str]], labels: Sequence[str]) -> Floats:
    """Turn each text's true labels into a row of 0 and 1."""
    from sklearn.preprocessing import MultiLabelBinarizer

    return MultiLabelBinarizer(classes=labels).fit_transform(answers).astype(np.float32)


def sample_texts(texts: Sequence[str], candidates: Iterable[int], least: int = 0) -> list[int]:
    """Keep as many of the `candidates` as an encoder has time for, with no near-duplicates.

    They are those that `train` will encode, so it finds their vectors in the cache.
    """
    firsts = {near_duplicate_hash(texts[n]): n for n in sorted(candidates, reverse=True)}
    ranked = sorted(firsts.values(), key=lambda n: text_hash(texts[n]))
    n_affordable = count_affordable([texts[n] for n in ranked])
    return sorted(ranked[: max(least, n_affordable)])


def choose_diverse(vectors: Floats, labelled: Floats, n: int, seed: int) -> Ints:
    """Choose up to `n` of the `vectors`, none near another or near a `labelled` one.

    Each is the nearest to a centre of k-means. Those of the largest clusters come first, in case
    only part of the sheet is filled in.
    """
    rows = np.arange(len(vectors))
    if len(labelled) and len(rows):
        _, cosines = nearest(vectors, labelled, 1)
        rows = rows[cosines[:, 0] < _NEAR_DUPLICATE]
    chosen: list[int] = []
    while len(chosen) < n and len(rows):
        pool = vectors[rows]
        centres = cluster(pool, n - len(chosen), seed=seed)
        assigned, _ = nearest(pool, centres, 1)
        sizes = np.bincount(assigned[:, 0], minlength=len(centres))
        is_free = np.ones(len(rows), bool)
        for centre in centres[np.argsort(-sizes, kind="stable")]:
            if is_free.any():
                place = np.where(is_free, pool @ centre, -np.inf).argmax()
                chosen.append(rows[place])
                is_free &= pool @ pool[place] < _NEAR_DUPLICATE
                is_free[place] = False
        rows = rows[is_free]
    return np.array(chosen, dtype=np.int64)
