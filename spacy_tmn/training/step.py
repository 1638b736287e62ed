"""One training step, on arrays. `fit` and the component's `update` both take it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import TMNError
from ..nn.batch import TokenBatch
from ..nn.device import to_device, to_host, upload
from ..nn.inference import torch_network
from ..nn.network import classification_loss
from ..nn.optimizer import NetworkOptimizer
from ..nn.topics import Topics
from ..runtime.decisions import Mask
from ..runtime.labels import match_labels
from ..runtime.model import Model
from ..runtime.vectors import Floats, Ints
from .settings import Recipe

_NOMINAL_BATCH = 128
"""Summed losses are divided by this, not by the batch's size, so that accumulated
gradients equal those of one large batch."""
_TOKEN_DROPOUT = 0.3
_TAUGHT_TOKEN_DROPOUT = 0.1
"""The share of an unlabelled text's tokens without which the network must reach its target."""
_TAUGHT_SMOOTHING = 0.25
"""Soft labels are smooth already, so a run with them takes this share of `label_smoothing`."""
_OWN_SHARE = 0.4
"""Once self-training has begun, how much of a taught text's target is the network's own."""
_SHARPENING = 2.0
"""The power that the network's probabilities are raised to, for a pseudo-label."""
_MEAN_RATE = 0.05
"""How far each batch moves the running mean of the network's predictions."""


@dataclass(frozen=True)
class Targets:
    """What some texts should give.

    Attributes:
        labels: (texts, labels), the gold labels or else the teacher's, with NaN for unknown.
        topics: (texts, topics), the teacher's clusters. It may have no columns.
        is_gold: Whether the text's labels are gold ones.
        is_real: Whether the topic model may learn from the text.
        device: Where the step needs them. They are sent there once.
    """

    labels: Floats
    topics: Floats
    is_gold: Mask
    is_real: Mask
    device: torch.device

    @cached_property
    def has_teacher_label(self) -> Mask:
        return ~self.is_gold & ~np.isnan(self.labels).all(1)

    @cached_property
    def is_guided(self) -> Mask:
        return np.asarray(self.topics.any(1))

    @cached_property
    def tensors(self) -> tuple[Tensor, Tensor]:
        return to_device(self.labels, self.device), to_device(self.topics, self.device)


