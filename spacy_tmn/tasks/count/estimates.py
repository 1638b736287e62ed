"""Corrected counts for a file and for parts of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...evaluation.intervals import wilson
from ...evaluation.shares import adjust
from ...runtime.decisions import NOVEL_FROM, Array, probabilities
from ...runtime.model import Model
from .traffic import NOVEL, Sampled, Traffic

_LEAST_HELD_OUT = (100, 3)
"""A correction needs this many held-out texts, and this many for each label."""
_SOURCE_STRENGTH = (5.0, 0.04)
"""Texts lean toward the held-out texts' shares as if those were this many texts, plus
this share of their own. More texts do not make up for the error in the model's calibration."""
_WHOLE_STRENGTH = 30.0
"""A part of it leans toward the whole file's shares as if they were this many."""
_NOVEL_Z = 2.5
"""Novel texts count apart only if they exceed the usual share by this many standard errors."""
_LEAST_PROBABILITY = 1e-9


@dataclass(frozen=True)
class Part:
    """Some of a file's texts: their exact `counts` of the `Traffic.columns`, and a `sample`."""

    counts: Array
    sample: Sequence[Sampled]


def why_uncorrected(model: Model) -> str | None:
    """The reason why a model can give only plain counts, if there is one."""
    n_texts = model.calibration.n_held_out
    needed = max(_LEAST_HELD_OUT[0], _LEAST_HELD_OUT[1] * len(model.labels))
    if not n_texts:
        return (
            "the model has saved nothing of its held-out errors. It is from an older release, or "
            "had no held-out texts. Run `spacy-tmn calibrate` on new labelled texts"
        )
    if n_texts < needed:
        return (
            f"the model's errors are known from only {n_texts:,} held-out texts, and a correction "
            f"needs {needed:,}. Train with --folds 5, or with more labels"
        )
    return None


class Estimator:
    """The counts that a model expects in parts of a file, each within each predicted class.

    A question has classes of which each text has one. With one label a text there is one
    question, whose classes are the labels and then "fits no label". With several, each label is
    a question, whose classes are "has it" and "has it not".

    Args:
        whole: All of the file, from which small parts borrow strength.
    """

    def __init__(self, traffic: Traffic, whole: Part) -> None:
        self._model, self._best = traffic.model, traffic.of_kind("best")
        self._novel = traffic.columns.index(NOVEL)
        self.is_corrected = why_uncorrected(self._model) is None
        # These stand in where a part's sample has no text of a predicted label.
        probs, best = self._probs(whole.sample), self._best_of(whole.sample)
        self._typical = np.eye(self._best.sum(), len(self._model.labels))
        for label in np.unique(best):
            self._typical[label] = probs[best == label].mean(0)
        self._borrowed = np.zeros(len(self._model.labels))
        totals = self.expect(whole).sum(1)[:, : None if self._model.multi_label else -1] + 1e-9
        self._borrowed = _WHOLE_STRENGTH * totals / totals.sum(1, keepdims=True)

    def strata(self, texts: Sequence[Sampled]) -> Array:
        """The (questions, texts) predicted classes."""
        return self._strata(self._probs(texts), self._best_of(texts))

    def expect(self, part: Part) -> Array:
        """The (questions, predicted classes, true classes) counts."""
        calibration, sizes = self._model.calibration, part.counts[self._best]
        best = self._best_of(part.sample)
        missing = np.setdiff1d(np.flatnonzero(sizes), best)
        probs = np.vstack([self._probs(part.sample), self._typical[missing]])
        is_novel = np.append([item.marks[self._novel] for item in part.sample], 0 * missing)
        best = np.append(best, missing)
        weights = sizes[best] / np.bincount(best)[best]
        has_words, strata = best < len(sizes) - 1, self._strata(probs, best)
        fitting = has_words * (1 - is_novel * self._excess_novel(part))

        found, strength = [], _SOURCE_STRENGTH[0] + _SOURCE_STRENGTH[1] * part.counts[0]
        sources = self._questions(np.array([calibration.shares or self._model.prior]))
        for number, (own, (source,)) in enumerate(
            zip(self._questions(probs), sources, strict=True)
        ):
            if self.is_corrected:
                leaning = strength * source + self._borrowed[number]
                own = adjust(own, weights * fitting, source, leaning)
            own = own * fitting[:, None]
            own = np.pad(own, [(0, 0), (0, int(not self._model.multi_label))])
            own[:, -1] += 1 - fitting
            found.append(np.eye(own.shape[1])[strata[number]].T @ (weights[:, None] * own))
        return np.array(found)

    def by_label(self, counts: Array) -> Array:
        """From (questions, ..., classes) counts to (..., labels)."""
        return (
            np.moveaxis(counts[..., 0], 0, -1) if self._model.multi_label else counts[0, ..., :-1]
        )

    def _excess_novel(self, part: Part) -> float:
        """The share of the novel texts that is beyond those which any file has."""
        n_wordless, usual = part.counts[self._best][-1], 1 - NOVEL_FROM
        n_texts, n_novel = part.counts[0] - n_wordless, part.counts[self._novel] - n_wordless
        if not self.is_corrected or n_novel <= 0:
            return 0.0
        size = 1 / (1 / n_texts + 1 / self._model.calibration.n_held_out)
        if n_novel / n_texts < wilson(usual * size, size, _NOVEL_Z)[1]:
            return 0.0
        return float(1 - usual / NOVEL_FROM * (n_texts - n_novel) / n_novel)

    def _probs(self, texts: Sequence[Sampled]) -> Array:
        probs = np.array([item.probs for item in texts], float).reshape(-1, len(self._model.labels))
        probs = probs.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        multi_label = self._model.multi_label
        logits = np.log(probs / (1 - probs) if multi_label else probs)
        biases = self._model.calibration.biases if self.is_corrected else None
        return probabilities(logits + np.array(biases or 0), multi_label=multi_label)

    def _best_of(self, texts: Sequence[Sampled]) -> Array:
        marks = np.array([item.marks for item in texts]).reshape(-1, len(self._best))
        return marks[:, self._best].argmax(1)

    def _questions(self, probs: Array) -> Array:
        probs = probs.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        return np.stack([probs.T, 1 - probs.T], -1) if self._model.multi_label else probs[None]

    def _strata(self, probs: Array, best: Array) -> Array:
        return self._questions(probs).argmax(2) if self._model.multi_label else best[None]
