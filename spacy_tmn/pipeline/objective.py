"""What the network learns from each batch: gold labels, pseudo-labels, and the words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from spacy.training import Example

from ..errors import TMNError
from ..evaluation.gold import is_labelled
from ..model.forward import Gradient, TrainBatch, TrainOutputs
from ..runtime.decisions import probabilities
from ..vocab.vectors import Floats
from .targets import cross_entropy, gold_targets

SYNTHETIC = "spacy_tmn.synthetic"
"""Set in a reference Doc's `user_data`, this keeps a made-up text from the topic model."""

_NOMINAL_BATCH = 128
"""Summed losses are divided by this, not by the batch's size, so that accumulated
gradients equal those of one large batch."""

_GUESS_NOISE = 0.3
"""The share of a text's words without which the network must repeat its guess."""

ClassWeights = Literal["balanced"] | dict[str, float] | None


@dataclass(frozen=True)
class TrainingSettings:
    topic_weight: float
    label_smoothing: float
    class_weights: ClassWeights
    topic_steps: int
    self_training_start: int | None


class JointObjective:
    """Plans each step's batch, and marks the network's outputs at it."""

    def __init__(
        self,
        settings: TrainingSettings,
        labels: Sequence[str],
        prior: Sequence[float],
        *,
        multi_label: bool,
    ) -> None:
        self.settings = settings
        self.labels = labels
        self.multi_label = multi_label
        self.prior = np.array(prior)
        self.class_weights = self._weigh_classes(settings.class_weights)
        self.mean_guess = self.prior.copy()

    def plan(self, examples: Sequence[Example], step: int, *, joint: bool) -> TrainBatch:
        settings = self.settings
        gold = [example.reference for example in examples]
        labelled = np.array([is_labelled(doc.cats, multi_label=self.multi_label) for doc in gold])
        real = np.array([SYNTHETIC not in doc.user_data for doc in gold])
        has_tokens = np.array([len(example.predicted) > 0 for example in examples])
        classifying = step >= settings.topic_steps
        modelling = settings.topic_weight > 0 and (
            joint or not classifying or not settings.topic_steps
        )
        start = settings.self_training_start
        guessing = start is not None and step >= settings.topic_steps + start
        return TrainBatch(
            docs=[example.predicted for example in examples],
            topic_rows=np.flatnonzero(has_tokens & real & modelling),
            labelled=np.flatnonzero(has_tokens & labelled & classifying),
            guessed=np.flatnonzero(has_tokens & ~labelled & guessing),
            token_dropout=_GUESS_NOISE,
        )

    def mark(
        self, examples: Sequence[Example], batch: TrainBatch, outputs: TrainOutputs
    ) -> tuple[float, Gradient]:
        """The summed classification loss, and the gradient of the joint loss."""
        gold = [examples[index].reference for index in batch.labelled]
        targets = gold_targets(gold, self.labels, multi_label=self.multi_label)
        targets, weights = np.nan_to_num(targets), (~np.isnan(targets)).astype(np.float32)
        if self.multi_label:
            weights *= targets * self.class_weights + 1 - targets
        else:
            weights *= (targets @ self.class_weights)[:, None]
        if len(batch.guessed):
            guesses = self._sharpen(outputs.pseudo_logits)
            targets = np.concatenate([targets, guesses])
            weights = np.concatenate([weights, np.ones_like(guesses)])
        losses, d_logits = cross_entropy(
            outputs.logits,
            targets,
            weights,
            multi_label=self.multi_label,
            smoothing=self.settings.label_smoothing,
        )
        d_logits /= _NOMINAL_BATCH
        return float(losses[0].sum()), (d_logits, self.settings.topic_weight / _NOMINAL_BATCH)

    def _sharpen(self, logits: Floats) -> Floats:
        """Targets for self-training: p², corrected for labels that are guessed too often.

        Without the correction, the labels that start ahead take over (Xie et al., 2016).
        """
        if self.multi_label:
            return probabilities(2 * logits, multi_label=True).astype(np.float32)
        probs = probabilities(logits, multi_label=False)
        self.mean_guess += 0.05 * (probs.mean(0) - self.mean_guess)
        shift = np.log(self.prior / self.mean_guess)
        return probabilities(
            2 * logits + shift,
            multi_label=False,
        ).astype(np.float32)

    def _weigh_classes(self, weights: ClassWeights) -> Floats:
        if weights == "balanced":
            odds = self.prior.clip(1e-3, 1 - 1e-3)
            balanced = (1 - odds) / odds if self.multi_label else 1 / (len(odds) * odds)
            return balanced.astype(np.float32)
        weights = weights or {}
        if wrong := [label for label in weights if label not in self.labels or weights[label] < 0]:
            raise TMNError(
                f"class_weights must give labels a weight of 0 or more. Mend {wrong}; the labels "
                f"are {list(self.labels)}."
            )
        return np.array([weights.get(label, 1.0) for label in self.labels], dtype=np.float32)
