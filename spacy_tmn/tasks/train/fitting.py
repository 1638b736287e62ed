"""From a corpus to a model with honest scores: which texts are held out, and what is said."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from spacy.language import Language

from ...display.metrics import describe_scores
from ...errors import TMNError, warn
from ...evaluation.calibration import texts_needed
from ...evaluation.metrics import measure
from ...evaluation.predictions import Predictions
from ...pipeline.component import TopicMemoryCategorizer, find_component
from ...pipeline.teaching import teacher_helps
from .calibration import FEW_TEXTS, blend_on, calibrate_on, decide_again
from .trainer import Trainer

USUAL_FOLDS = 5
UNKNOWN_ACCURACY = (
    "No labelled text was held out, so this model's accuracy is unknown until some rows are "
    "labelled. `spacy-tmn suggest` picks rows to label, and `evaluate` scores the model on them."
)
_ONLY_TOPICS = "There are no labels, so this model has only topics. See `spacy-tmn topics`."


def fit_pipeline(
    trainer: Trainer, log: Callable[[str], None] | None, *, may_train_on_dev: bool
) -> tuple[Language, dict[str, Any] | None]:
    """The calibrated pipeline, and its scores on held-out texts if there are any.

    Args:
        may_train_on_dev: Whether dev is a split of our own, which a model with few labels
            should learn from once it has been scored.
    """
    say, corpus, settings = log or (lambda _: None), trainer.corpus, trainer.settings
    dev, n_folds = trainer.labelled_rows(corpus.dev), _count_folds(trainer, say)
    parts = trainer.make_folds(n_folds) if n_folds else []
    if (
        dev
        and not parts
        and may_train_on_dev
        and teacher_helps(corpus.n_labelled, 0, len(corpus.labels))
    ):
        parts = [dev]
    held_out: Predictions | None
    if parts:
        held_out = trainer.predict_held_out(parts, say)
        say(f"Training on all {corpus.n_labelled + len(dev):,} labelled texts")
        nlp = trainer.pooled(trainer.scratch).train(quiet=log is None)
    else:
        nlp = trainer.train(quiet=log is None)
        held_out = blend_on(find_component(nlp), trainer.classify(nlp, dev)) if dev else None
    return nlp, _calibrate_and_score(nlp, held_out, settings.precision, n_folds, say)


def fit_student(
    trainer: Trainer, teachers: Sequence[TopicMemoryCategorizer], log: Callable[[str], None] | None
) -> tuple[Language, dict[str, Any] | None]:
    """`fit_pipeline` on soft labels. What the `teachers` were trained on is not held out."""
    nlp, dev = trainer.train(quiet=log is None), trainer.labelled_rows(trainer.corpus.dev)
    state = find_component(nlp).state
    for teacher in teachers:
        state.trained_on = np.union1d(state.trained_on, teacher.state.trained_on)
    held_out, precision = trainer.classify(nlp, dev) if dev else None, trainer.settings.precision
    return nlp, _calibrate_and_score(nlp, held_out, precision, None, log or (lambda _: None))


def _calibrate_and_score(
    nlp: Language,
    held_out: Predictions | None,
    precision: float | None,
    n_folds: int | None,
    say: Callable[[str], None],
) -> dict[str, Any] | None:
    tmn = find_component(nlp)
    ours = [key for key in nlp.meta["performance"] if key.startswith("cats_")]
    for key in ours:  # Those of the loop may be of another step, or of texts that it has seen.
        del nlp.meta["performance"][key]
    if not tmn.labels:
        say(_ONLY_TOPICS)
        return None
    if held_out is None or held_out.seen.all():
        if precision:
            calibrate_on(tmn, None, precision, say)
        nlp.meta["notes"] = UNKNOWN_ACCURACY
        warn(UNKNOWN_ACCURACY)
        return None
    calibrate_on(tmn, held_out, precision, say)
    metrics = measure(decide_again(held_out, tmn), tmn.calibration)
    metrics["folds"] = n_folds
    _record_scores(nlp, metrics)
    say(nlp.meta["notes"])
    if not n_folds and metrics["n_texts"] < FEW_TEXTS:
        say(f"That is too few texts for a firm score. --folds {USUAL_FOLDS} scores on all of them.")
    return metrics


def _count_folds(trainer: Trainer, say: Callable[[str], None]) -> int | None:
    corpus, settings = trainer.corpus, trainer.settings
    can_fold = corpus.n_labelled + corpus.n_dev > len(corpus.labels) > 0
    if settings.folds and not can_fold:
        raise TMNError("--folds needs more labelled rows than there are labels. Leave it out.")
    if settings.folds or settings.precision is None or settings.dev or not can_fold:
        return settings.folds
    if corpus.n_dev >= 2 * texts_needed(settings.precision):
        return None
    say(f"{corpus.n_dev:,} dev texts cannot show that precision: using --folds {USUAL_FOLDS}")
    return USUAL_FOLDS


def _record_scores(nlp: Language, metrics: dict[str, Any]) -> None:
    """In the meta, from which `spacy package` writes the model card."""
    low, high = metrics["accuracy_interval"]
    nlp.meta["notes"] = describe_scores(metrics)
    nlp.meta["performance"].update(
        cats_score=metrics["micro_f1" if metrics["multi_label"] else "macro_f1"],
        cats_accuracy=metrics["accuracy"],
        cats_accuracy_low=low,
        cats_accuracy_high=high,
        cats_accuracy_interval={"n_texts": metrics["n_texts"], "low": low, "high": high},
        cats_micro_f=metrics["micro_f1"],
        cats_macro_f=metrics["macro_f1"],
    )
