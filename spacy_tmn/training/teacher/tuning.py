"""`--tune-teacher`: a teacher whose sentence encoder is first fine-tuned on the labels.

Each text's vector is pulled toward the centroid of its label, by the cross entropy of its
cosines with all centroids. On dev this matched SetFit's loss on pairs, in far fewer steps.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from ...display.progress import Log, Progress
from ...nn.device import to_device
from ...runtime.decisions import Mask, top_label
from ...runtime.labels import round_gold
from ...runtime.terms import TermIndex
from ...runtime.vectors import Floats, Ints, unit
from ..batches import make_batches
from ..dataset import Dataset, Kind
from .encoder import CachedEncoder
from .probe import C, fit_probe
from .self_training import Prior, ProbeTeacher

_LEARN_RATE = 1e-4
_CENTROID_LEARN_RATE = 1e-3
_WARMUP_SHARE = 0.1
_BATCH_SIZE = 32
_STEPS_PER_ROOT_TEXT = 3.5
_LEAST_EPOCHS = 3
_MAX_STEPS = 2000
"""A few labels need a dozen epochs, and thousands need three."""
_SCALE_PER_LOG_LABEL = 2.5
_LEAST_SCALE = 4.0
"""Cosines are multiplied by little, so that the loss keeps pulling texts that are right already."""
_CHECKED_SHARE = 0.15
_MAX_CHECKED = 500
_CHANCE_ERRORS = 2
"""Tuning is undone if it adds more errors than this, and more than a standard error."""
_MAX_PROBED = 3000
_LAST_SHARE = 0.3
"""This share of the steps follows the check, and has the checked rows too."""


class TunedTeacher(ProbeTeacher):
    """Fine-tunes its encoder before it fits the probe, unless the frozen encoder does better.

    Args:
        encoder: The frozen encoder, or that of an earlier teacher on fewer rows to go on from.
        is_checked: Whether it is such an earlier one, so that the choice has been made.

    Attributes:
        encoder: The one that the last call has settled on.
    """

    def __init__(
        self, prior: Prior, index: TermIndex, encoder: CachedEncoder, log: Log, *, is_checked: bool
    ) -> None:
        super().__init__(prior, index)
        self.encoder, self._log, self._is_checked = encoder, log, is_checked

    def soft_labels(self, data: Dataset, rows: Mask) -> Floats:
        if self.encoder.is_tuned or not self._is_checked:
            self._tune(data, np.flatnonzero((rows & data.labelled)[data.encoded]))
        wanted = data.kinds == Kind.AUGMENTED
        wanted[data.encoded] = True
        encoded = np.flatnonzero(wanted & rows)
        vectors = self.encoder(data.excerpts(encoded))
        # The two encoders err on different texts, so an unlabelled one gets the mean of both.
        has_two = self.encoder.is_tuned and not data.labelled[data.encoded].all()
        frozen = super().soft_labels(data, rows) if has_two else np.nan
        soft = super().soft_labels(replace(data, encoded=encoded, sentence_vectors=vectors), rows)
        return np.where(np.isnan(frozen), soft, (soft + frozen) / 2)

    def _tune(self, data: Dataset, places: Ints) -> None:
        """Fine-tune on the texts at these `places` of the dataset's sentence vectors."""
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        rows = data.encoded[places]
        texts, frozen, gold = data.excerpts(rows), data.sentence_vectors[places], data.gold[rows]
        n_steps = _count_steps(len(rows))
        n_last = math.ceil(_LAST_SHARE * n_steps)
        n_steps = n_last if self._is_checked else n_steps
        start = self.encoder(texts[:_MAX_PROBED]) if self._is_checked else frozen
        tuner = _Tuner(self.encoder, texts, gold, start, n_steps, data.multi_label, rng, self._log)
        if not tuner.weights:
            self._log(f"{self.encoder.name} has only a table of words, and stays frozen")
            return
        if not self._is_checked:
            drawn = rng.permutation(np.flatnonzero(data.is_real[rows]))
            n_held_out = min(_MAX_CHECKED, math.ceil(_CHECKED_SHARE * len(drawn)))
            held_out = drawn[:n_held_out]
            rest = rng.permutation(np.setdiff1d(np.arange(len(rows)), held_out))
            tuner.run(rest, n_steps - n_last)
            probed = np.append(held_out, rest[:_MAX_PROBED])
            tuned = self.encoder.with_model(tuner.model)([texts[n] for n in probed])
            if self._is_worse(tuned, frozen[probed], gold[probed], n_held_out, data.multi_label):
                return
        tuner.run(np.arange(len(rows)), n_last)
        self.encoder = self.encoder.with_model(tuner.model)

    def _is_worse(
        self, tuned: Floats, frozen: Floats, gold: Floats, n_held_out: int, multi_label: bool
    ) -> bool:
        """Compare the two encoders' vectors on the first texts, and log the verdict."""
        before = _find_errors(frozen, gold, n_held_out, multi_label)
        after = _find_errors(tuned, gold, n_held_out, multi_label)
        added = after - before
        standard_error = np.sqrt((added**2).sum())
        has_diverged = not np.isfinite(tuned).all()
        is_worse = has_diverged or added.sum() > max(standard_error, _CHANCE_ERRORS)
        verdict = ", so that one is kept" if is_worse else ""
        self._log(
            f"  On {n_held_out:,} held-out texts, the tuned encoder makes {after.sum():,} "
            f"error(s) and the frozen one {before.sum():,}{verdict}"
        )
        return is_worse


def _count_steps(n_texts: int) -> int:
    usual = _STEPS_PER_ROOT_TEXT * n_texts**0.5
    least = _LEAST_EPOCHS * n_texts / _BATCH_SIZE
    return min(_MAX_STEPS, math.ceil(max(usual, least)))


