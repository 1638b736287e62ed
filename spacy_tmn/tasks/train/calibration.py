"""Fitting a `Calibration` on held-out predictions, and saying how far it can be trusted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...data.corpus.summary import abridge
from ...display.metrics import with_interval
from ...errors import warn
from ...evaluation.calibration import (
    fit_blend,
    fit_familiarity,
    fit_min_confidence,
    fit_temperature,
    fit_thresholds,
    texts_needed,
)
from ...evaluation.predictions import Array, Predictions, decide
from ...evaluation.scores import abstention_scores, given_precisions
from ...model.forward import get_shim
from ...pipeline.component import TopicMemoryCategorizer
from ...pipeline.schedule import LEAST_DEV_TO_CHOOSE
from ...runtime.decisions import NOVEL_FROM, Calibration, probabilities

FEW_TEXTS = 100
_MAX_LABELS_SHOWN = 20


def calibrate_on(
    tmn: TopicMemoryCategorizer,
    held_out: Predictions | None,
    precision: float | None,
    log: Callable[[str], None],
) -> None:
    """Set the component's calibration from predictions for texts that were not trained on."""
    dev = held_out and _usable(held_out)
    if dev is None or not dev.texts:
        _keep_cautious(tmn, precision)
        return
    tmn.calibration = calibration = _fit(dev, tmn.cfg["threshold"], log)
    if precision is None:
        return

    tmn.calibration = calibration = replace(calibration, precision=precision)
    familiar = decide_again(dev, tmn)
    cut, shown = fit_min_confidence(familiar.probs, familiar.gold, familiar.given, precision)
    tmn.calibration = replace(calibration, min_confidence=cut)
    _report_abstention(decide_again(dev, tmn), tmn.calibration, log)
    if shown < precision:
        warn(
            f"A precision of {100 * precision:g}% cannot be shown: allowing for chance, "
            f"{len(dev.texts):,} held-out texts show {shown:.1%}, so the cut-off is a cautious "
            f"one. It would take about {max(texts_needed(precision), 2 * len(dev.texts)):,} "
            "labels, held out or with --folds. Or correct wrong labels, or ask for less."
        )


def blend_on(tmn: TopicMemoryCategorizer, held_out: Predictions) -> Predictions:
    """Weigh the network, a sentence encoder and its vote by what each is worth on these texts.

    Returns the new predictions. Nothing changes without an encoder, or with few texts.
    """
    head = get_shim(tmn.model).sentence_head
    if head is None or len(_usable(held_out).texts) < LEAST_DEV_TO_CHOOSE:
        return held_out

    def terms(found: Predictions) -> Array:
        of_encoder = head.score(head.encode(found.texts))
        return np.stack([found.logits - sum(of_encoder), *of_encoder])

    dev = _usable(held_out)
    factors = fit_blend(terms(dev), dev.gold[:, : len(tmn.labels)], multi_label=tmn.multi_label)
    logits = np.tensordot(factors, terms(held_out), 1).astype(np.float32)
    head.weights = (head.weights * factors).astype(np.float32)
    return decide_again(replace(held_out, logits=logits), tmn)


def decide_again(found: Predictions, tmn: TopicMemoryCategorizer) -> Predictions:
    """The same predictions under the component's present calibration."""
    again = decide(found.texts, found.outputs, tmn.state, tmn.cfg["threshold"])
    return replace(again, gold=found.gold, seen=found.seen, rows=found.rows).with_labels(
        found.labels
    )


def _usable(found: Predictions) -> Predictions:
    return found.select(found.labelled & found.has_words & ~found.seen)


def _keep_cautious(tmn: TopicMemoryCategorizer, precision: float | None) -> None:
    message = (
        "There is no labelled text that the model was not trained on, so it is not calibrated."
    )
    if precision is not None:
        tmn.calibration = replace(tmn.calibration, precision=precision, min_confidence=precision)
        message += (
            f" To be cautious, it gives only labels with a probability of {precision:g}. It would "
            f"take about {texts_needed(precision):,} held-out labels to show that precision."
        )
    warn(message)


def _fit(dev: Predictions, threshold: float, log: Callable[[str], None]) -> Calibration:
    logits, multi_label = dev.logits, dev.multi_label
    gold = dev.gold[:, : logits.shape[1]]
    calibration = Calibration(
        temperature=fit_temperature(logits, gold, multi_label=multi_label),
        familiarity=fit_familiarity(dev.familiarity[(gold == 1).any(1)]),
    )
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
    if len(gold) < FEW_TEXTS or not (best & (gold == 0)).any():
        flaw = "is small" if len(gold) < FEW_TEXTS else "has no errors to learn from"
        warn(
            f"Dev {flaw} ({len(gold):,} texts), so the calibration is rough and held near the "
            "defaults. Calibrate on a few hundred texts that the model was not trained on."
        )
    return calibration


def _report_abstention(
    dev: Predictions, calibration: Calibration, log: Callable[[str], None]
) -> None:
    reached = abstention_scores(dev.gold, dev.given)
    novel = f" or above a novelty of {NOVEL_FROM:g}" * bool(calibration.familiarity)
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
