"""Calibrating on held-out predictions, and scoring them without flattery."""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from ..display.metrics import with_interval
from ..display.progress import Log
from ..errors import abridge, warn
from ..evaluation.calibration import (
    check_precision,
    fit_blend,
    fit_familiarity,
    fit_min_confidence,
    fit_temperature,
    fit_thresholds,
    texts_needed,
)
from ..evaluation.metrics import parent_scores
from ..evaluation.predictions import Predictions, decide
from ..evaluation.scores import abstention_scores, given_precisions
from ..evaluation.shares import fit_biases
from ..runtime.decisions import NOVEL_FROM, Array, Calibration, Mask, probabilities, top_label
from ..runtime.model import Model
from ..runtime.text import fingerprints

FEW_TEXTS = 100
_N_PARTS = 10
"""Each of this many parts of the held-out texts is judged by a calibration on the others."""
_MAX_LABELS_SHOWN = 20


@dataclass(frozen=True)
class _Fitter:
    """Fits a calibration on some of the held-out texts, and applies it to others."""

    held_out: Predictions
    model: Model
    precision: float | None

    @property
    def usable(self) -> Mask:
        return self.held_out.labelled & self.held_out.has_words & ~self.held_out.seen

    def fit(self, rows: Mask) -> tuple[Calibration, float]:
        """Fit a calibration, and find the precision that the `rows` show with it."""
        rows, multi_label = rows & self.usable, self.model.multi_label
        if not rows.any():
            return Calibration(min_confidence=self.precision or 0, precision=self.precision), 0
        gold = self.held_out.gold[rows, : len(self.model.labels)]
        calibration = Calibration()
        if self.held_out.parts.shape[1] > 1:
            factors = fit_blend(self.held_out.parts[rows], gold, multi_label=multi_label)
            calibration = Calibration(blend=tuple((factors / factors[0]).tolist()))
        logits = self._logits(rows, calibration)
        calibration = replace(
            calibration,
            temperature=fit_temperature(logits, gold, multi_label=multi_label),
            familiarity=fit_familiarity(self.held_out.familiarity[rows][(gold == 1).any(1)]),
            precision=self.precision,
        )
        if multi_label:
            probs = probabilities(logits / calibration.temperature, multi_label=True)
            default = self.model.threshold
            fitted = fit_thresholds(probs, gold, default)
            # The others follow the config's threshold, which `spacy find-threshold` varies.
            moved = tuple(None if threshold == default else threshold for threshold in fitted)
            calibration = replace(calibration, thresholds=moved)
        if self.precision is None:
            return calibration, 0
        familiar = self.apply(rows, calibration)
        cut, shown = fit_min_confidence(
            familiar.probs, familiar.gold, familiar.given, self.precision
        )
        calibration = replace(calibration, min_confidence=cut)
        if self.model.parents:
            # The cut-off is fitted on just those texts that it will decide.
            left = familiar.select(familiar.given.any(1) & (familiar.probs.max(1) < cut))
            probs, gold = left.by_parent(self.model.parents)
            cut, sure = fit_min_confidence(probs, gold, top_label(probs), self.precision)
            if sure >= self.precision:
                calibration = replace(calibration, parent_confidence=cut)
        return calibration, shown

    def add_biases(self, calibration: Calibration) -> Calibration:
        """With what `count` needs to know of the model's errors."""
        logits = self._logits(self.usable, calibration) / calibration.temperature
        gold = self.held_out.gold[self.usable, : len(self.model.labels)]
        known = self.model.multi_label | gold.any(1)  # Some texts may have a label that it lacks.
        found = fit_biases(logits[known], gold[known], multi_label=self.model.multi_label)
        biases, shares = (tuple(part.tolist()) for part in found)
        return replace(calibration, biases=biases, shares=shares, n_held_out=int(known.sum()))

    def apply(self, rows: Mask, calibration: Calibration) -> Predictions:
        found, model = self.held_out.select(rows), replace(self.model, calibration=calibration)
        outputs = replace(found.outputs, logits=self._logits(rows, calibration))
        again = decide(found.texts, outputs, model)
        return replace(again, gold=found.gold, seen=found.seen, rows=found.rows).with_labels(
            found.labels
        )

    def cross_fit(self) -> Predictions:
        """All the texts, each decided by a calibration that neither it nor a copy has shaped."""
        parts = np.unique(fingerprints(self.held_out.texts), return_inverse=True)[1] % _N_PARTS
        found = (self.apply(parts == n, self.fit(parts != n)[0]) for n in np.unique(parts))
        return reduce(Predictions.join, found)

    def _logits(self, rows: Mask, calibration: Calibration) -> Array:
        parts = self.held_out.parts[rows]
        return np.array(calibration.blend or [1] * parts.shape[1], np.float32) @ parts


