"""Making a pipeline's probabilities, and its decisions, mean what they say."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spacy.language import Language

from ..batch.classify import classify_file
from ..data.options import DEFAULT_OPTIONS, ReadOptions
from ..errors import warn
from ..evaluation.calibration import (
    check_precision,
    fit_min_confidence,
    fit_temperature,
    fit_thresholds,
)
from ..evaluation.predictions import Predictions
from ..evaluation.scores import abstention_scores
from ..pipeline.component import find_component
from ..pipeline.loading import load_pipeline
from ..pipeline.saving import save_pipeline
from ..runtime.decisions import Calibration, probabilities

_FEW_TEXTS = 100


def calibrate(
    model: str | Path | Language,
    dev: str | Path,
    output: str | Path | None = None,
    *,
    precision: float | None = None,
    options: ReadOptions = DEFAULT_OPTIONS,
    log: Callable[[str], None] | None = None,
) -> Language:
    """Fit the temperature, multi-label thresholds and abstention, and return the pipeline.

    Args:
        model: A saved pipeline, or a loaded one, which is changed in place.
        dev: A labelled file that the model was not trained on.
        output: A folder to save the pipeline in. It may be the model's own.
        precision: Abstain so that this share of the labels given is right, as 0.95.
        log: Called with what was fitted.
    """
    check_precision(precision)
    nlp = load_pipeline(model)
    tmn = find_component(nlp)
    predictions = classify_file(nlp, dev, options)
    tmn.calibration = _fit(predictions, precision, tmn.cfg["threshold"], log or (lambda _: None))
    if output is not None:
        save_pipeline(nlp, output)
    return nlp


def _fit(
    dev: Predictions, precision: float | None, threshold: float, log: Callable[[str], None]
) -> Calibration:
    rows, multi_label = dev.labelled & dev.has_words, dev.multi_label
    logits = dev.logits[rows]
    gold = dev.gold[rows, : logits.shape[1]]
    if not len(gold):
        warn("Dev has no labelled text with a known word, so the pipeline is not calibrated.")
        return Calibration()
    calibration = Calibration(temperature=fit_temperature(logits, gold, multi_label=multi_label))
    probs = probabilities(logits / calibration.temperature, multi_label=multi_label)
    message = f"Calibrated on {len(gold):,} texts: temperature {calibration.temperature:.2f}"
    if multi_label:
        thresholds = fit_thresholds(probs, gold, threshold)
        n_moved = sum(value != threshold for value in thresholds)
        # Fitted thresholds would hide the config's, which `spacy find-threshold` varies.
        calibration = replace(calibration, thresholds=thresholds if n_moved else None)
        message += f", {n_moved} of {len(thresholds)} thresholds moved from {threshold:g}"
    log(message)
    best = calibration.decide(probs, multi_label=multi_label, threshold=threshold)
    if len(gold) < _FEW_TEXTS or not (best & (gold == 0)).any():
        flaw = "is small" if len(gold) < _FEW_TEXTS else "has no errors to learn from"
        warn(
            f"Dev {flaw} ({len(gold):,} texts), so the calibration is rough and held near the "
            "defaults. Calibrate on a few hundred texts that the model was not trained on."
        )
    if precision is None:
        return calibration
    min_confidence, shown = fit_min_confidence(probs, gold, best, precision)
    reached = abstention_scores(gold, best & (probs >= min_confidence))
    log(
        f"Abstaining below a probability of {min_confidence:.3f}: {reached['coverage']:.1%} of "
        f"dev gets a label, with a precision of {reached['precision'] or 0:.1%}"
    )
    if shown < precision:
        warn(
            f"A precision of {100 * precision:g}% is out of reach: allowing for chance, dev shows "
            f"{shown:.1%} at best, and the pipeline is set to that. Give more dev texts, correct "
            "wrong labels among them, or ask for less."
        )
    return replace(calibration, min_confidence=min_confidence, precision=precision)
