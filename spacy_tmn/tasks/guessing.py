"""The model that learns while a person labels, and the choice of the rows to label next.

It is the teacher's first round: a probe on sentence vectors, and ridge regression on terms.
It fits in under a second, because it has no network to train.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..runtime.decisions import probabilities, top_label
from ..runtime.labels import TRUE_FROM
from ..runtime.text import Normalizer, near_duplicate_hash, text_hash
from ..runtime.vectors import Floats, Ints, nearest
from ..training.labels import label_texts
from ..training.plan import count_affordable
from ..training.teacher.graph import cluster
from ..training.teacher.probe import fit_probe
from ..training.teacher.self_training import NAME_WEIGHT, C
from ..training.terms import TERMS_SCALE, choose_terms, count_terms, fit_ridge
from .vectors import TextSpace

UNSURE_FOR_EACH = 10
"""The choice is among this many unsure texts for each one that is wanted."""
MAX_LABELLED = 5000
"""No more labelled texts than this are learned from."""
_NEAR_DUPLICATE = 0.92
"""Two texts whose vectors have at least this cosine count as near-duplicates."""
_COMMON_LABEL_COST = 0.3
"""Is added to the margin of a text whose likeliest label has far more rows than the others."""
_N_DOUBT_FOLDS = 5

Answers = Mapping[int, Sequence[str]]
"""The true labels of some texts, by their numbers."""


@dataclass(frozen=True)
class Guesses:
    """The (texts, labels) `probs` of the texts whose numbers `places` maps to its rows."""

    labels: list[str]
    probs: Floats
    places: Mapping[int, int]
    multi_label: bool

    def best(self, text: int) -> str:
        """The cell for `model_guess`, which is empty for a text that has not been read."""
        if text not in self.places:
            return ""
        probs = self.probs[[self.places[text]]]
        chosen = top_label(probs) | (self.multi_label & (probs >= TRUE_FROM))
        return "|".join(self.labels[column] for column in np.flatnonzero(chosen))

    def ranked(self, text: int, n: int) -> list[tuple[str, float]]:
        probs = self.probs[self.places[text]] if text in self.places else np.zeros(0)
        return [(self.labels[k], float(probs[k])) for k in np.argsort(-probs, kind="stable")[:n]]


def sample_texts(texts: Sequence[str], candidates: Iterable[int], least: int = 0) -> list[int]:
    """As many of the `candidates` as an encoder has time for, with no near-duplicates.

    They are those that `train` will encode, so it finds their vectors in the cache.
    """
    firsts = {near_duplicate_hash(texts[n]): n for n in sorted(candidates, reverse=True)}
    ranked = sorted(firsts.values(), key=lambda n: text_hash(texts[n]))
    return sorted(ranked[: max(least, count_affordable([texts[n] for n in ranked]))])


class Guesser:
    """Reads some of a file's `texts`, and guesses their labels from the answers so far.

    Args:
        texts: All texts, by number. The list may grow.
        first: The numbers of those to read now. Others are read when they are needed.
        settings: For `TextSpace`.
    """

    def __init__(self, texts: Sequence[str], first: Iterable[int], **settings: Any) -> None:
        self._texts = texts
        self.places = {text: place for place, text in enumerate(dict.fromkeys(first))}
        self.space = TextSpace([texts[text] for text in self.places], **settings)
        self.vectors = self.space.vectors
        self._index = choose_terms(self.space.cleaned, has_title=settings["has_title"])
        self._terms = count_terms(self._index, self.space.cleaned)
        self._names: dict[str, Floats] = {}

    def read(self, texts: Iterable[int]) -> Ints:
        """The places of these texts among the `vectors`, to which any new ones are added."""
        from scipy.sparse import csr_array, vstack

        texts = list(texts)
        if new := [text for text in dict.fromkeys(texts) if text not in self.places]:
            cleaned = [Normalizer().clean(self._texts[text]) for text in new]
            self.vectors = np.vstack([self.vectors, self.space(cleaned)])
            self._terms = csr_array(vstack([self._terms, count_terms(self._index, cleaned)], "csr"))
            self.places = self.places | {text: n for n, text in enumerate(new, len(self.places))}
        return np.array([self.places[text] for text in texts], np.int64)

    def fit(
        self, answers: Answers, names: Mapping[str, str], *, multi_label: bool
    ) -> Guesses | None:
        """Guesses for all texts that have been read, or None with under two labels.

        Args:
            names: Labels with their descriptions, which may be empty. They need no answer.
        """
        from scipy.sparse import csr_array, vstack

        labels = sorted({*names, *(label for true in answers.values() for label in true)})
        named = label_texts(labels, names)
        if len(labels) < 2 or not (answers or named):
            return None
        kept = list(answers)[-MAX_LABELLED:]
        rows, texts = self.read(kept), [text for _, text in named]
        if new := [text for text in texts if text not in self._names]:
            self._names.update(zip(new, self.space(new), strict=True))
        vectors = np.vstack([self.vectors[rows], *(self._names[text] for text in texts)])
        terms = csr_array(vstack([self._terms[rows], count_terms(self._index, texts)], "csr"))
        true = [*(answers[text] for text in kept), *([labels[column]] for column, _ in named)]
        targets = np.array([[label in row for label in labels] for row in true], np.float32)
        weights = np.append(np.ones(len(rows)), [NAME_WEIGHT] * len(named)).astype(np.float32)
        origin = np.zeros(vectors.shape[1], np.float32)
        probe = fit_probe(vectors, origin, targets, weights, c=C, multi_label=multi_label)
        logits = probe(self.vectors) + TERMS_SCALE * (
            self._terms @ fit_ridge(terms, targets, weights)
        )
        probs = probabilities(logits, multi_label=multi_label).astype(np.float32)
        return Guesses(labels, probs, self.places, multi_label)

    def doubt(
        self, answers: Answers, names: Mapping[str, str], *, multi_label: bool
    ) -> dict[int, tuple[float, str]]:
        """By the other answers, each answer's chance of being wrong, and its text's guess."""
        found = dict.fromkeys(answers, (0.0, ""))
        names = {label: "" for true in answers.values() for label in true} | dict(names)
        self.read(answers)
        for fold in range(_N_DOUBT_FOLDS):
            held_out = set(list(answers)[fold::_N_DOUBT_FOLDS])
            others = {text: true for text, true in answers.items() if text not in held_out}
            if guesses := self.fit(others, names, multi_label=multi_label):
                for text in held_out:
                    gold = np.isin(guesses.labels, answers[text])
                    gap = np.abs(guesses.probs[guesses.places[text]] - gold).max()
                    found[text] = float(gap), guesses.best(text)
        return found

    def choose(
        self,
        candidates: Sequence[int],
        done: Iterable[int],
        guesses: Guesses | None,
        n: int,
        seed: int,
    ) -> list[int]:
        """Up to `n` of the `candidates` that are worth labelling, the best first.

        Args:
            done: The texts that have a label or are waiting for one.
            guesses: With them, unsure texts are preferred, and those of labels with few rows.
        """
        rows, taken = self.read(candidates), self.read(done)
        order = np.arange(len(rows))
        if guesses is not None:
            best = guesses.probs.argmax(1)
            counts = np.bincount(best[taken], minlength=len(guesses.labels))
            costs = margins(guesses.probs[rows], multi_label=guesses.multi_label)
            costs += _COMMON_LABEL_COST * (counts / (counts + counts.mean() + 1))[best[rows]]
            order = np.argsort(costs, kind="stable")[: UNSURE_FOR_EACH * n]
        chosen = choose_rows(self.vectors[rows[order]], self.vectors[taken], n, seed)
        return [candidates[place] for place in order[chosen]]


def margins(probs: Floats, *, multi_label: bool) -> Floats:
    """How far each text is from getting other labels."""
    if multi_label:
        return np.abs(probs - 0.5).min(1)
    second, first = np.sort(probs)[:, -2:].T
    return first - second


def choose_rows(vectors: Floats, labelled: Floats, n: int, seed: int) -> Ints:
    """Up to `n` of the `vectors`, none near another or near one of the `labelled` vectors.

    The centres of the largest clusters come first, in case only part of the sheet is filled in.
    """
    rows = np.arange(len(vectors))
    if len(labelled) and len(rows):
        rows = rows[nearest(vectors, labelled, 1)[1][:, 0] < _NEAR_DUPLICATE]
    chosen: list[int] = []
    while len(chosen) < n and len(rows):
        pool = vectors[rows]
        centres = cluster(pool, n - len(chosen), seed=seed)
        sizes = np.bincount(nearest(pool, centres, 1)[0][:, 0], minlength=len(centres))
        is_free = np.ones(len(rows), bool)
        for centre in centres[np.argsort(-sizes, kind="stable")]:
            if is_free.any():
                place = np.where(is_free, pool @ centre, -np.inf).argmax()
                chosen.append(rows[place])
                is_free &= pool @ pool[place] < _NEAR_DUPLICATE
                is_free[place] = False
        rows = rows[is_free]
    return np.array(chosen, dtype=np.int64)