def calibrate_on(
    model: Model,
    held_out: Predictions,
    precision: float | None,
    log: Log,
) -> Predictions:
    """Set a model's calibration from predictions for texts that were not trained on.

    Returns those predictions cross-fitted, so that scores of them are fair.

    Args:
        precision: The share of the labels given that should be right.
    """
    check_precision(precision)
    fitter = _Fitter(held_out, model, precision)
    threshold = model.threshold
    if not fitter.usable.any():
        keep_cautious(model, precision)
        return held_out
    calibration, shown = fitter.fit(fitter.usable)
    model.calibration = fitter.add_biases(calibration)
    fair = fitter.cross_fit()
    dev = fair.select(fair.labelled & fair.has_words & ~fair.seen)
    n_texts, n_moved = len(dev.texts), sum(p is not None for p in calibration.thresholds or ())
    moved = f", {n_moved} of {len(model.labels)} thresholds moved from {threshold:g}"
    log(
        f"Calibrated on {n_texts:,} texts: temperature {calibration.temperature:.2f}"
        + moved * dev.multi_label
    )
    if n_texts < FEW_TEXTS or not (dev.best & (dev.gold == 0)).any():
        flaw = "is small" if n_texts < FEW_TEXTS else "has no errors to learn from"
        warn(
            f"Dev {flaw} ({n_texts:,} texts), so the calibration is rough and held near the "
            "defaults. Calibrate on a few hundred texts that the model was not trained on."
        )
    if precision is not None:
        _report_abstention(dev, calibration, log)
    if precision is not None and model.parents:
        reached = parent_scores(dev, model.parents)
        log(
            f"{with_interval(reached, 'parent_coverage')} get at least a parent, with a precision "
            f"of {with_interval(reached, 'parent_precision')}"
        )
    if precision is not None and shown < precision:
        warn(
            f"A precision of {100 * precision:g}% cannot be shown: allowing for chance, "
            f"{n_texts:,} held-out texts show {shown:.1%}, so the cut-off is a cautious "
            f"one. It would take about {max(texts_needed(precision), 2 * n_texts):,} "
            "labels, held out or with --folds. Or correct wrong labels, or ask for less."
        )
    return fair


def keep_cautious(model: Model, precision: float | None) -> None:
    """With no held-out text, give only labels that are as probable as the precision."""
    message = (
        "There is no labelled text that the model was not trained on, so it is not calibrated."
    )
    if precision is not None:
        model.calibration = replace(
            model.calibration, precision=precision, min_confidence=precision
        )
        message += (
            f" To be cautious, it gives only labels with a probability of {precision:g}. It would "
            f"take about {texts_needed(precision):,} held-out labels to show that precision."
        )
    warn(message)


def _report_abstention(dev: Predictions, calibration: Calibration, log: Log) -> None:
    reached = abstention_scores(dev.gold, dev.given)
    novel = f" or above a novelty of {NOVEL_FROM:g}" if calibration.familiarity else ""
    log(
        f"Abstaining below a probability of {calibration.min_confidence:.3f}{novel}: of "
        f"{len(dev.texts):,} held-out texts, {with_interval(reached, 'coverage')} get a label, "
        f"with a precision of {with_interval(reached, 'precision')}"
    )
    by_label = given_precisions(dev.gold, dev.given, dev.labels)
    ranked = sorted(by_label.items(), key=lambda item: item[1]["precision"])
    for label, row in ranked[:_MAX_LABELS_SHOWN]:
        log(f"  {label}: {with_interval(row, 'precision')} right of {row['n_given']:,} given")
    target = calibration.precision or 0
    if below := [repr(label) for label, row in ranked if row["precision"] < target]:
        warn(f"At that cut-off, {len(below)} label(s) are below the target: {abridge(below, 10)}.")
