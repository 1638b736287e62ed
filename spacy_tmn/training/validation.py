"""Carrying out a plan: train without some rows, score and calibrate on them, then train on all."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Protocol

import numpy as np

from ..data.splits import assign_folds
from ..display.metrics import describe_random, describe_scores
from ..display.progress import Log
from ..errors import TMNWarning, abridge, warn
from ..evaluation.coherence import MAX_REFERENCE_TEXTS, describe_collapse, score_topics
from ..evaluation.metrics import main_scores, measure
from ..evaluation.predictions import Predictions, classify_texts
from ..nn.device import one_thread
from ..nn.inference import torch_network
from ..runtime.decisions import Mask
from ..runtime.labels import round_gold
from ..runtime.model import Model
from ..runtime.text import Fingerprints, clean, fingerprints, text_hash
from .calibration import FEW_TEXTS, calibrate_on, keep_cautious
from .dataset import Dataset
from .fit import Run, fit
from .plan import FEW_EXAMPLES, USUAL_FOLDS, Plan
from .targets import QualityTargets
from .teacher.encoder import CachedEncoder

UNKNOWN_ACCURACY = (
    "No labelled text was held out, so this model's accuracy is unknown until some rows are "
    "labelled. `spacy-tmn suggest` picks rows to label, and `evaluate` scores the model on them."
)
_N_SAMPLED = 1000
_N_SHOWN = 8


class Trainer(Protocol):
    """Trains on arrays in memory, or through spaCy's own loop."""

    def train_without(self, part: Mask) -> tuple[Model, Mask]:
        """Train a model without a `part` of the rows, and choose those that can score it."""

    def train_final(self) -> Model:
        """Return the model to ship, which has learned from all the rows that the plan allows."""


class ArrayTrainer:
    """The `Trainer` that calls `fit`. All folds share the dataset and its vectors.

    Args:
        data, plan, encoder: As `complete` leaves them.
        make_optimizer: Makes Thinc's optimizer, for the plan's steps or for this many.
        equip: Makes a trained model fit to run on strings.
    """

    def __init__(
        self,
        data: Dataset,
        plan: Plan,
        encoder: CachedEncoder | None,
        make_optimizer: Callable[[int | None], Any],
        equip: Callable[[Model], Model],
        log: Log,
    ) -> None:
        self._data, self._plan, self._encoder = data, plan, encoder
        self._make_optimizer, self._equip, self._log = make_optimizer, equip, log
        self._last: Run | None = None

    def train_without(self, part: Mask) -> tuple[Model, Mask]:
        data, plan, rows = self._data, self._plan, self._plan.rows
        if plan.scoring != "dev":
            rows = data.without(data.copies_of(np.pad(part, (0, len(data) - len(part)))))
        keep_weights = plan.settings.keep_weights and not plan.scores_afresh
        self._last = None  # Its memory is free for the next.
        self._last = run = self._fit(rows, keep_weights=keep_weights)
        model = self._equip(run.model)
        if model.head and run.encoder:  # The cache has the held-out texts' vectors.
            model.head = replace(model.head, encoder=run.encoder)
        return model, part

    def train_final(self) -> Model:
        plan, run = self._plan, self._last
        if run is None or plan.scores_afresh:
            run = self._fit(plan.rows)
        elif plan.scoring != "dev":
            run = self._fit(plan.rows, run, steps=plan.final_steps)
        return self._equip(run.model)

    def _fit(self, rows: Mask, earlier: Run | None = None, **changes: Any) -> Run:
        plan = replace(self._plan, settings=replace(self._plan.settings, **changes))
        optimizer = self._make_optimizer(changes.get("steps"))
        with one_thread(numpy_too=True):
            run = fit(self._data, plan, rows, optimizer, self._encoder, earlier, self._log)
        torch_network(run.model).round_weights()
        return run