class Learner:
    """Computes a batch's losses and gradients, and applies them.

    Args:
        model: The model to train.
        settings: The weights and the schedule of the losses.
        teacher_prior: Each label's share of the texts as a teacher sees them, if there is one.
    """

    def __init__(self, model: Model, settings: Recipe, teacher_prior: Floats | None = None) -> None:
        self.model = model
        self._network = torch_network(model)
        self._settings = settings
        self._rng = np.random.default_rng(torch.initial_seed() + model.steps)
        has_teacher = teacher_prior is not None
        self._smoothing = settings.label_smoothing * (_TAUGHT_SMOOTHING if has_teacher else 1)
        self._knows_labels = has_teacher or len(model.trained_on) > 0
        self._token_dropout = _TAUGHT_TOKEN_DROPOUT if has_teacher else _TOKEN_DROPOUT
        prior = np.array(model.prior, np.float32)
        device = self._network.module.device
        self._class_weights = to_device(self._weigh_classes(prior), device)
        self._prior = self._mean = to_device(
            prior if teacher_prior is None else teacher_prior, device
        )
        self._losses = torch.zeros(2, device=device)
        self._optimizer = NetworkOptimizer(self._network.module)

    def learn(
        self,
        texts: TokenBatch,
        targets: Targets,
        rows: Ints,
        dropout: float,
        context: Tensor | None = None,
    ) -> None:
        """Add the gradients for some `rows` of the texts. Nothing here waits for a GPU.

        Args:
            dropout: The rate before the last layer.
            context: A tok2vec's row for each token of the Docs that the texts came from.
        """
        spec, device = self._network.spec, self._network.module.device
        half = spec.mixed_precision and device.type == "cuda"
        # bfloat16 has the range of float32, so gradients need no scaling. Before torch 2.13, the
        # cache would keep the casts of the pseudo-labels' pass, which have no gradient.
        with torch.autocast("cuda", dtype=torch.bfloat16, enabled=half, cache_enabled=False):
            loss = self._loss(texts, targets, rows[texts.lengths[rows] > 0], dropout, context)
        if loss.requires_grad:
            (loss / _NOMINAL_BATCH).backward()

    def update(self, optimizer: Any) -> None:
        """Apply the gradients, with the present settings of a Thinc `optimizer`."""
        self._optimizer.step(optimizer, self._network.spec.learn_rate_scale)
        self._network.drop_table()
        self.model.count_step()

    def take_losses(self) -> list[float]:
        """The summed label loss and topic loss since the last call. This waits for a GPU."""
        losses, self._losses = to_host(self._losses)[0], torch.zeros_like(self._losses)
        if not np.isfinite(losses).all():
            raise TMNError(
                f"The loss turned NaN or infinite by step {self.model.steps}. Lower "
                "[training.optimizer] learn_rate, and check the vectors for NaN."
            )
        return losses.tolist()

    def _loss(
        self,
        texts: TokenBatch,
        targets: Targets,
        rows: Ints,
        dropout: float,
        context: Tensor | None,
    ) -> Tensor:
        settings, network = self._settings, self._network.module.train()
        step = self.model.steps - settings.topic_steps
        gold = rows[targets.is_gold[rows]]
        # With only their names to hold them, the labels drift to whatever divides the texts most.
        self._knows_labels |= bool(targets.is_real[gold].any())
        start = settings.self_training_start if self._knows_labels else None
        classifying, self_training = step >= 0, start is not None and step >= start
        # Unless training is joint, the topic model stops when the classifier starts.
        modelling = settings.topic_weight > 0 and (
            network.joint or not classifying or not settings.topic_steps
        )
        loss, weights = self._losses.new_zeros(()), None
        if modelling and targets.is_real[rows].any():
            weights = network.topics.topic_word_weights()
            loss = self._topic_loss(texts, targets, rows[targets.is_real[rows]], weights)
        is_real, has_teacher_label = targets.is_real[rows], targets.has_teacher_label[rows]
        # Only real texts get the network's own guess, which costs one more pass.
        unsure = rows[is_real & ~targets.is_gold[rows] & (has_teacher_label | self_training)]
        guessed = np.append(unsure, rows[~is_real & has_teacher_label])
        if not (classifying and network.sizes.n_labels and len(gold) + len(guessed)):
            return loss

        topics, chosen = network.topics.describe(weights), np.append(gold, guessed)
        wanted = targets.tensors[0].index_select(0, to_device(chosen, network.device))
        of_gold, of_guessed = wanted.split([len(gold), len(guessed)])
        if self_training and len(unsure):
            own = self._pseudo_labels(texts.select(unsure), topics, context)
            taught = of_guessed[: len(unsure)]
            own = torch.where(taught.isnan(), own, taught.lerp(own, _OWN_SHARE))
            of_guessed = torch.cat([own, of_guessed[len(unsure) :]])
        batch = texts.select(chosen)
        rates = (self._token_dropout * (np.arange(len(chosen)) >= len(gold))).repeat(batch.lengths)
        batch = batch.keep(self._rng.random(len(rates)) >= rates)
        row_weights = self._weigh_targets(of_gold)
        is_known = ~of_guessed[:, : row_weights.shape[1]].isnan()
        by_head = classification_loss(
            self._classify(batch, topics, context, dropout),
            torch.cat([of_gold, of_guessed]).nan_to_num(),
            torch.cat([row_weights, is_known]),
            multi_label=settings.multi_label,
            smoothing=self._smoothing,
        )
        self._losses[0] += by_head[0].detach()
        return loss + by_head.sum()

    def _topic_loss(
        self, texts: TokenBatch, targets: Targets, rows: Ints, weights: Tensor
    ) -> Tensor:
        """The topic model's own loss, plus the cross entropy of θ and the teacher's clusters."""
        topics, bags = self._network.module.topics, texts.select(rows).bags()
        own, mixtures = topics.loss(bags, weights).sum().float(), topics.mixture(bags)
        topics.track_mixture(mixtures)
        self._losses[1] += own.detach()
        loss = self._settings.topic_weight * own
        if targets.is_guided[rows].any():
            guides = targets.tensors[1].index_select(0, to_device(rows, targets.device))
            loss = loss - (guides * mixtures.clamp(min=1e-12).log()).sum()
        return loss

    def _classify(
        self, texts: TokenBatch, topics: Topics, context: Tensor | None, dropout: float = 0.0
    ) -> Tensor:
        """The (heads, texts, labels) logits. The longest texts go apart, if that saves padding."""
        network, groups = self._network.module, texts.split_by_length()
        parts = [
            network(part.sequences(context), part.bags(), topics, dropout)
            for part in map(texts.select, groups)
        ]
        (order,) = upload([np.concatenate(groups).argsort()], network.device)
        return torch.cat(parts, 1).index_select(1, order)

    @torch.no_grad()
    def _pseudo_labels(self, texts: TokenBatch, topics: Topics, context: Tensor | None) -> Tensor:
        """The network's predictions, sharpened, and corrected for labels that it gives too often.

        Without the correction, the labels that start ahead take over (Xie et al., 2016).
        """
        self._network.module.eval()
        logits = self._classify(texts, topics, context)[0]
        self._network.module.train()
        if self._settings.multi_label:
            return (_SHARPENING * logits).sigmoid()
        self._mean = self._mean.lerp(logits.softmax(-1).mean(0), _MEAN_RATE)
        return (_SHARPENING * logits + (self._prior / self._mean).log()).softmax(-1)

    def _weigh_targets(self, gold: Tensor) -> Tensor:
        if self._settings.multi_label:
            return (gold * self._class_weights + 1 - gold).nan_to_num()
        return (gold * self._class_weights).sum(1, keepdim=True)

    def _weigh_classes(self, prior: Floats) -> Floats:
        weights, labels = self._settings.class_weights or {}, self.model.labels
        if isinstance(weights, str):
            odds = prior.clip(1e-3, 1 - 1e-3)
            return (1 - odds) / odds if self._settings.multi_label else 1 / (len(odds) * odds)
        spelled = match_labels(weights, labels)
        if wrong := [k for k, weight in weights.items() if spelled[k] not in labels or weight < 0]:
            raise TMNError(
                f"class_weights must give labels a weight of 0 or more. Mend {wrong}; the labels "
                f"are {labels}."
            )
        by_label = {spelled[label]: weight for label, weight in weights.items()}
        return np.array([by_label.get(label, 1.0) for label in labels], dtype=np.float32)
