"""Calibrating on held-out predictions, and scoring them without flattery."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from ..display.progress import Log
from ..errors import warn
from ..evaluation.calibration import (
    FEWEST_FOR_CASCADE,
    fit_blend,
    fit_familiarity,
    fit_sure_margin,
    fit_temperature,
    fit_thresholds,
    label_rows_needed,
    texts_needed,
)
from ..evaluation.predictions import Predictions, decide
from ..evaluation.scores import accuracy
from ..evaluation.shares import fit_biases
from ..runtime.decisions import Array, Calibration, Mask, probabilities
from ..runtime.model import Model
from ..runtime.text import fingerprints
from .targets import (
    QualityTargets,
    Shown,
    cautious_cut_offs,
    fit_cut_offs,
    report_label_targets,
    report_precision,
)

FEW_TEXTS = 100
_N_PARTS = 10
"""Each of this many parts of the held-out texts is judged by a calibration on the others."""


@dataclass(frozen=True)
class _Fitter:
    """Fits a calibration on some of the held-out texts, and applies it to others."""

    held_out: Predictions
    model: Model

    @property
    def usable(self) -> Mask:
        return self.held_out.labelled & self.held_out.has_words & ~self.held_out.seen

    def fit(self, rows: Mask) -> Calibration:
        """Fit all of a calibration that does not depend on the targets."""
        rows, multi_label = rows & self.usable, self.model.multi_label
        if not rows.any():
            return Calibration()
        gold = self.held_out.gold[rows, : len(self.model.labels)]
        calibration = Calibration()
        if self.held_out.parts.shape[1] > 1:
            calibration = self._fit_blend(self.held_out.parts[rows], gold)
        logits = self._logits(rows, calibration)
        calibration = replace(
            calibration,
            temperature=fit_temperature(logits, gold, multi_label=multi_label),
            familiarity=fit_familiarity(self.held_out.familiarity[rows][(gold == 1).any(1)]),
        )
        if self.model.features:  # They come last, so that a text without them is calibrated too.
            of_texts = logits / calibration.temperature
            evidence = self.held_out.evidence[rows]
            weights = fit_blend(evidence, gold, multi_label=multi_label, fixed=of_texts)
            calibration = replace(calibration, feature_weights=tuple(weights.tolist()))
        if multi_label:
            probs = probabilities(self._scaled(rows, calibration), multi_label=True)
            default = self.model.threshold
            fitted = fit_thresholds(probs, gold, default)
            # The others follow the config's threshold, which `spacy find-threshold` varies.
            moved = tuple(None if threshold == default else threshold for threshold in fitted)
            calibration = replace(calibration, thresholds=moved)
        return calibration

    def _fit_blend(self, parts: Array, gold: Array) -> Calibration:
        """Weigh the parts of the logits, and choose the texts that a cascade answers early."""
        head, multi_label = self.model.head, self.model.multi_label
        factors = fit_blend(parts, gold, multi_label=multi_label)
        calibration = Calibration(blend=tuple((factors / factors[0]).tolist()))
        if not (head and head.is_cascade):
            return calibration
        fast_parts = parts[:, :-2] / head.weights[0]
        fast = fit_blend(fast_parts, gold, multi_label=multi_label)
        least = fit_sure_margin(fast @ fast_parts, factors @ parts, multi_label=multi_label)
        return replace(
            calibration,
            fast_blend=tuple((fast / head.weights[0] / factors[0]).tolist()),
            sure_margin=None if least is None else float(least / factors[0]),
        )

    def aim(
        self, rows: Mask, calibration: Calibration, targets: QualityTargets
    ) -> tuple[Calibration, Shown]:
        """Add the cut-offs with which the `rows` meet the targets."""
        if not (targets and (rows & self.usable).any()):
            return cautious_cut_offs(calibration, targets, self.model.labels), {}
        calibration = replace(calibration, **vars(targets))
        found = self.apply(rows & self.held_out.labelled & ~self.held_out.seen, calibration)
        return fit_cut_offs(found, replace(self.model, calibration=calibration))

    def add_biases(self, calibration: Calibration) -> Calibration:
        """With what `count` needs to know of the model's errors."""
        logits = self._scaled(self.usable, calibration)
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

    def cross_fit(self, targets: QualityTargets) -> Predictions:
        """Decide each text by a calibration that neither it nor a copy has shaped."""
        found = (self.apply(rows, self.aim(~rows, fit, targets)[0]) for rows, fit in self._parts)
        return reduce(Predictions.join, found)

    @cached_property
    def _parts(self) -> list[tuple[Mask, Calibration]]:
        """Each part of the texts, with what was fitted on the others."""
        parts = np.unique(fingerprints(self.held_out.texts), return_inverse=True)[1] % _N_PARTS
        return [(parts == n, self.fit(parts != n)) for n in np.unique(parts)]

    def _scaled(self, rows: Mask, calibration: Calibration) -> Array:
        evidence = self.held_out.evidence[rows] if self.model.features else None
        return calibration.scale(self._logits(rows, calibration), evidence)

    def _logits(self, rows: Mask, calibration: Calibration) -> Array:
        return calibration.blend_parts(self.held_out.parts[rows], self.model.multi_label)


