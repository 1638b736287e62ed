"""SetFit (Tunstall et al., 2022): a sentence encoder that is fine-tuned on pairs of texts."""

import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import import_extra
from ...nn.device import find_device
from ...nn.sentence_encoder import MAX_PIECES
from ...pipeline.pretrained import default_encoder
from ..classifier import Classifier, choose
from ..task import Bools, Task
from .linear import linear_candidates, logistic

_PAIRS = 20
"""Pairs of each kind for each text, as in SetFit's paper."""
_MOST_PAIRED_TEXTS = 500
"""SetFit is meant for few labels. With more, its pairs would take hours on a CPU."""


def fit_setfit(task: Task) -> Classifier:
    """The encoder learns from a sample of the texts, and the linear layer from all of them."""
    texts, gold = task.train.texts, task.train.gold
    rows = np.random.default_rng(task.seed).permutation(len(texts))[:_MOST_PAIRED_TEXTS]
    model = train_setfit(
        default_encoder("auto", task.corpus.lang),
        [texts[row] for row in rows],
        gold[rows],
        multi_label=task.corpus.multi_label,
        seed=task.seed,
        gpu_id=task.settings.gpu_id,
    )
    return choose(task, linear_candidates(task, model.encode, logistic, (1.0, 10.0, 100.0)))


def train_setfit(
    encoder: str,
    texts: Sequence[str],
    gold: Bools,
    *,
    multi_label: bool,
    seed: int,
    gpu_id: int = -1,
) -> Any:
    """A `SetFitModel` from the named `encoder`, trained on texts and their (texts, labels) gold."""
    setfit, datasets = (import_extra(name, "peers") for name in ("setfit", "datasets"))
    model = setfit.SetFitModel.from_pretrained(
        encoder,
        multi_target_strategy="one-vs-rest" if multi_label else None,
        device=str(find_device(gpu_id)),
    )
    model.model_body.max_seq_length = min(model.model_body.max_seq_length, MAX_PIECES)
    targets = gold.astype(int) if multi_label else gold.argmax(1)
    data = datasets.Dataset.from_dict({"text": list(texts), "label": targets.tolist()})
    with tempfile.TemporaryDirectory() as folder:
        settings = setfit.TrainingArguments(
            folder, num_iterations=_PAIRS, seed=seed, save_strategy="no", report_to="none"
        )
        setfit.Trainer(model=model, args=settings, train_dataset=data).train()
    return model