def train_and_score(
    data: Dataset, plan: Plan, trainer: Trainer, log: Log, taught_on: Sequence[Fingerprints] = ()
) -> tuple[Model, dict[str, Any] | None]:
    """Train a calibrated model, and score it on held-out texts if there are any.

    Args:
        taught_on: The training texts of any models that gave the rows their labels.
    """
    known = reduce(np.union1d, taught_on, fingerprints([]))
    parts, found = _held_out_parts(data, plan), []
    for number, part in enumerate(parts, 1):
        start = f"Fold {number} of {len(parts)}: training" if len(parts) > 1 else "Training"
        log(f"{start} without {part.sum():,} labelled texts, to score on them")
        with warnings.catch_warnings():
            if plan.scoring != "dev":  # The final run repeats any warning that matters.
                warnings.simplefilter("ignore", TMNWarning)
            model, scored = trainer.train_without(part)
        texts = [data.texts[row] for row in np.flatnonzero(scored)]
        predicted = classify_texts(
            model, texts, [data.features[row] for row in np.flatnonzero(scored)]
        )
        gold = round_gold(data.gold[scored], multi_label=data.multi_label)
        seen = predicted.seen | np.isin(fingerprints(texts), known)
        found.append(replace(predicted, gold=gold, seen=seen))
    if plan.scoring != "dev":
        log(f"Training on all {plan.n_labelled + plan.n_unlabelled:,} texts")
    model = trainer.train_final()
    model.trained_on = np.union1d(model.trained_on, known)

    held_out = reduce(Predictions.join, found) if found else None
    if held_out is None or held_out.seen.all():
        _report_unscored(model, plan, log)
        return model, None
    return model, _score(model, held_out, data, plan, log)


def _held_out_parts(data: Dataset, plan: Plan) -> list[Mask]:
    settings, labelled = plan.settings, data.labelled & data.is_real
    if not settings.folds:
        return [] if plan.scoring == "none" else [labelled & data.is_dev]
    rows, folds = np.flatnonzero(labelled), np.full(len(data), -1)
    texts = [data.texts[row] for row in rows]
    true = round_gold(data.gold[rows], multi_label=data.multi_label) == 1
    folds[rows] = assign_folds(
        texts, true, settings.folds, settings.seed, has_title=settings.has_title
    )
    return [folds == fold for fold in np.unique(folds[rows])]


def _report_unscored(model: Model, plan: Plan, log: Log) -> None:
    if not model.labels:
        log("There are no labels, so this model has only topics. See `spacy-tmn topics`.")
    else:
        if targets := QualityTargets.of(plan.settings):
            keep_cautious(model, targets)
        warn(UNKNOWN_ACCURACY)
    if problem := describe_collapse([topic["words"] for topic in model.get_topics()]):
        warn(problem)


def _score(
    model: Model, held_out: Predictions, data: Dataset, plan: Plan, log: Log
) -> dict[str, Any]:
    """Calibrate the model on held-out predictions, and return and log their scores."""
    settings = plan.settings
    fair = calibrate_on(model, held_out, QualityTargets.of(settings), log)
    metrics: dict[str, Any] = measure(fair, model) | {"folds": settings.folds}
    log(describe_scores(metrics))
    is_random = np.isin(list(map(text_hash, fair.texts)), list(settings.random_texts)) & ~fair.seen
    if is_random.any():
        metrics["random"] = main_scores(fair.select(is_random))
        log(describe_random(metrics["random"]))
    if rare := describe_rare_labels(data, plan):
        log(rare)
    if not settings.folds and metrics["n_texts"] < FEW_TEXTS:
        log(f"That is too few for a firm score. --folds {USUAL_FOLDS} scores on all texts.")
    rows = np.flatnonzero(plan.rows & data.is_real)[:MAX_REFERENCE_TEXTS]
    return metrics | {"topics": score_topics(model, (data.corpus[row] for row in rows))}


def describe_boilerplate(data: Dataset) -> str:
    """List the commonest kinds of boilerplate with their shares of the texts, if any."""
    reader, rows = data.corpus.reader, np.flatnonzero(data.is_real)
    if not reader.boilerplate:
        return ""
    texts = [clean(data.texts[row]) for row in rows[:: 1 + len(rows) // _N_SAMPLED]]
    counts = reader.boilerplate.count(texts).most_common()
    lines = [f"  {n / len(texts):6.1%} {kind}" for kind, n in counts[:_N_SHOWN]]
    lines += [f"  and {len(counts) - _N_SHOWN:,} rarer passages"] * (len(counts) > _N_SHOWN)
    start = (
        "Boilerplate, by its share of the texts. To read it like the rest, use --boilerplate keep."
    )
    return "\n".join([start, *lines]) if lines else ""


def describe_rare_labels(data: Dataset, plan: Plan) -> str:
    """List the labels that have too few rows to be learned well, if any."""
    counts = np.nansum(data.gold[plan.rows & data.is_real], 0).round().astype(int)
    rare = [n for n in np.argsort(counts, kind="stable") if counts[n] < FEW_EXAMPLES]
    if not rare:
        return ""
    return (
        f"{len(rare)} label(s) have under {FEW_EXAMPLES} rows, and will often be missed: "
        f"{abridge((f'{data.labels[n]!r} {counts[n]}' for n in rare), 2 * _N_SHOWN)}. "
        "`spacy-tmn label` can search for more of them."
    )