def _find_errors(vectors: Floats, gold: Floats, n_held_out: int, multi_label: bool) -> Ints:
    """Count the wrong labels of each of the first texts, by a probe fitted on the others."""
    rest, true = vectors[n_held_out:], round_gold(gold[:n_held_out], multi_label=multi_label)
    weights = np.ones(len(rest), np.float32)
    probe = fit_probe(rest, rest.mean(0), gold[n_held_out:], weights, c=C, multi_label=multi_label)
    logits = probe(vectors[:n_held_out])
    predicted = logits > 0 if multi_label else top_label(logits)
    wrong = (predicted != true) & ~np.isnan(true)
    return wrong.sum(1) if multi_label else wrong.any(1).astype(np.int64)


class _Tuner:
    """Trains a copy of an encoder's layers. Its tables of words and positions stay as they are.

    Args:
        gold: (texts, labels), with NaN for unknown.
        vectors: Those of the first texts, from which the centroids start.
        n_steps: Of all calls of `run` together.
    """

    def __init__(
        self,
        encoder: CachedEncoder,
        texts: list[str],
        gold: Floats,
        vectors: Floats,
        n_steps: int,
        multi_label: bool,
        rng: np.random.Generator,
        log: Log,
    ) -> None:
        self._encoder, self._texts, self._multi_label = encoder, texts, multi_label
        self._rng, self._log, self._n_steps, self._step = rng, log, n_steps, 0
        self.model = copy.deepcopy(encoder.model)
        for module in self.model.modules():
            if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag):
                module.requires_grad_(False)
        self.weights = [weight for weight in self.model.parameters() if weight.requires_grad]

        true = np.nan_to_num(gold[: len(vectors)])
        centroids = unit(true.T @ (vectors - vectors.mean(0)))
        shares = true.mean(0).clip(1e-3, 1 - 1e-3)
        biases = np.log(shares / (1 - shares)) if multi_label else 0 * shares
        self._gold = to_device(gold, encoder.device)
        self._head = [to_device(a, encoder.device).requires_grad_() for a in (centroids, biases)]
        self._scale = max(_LEAST_SCALE, _SCALE_PER_LOG_LABEL * math.log(gold.shape[1]))
        groups: list[dict[str, Any]] = [
            {"params": self.weights},
            {"params": self._head, "lr": _CENTROID_LEARN_RATE},
        ]
        self._optimizer = torch.optim.AdamW(groups, _LEARN_RATE, fused=True)
        self._schedule = torch.optim.lr_scheduler.LambdaLR(
            self._optimizer,
            lambda step: min((step + 1) / (_WARMUP_SHARE * n_steps + 1), 1 - step / n_steps),
        )

    def run(self, rows: Ints, n_steps: int) -> None:
        """Take some steps on these rows, going on with the one schedule."""
        if not self._step:
            self._announce(rows)
        for batch in islice(self._batches(rows), n_steps):
            self._loss(batch).backward()
            torch.nn.utils.clip_grad_norm_(self.weights, 1.0)
            self._optimizer.step()
            self._optimizer.zero_grad()
            self._schedule.step()
            self._step += 1
            if self._progress.is_due():
                time_left = self._progress.time_left(self._step)
                self._log(f"  step {self._step}/{self._n_steps}, {time_left}")

    def _announce(self, rows: Ints) -> None:
        """Say how long the steps will take, by a trial on texts of middling length."""
        ranked = sorted(rows, key=lambda row: len(self._texts[row]))
        start = max(0, (len(rows) - _BATCH_SIZE) // 2)
        batch = np.array(ranked[start : start + _BATCH_SIZE])
        for _ in range(2):  # The first pass is slow.
            trial = Progress(self._n_steps + 1)
            self._loss(batch).backward()
        self._optimizer.zero_grad()
        left = f", {trial.time_left(1)}" if self._encoder.device.type == "cpu" else ""
        self._log(f"Tuning {self._encoder.name} for {self._n_steps:,} steps{left}")
        self._progress = Progress(self._n_steps)

    def _batches(self, rows: Ints) -> Iterator[Ints]:
        """Yield batches of even size and like length, epoch after epoch."""
        lengths = np.array([len(self._texts[row]) for row in rows])
        n_batches = math.ceil(len(rows) / _BATCH_SIZE)
        size = math.ceil(len(rows) / n_batches)
        max_tokens, labelled = size * lengths.max(), np.ones(len(rows), bool)
        while True:
            batches = make_batches(
                lengths, labelled, self._rng, size=size, max_tokens=max_tokens, min_labelled=0
            )
            yield from (rows[batch] for batch in batches)

    def _loss(self, batch: Ints) -> torch.Tensor:
        from sentence_transformers.util import batch_to_device

        encoder, (centroids, biases) = self._encoder, self._head
        inputs = encoder.tokenize([self._texts[row] for row in batch])
        with torch.autocast(encoder.device.type, torch.bfloat16, encoder.dtype == torch.bfloat16):
            vectors = self.model(batch_to_device(inputs, encoder.device))["sentence_embedding"]
        vectors = vectors[:, : centroids.shape[1]]  # The encoder may truncate its vectors.
        logits = self._scale * F.normalize(vectors.float()) @ F.normalize(centroids).T + biases
        gold = self._gold.index_select(0, to_device(batch, encoder.device))
        if not self._multi_label:
            return F.cross_entropy(logits, gold)
        known = (~gold.isnan()).float()
        loss = F.binary_cross_entropy_with_logits(logits, gold.nan_to_num(), known, reduction="sum")
        return loss / len(batch)