def calibrate_on(
    model: Model,
    held_out: Predictions,
    targets: QualityTargets,
    log: Log,
) -> Predictions:
    """Set a model's calibration from predictions for texts that were not trained on.

    Returns those predictions cross-fitted, so that scores of them are fair.
    """
    fitter, threshold = _Fitter(held_out, model), model.threshold
    if not fitter.usable.any():
        keep_cautious(model, targets)
        return held_out
    calibration, shown = fitter.aim(held_out.labelled, fitter.fit(fitter.usable), targets)
    model.calibration = fitter.add_biases(calibration)
    fair = fitter.cross_fit(targets)
    is_new = fair.labelled & ~fair.seen
    dev = fair.select(is_new & fair.has_words)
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
    if model.head and model.head.is_cascade:
        share = calibration.encoder_share(dev.parts, model.multi_label)
        few = f" A cascade needs {FEWEST_FOR_CASCADE} of them." * (n_texts < FEWEST_FOR_CASCADE)
        log(f"The sentence encoder is run for {share:.0%} of these texts.{few}")
    if model.features:
        _report_features(dev, model, log)
    report_precision(dev, model, shown, log)
    report_label_targets(
        fair.select(is_new),
        calibration,
        shown,
        lambda others: fitter.cross_fit(others).select(is_new),
        log,
    )
    return fair


def _report_features(dev: Predictions, model: Model, log: Log) -> None:
    of_texts = model.best_labels(model.probabilities(replace(dev.outputs, evidence=None)))
    without = np.pad(of_texts, [(0, 0), (0, len(dev.labels) - len(model.labels))])
    log(
        f"The accuracy is {accuracy(dev.gold, dev.best):.1%} with "
        f"{' and '.join(map(repr, model.feature_columns))}, and "
        f"{accuracy(dev.gold, without):.1%} from the text alone."
    )


def keep_cautious(model: Model, targets: QualityTargets) -> None:
    """Take a model's probabilities at their word, since no held-out text can check them."""
    model.calibration = cautious_cut_offs(model.calibration, targets, model.labels)
    message = (
        "There is no labelled text that the model was not trained on, so it is not calibrated."
    )
    if precision := targets.precision:
        message += (
            f" To be cautious, it gives only labels with a probability of {precision:g}. It would "
            f"take about {texts_needed(precision):,} held-out labels to show that precision."
        )
    for _, label, share in targets.by_label():
        message += (
            f" It would take about {label_rows_needed(share):,} held-out rows of {label!r} to "
            f"show its target of {100 * share:g}%."
        )
    warn(message)
