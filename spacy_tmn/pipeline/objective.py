"""The joint loss: of gold labels, of pseudo-labels, and of the topic model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from spacy.training import Example
from torch import Tensor

from ..errors import TMNError
from ..model.device import to_device
from ..model.forward import TrainBatch, TrainOutputs
from ..nn.network import classification_loss
from ..runtime.labels import is_labelled
from ..runtime.state import State
from ..runtime.vectors import Floats
from .scan import doc_key
from .self_training import TOKEN_DROPOUT, PseudoLabeller
from .targets import SYNTHETIC, gold_targets
from .teaching import Guidance

_OWN_SHARE = 0.4
"""Once self-training has begun, how much of a taught text's target is the network's own."""
_TAUGHT_TOKEN_DROPOUT = 0.1
_TAUGHT_SMOOTHING = 0.25
"""Soft labels are smooth already, so a run with them takes this share of `label_smoothing`."""
_GUIDE_WEIGHT = 1.0
"""The weight of the cross entropy between the teacher's topics and θ."""
_NOMINAL_BATCH = 128
"""Summed losses are divided by this, not by the batch's size, so that accumulated
gradients equal those of one large batch."""

ClassWeights = Literal["balanced"] | dict[str, float] | None


@dataclass(frozen=True)
class TrainingSettings:
    """The component's settings that only training uses.

    Attributes:
        topic_weight: The weight of the topic model's loss. 0 skips it.
        label_smoothing: The share of each target that is spread evenly over the labels.
        class_weights: "balanced", or the weights of some labels. The others have 1.
        topic_steps: For how many steps at the start only the topic model learns.
        self_training_start: How many steps after those pseudo-labels begin, or None for never.
    """

    topic_weight: float
    label_smoothing: float
    class_weights: ClassWeights
    topic_steps: int
    self_training_start: int | None


class JointObjective:
    """Decides which texts of a batch enter which loss, and computes the losses.

    Args:
        settings: The weights and the schedule of the losses.
        state: The component's labels and their prior.
        guidance: A teacher's targets.
    """

    def __init__(self, settings: TrainingSettings, state: State, guidance: Guidance) -> None:
        self.guidance = guidance
        self.settings = settings
        self.smoothing = settings.label_smoothing * (
            _TAUGHT_SMOOTHING if guidance.soft_labels else 1
        )
        self.labels = state.labels
        self.multi_label = state.multi_label
        self.prior = np.array(state.prior)
        self.class_weights = self._weigh_classes(settings.class_weights)
        self.pseudo_labeller = PseudoLabeller(
            guidance.prior or state.prior, multi_label=state.multi_label
        )

    def make_batch(self, examples: Sequence[Example], step: int, *, joint: bool) -> TrainBatch:
        """Sort the examples by their use at this `step`.

        Unless training is `joint`, the topic model stops when the classifier starts.
        """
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
        self_training = start is not None and step >= settings.topic_steps + start
        docs = [example.predicted for example in examples]
        taught, guided = (
            np.array([bool(targets) and doc_key(doc) in targets for doc in docs])
            for targets in (self.guidance.soft_labels, self.guidance.soft_topics)
        )
        can_guess = (taught | self_training) & classifying & bool(self.labels)
        return TrainBatch(
            docs=docs,
            topic_rows=np.flatnonzero(has_tokens & real & modelling),
            labelled_rows=np.flatnonzero(has_tokens & labelled & classifying),
            pseudo_rows=np.flatnonzero(has_tokens & ~labelled & can_guess),
            token_dropout=_TAUGHT_TOKEN_DROPOUT if self.guidance.soft_labels else TOKEN_DROPOUT,
            self_training=self_training,
            guided_rows=np.flatnonzero(guided & real & modelling),
        )

    def get_loss(
        self, examples: Sequence[Example], batch: TrainBatch, outputs: TrainOutputs
    ) -> tuple[Tensor, Tensor]:
        """The loss to minimise, and the classifier's summed cross entropy for the log."""
        gold = [examples[row].reference for row in batch.labelled_rows]
        values = gold_targets(gold, self.labels, multi_label=self.multi_label)
        targets, weights = (
            to_device(array, outputs.logits.device)
            for array in (np.nan_to_num(values), self._weigh_targets(values))
        )
        if len(batch.pseudo_rows):
            pseudo_labels = self._pseudo_labels(batch, outputs)
            targets = torch.cat([targets, pseudo_labels])
            weights = torch.cat([weights, weights.new_ones(len(pseudo_labels), weights.shape[1])])
        by_head = classification_loss(
            outputs.logits,
            targets,
            weights,
            multi_label=self.multi_label,
            smoothing=self.smoothing,
        )
        total = by_head.sum() + self.settings.topic_weight * outputs.topic_loss
        if len(batch.guided_rows):
            guides = [self.guidance.soft_topics[doc_key(batch.docs[n])] for n in batch.guided_rows]
            log_mixtures = outputs.mixtures.clamp(min=1e-12).log()
            total -= (
                _GUIDE_WEIGHT * (to_device(np.array(guides), total.device) * log_mixtures).sum()
            )
        return total / _NOMINAL_BATCH, by_head[0]

    def _pseudo_labels(self, batch: TrainBatch, outputs: TrainOutputs) -> Tensor:
        """The teacher's soft labels, the network's own, or a mean of both where there are both."""
        own = self.pseudo_labeller(outputs.pseudo_logits) if batch.self_training else 0.0
        soft, unknown = self.guidance.soft_labels, np.full(len(self.labels), np.nan, np.float32)
        rows = [soft.get(doc_key(batch.docs[row]), unknown) for row in batch.pseudo_rows]
        taught = to_device(np.array(rows), outputs.logits.device)
        own_share = _OWN_SHARE * batch.self_training
        return torch.where(taught.isnan(), own, (1 - own_share) * taught + own_share * own)

    def _weigh_targets(self, targets: Floats) -> Floats:
        if self.multi_label:
            return np.nan_to_num(targets * self.class_weights + 1 - targets)
        return (targets @ self.class_weights)[:, None]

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
