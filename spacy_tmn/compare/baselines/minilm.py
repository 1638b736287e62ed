"""Logistic regression on the sentence vectors of a frozen MiniLM."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...nn.device import find_device
from ...nn.sentence_encoder import SentenceEncoder
from ...pipeline.pretrained import default_encoder
from ..classifier import Classifier, choose
from ..task import Task
from .linear import Linear, linear_candidates, logistic


@dataclass
class MiniLM(Linear):
    features: SentenceEncoder

    def save(self, folder: Path) -> Callable[[], Classifier]:
        self.features.save(folder)
        np.savez(folder / "head.npz", *self.weights)

        def load() -> Classifier:
            with np.load(folder / "head.npz") as head:
                return MiniLM(SentenceEncoder(folder), (head["arr_0"], head["arr_1"]))

        return load


def fit_minilm(task: Task) -> Classifier:
    encoder = SentenceEncoder(
        default_encoder("auto", task.corpus.lang), find_device(task.settings.gpu_id)
    )
    best = choose(task, linear_candidates(task, encoder, logistic, (10.0, 1.0, 100.0)))
    model = MiniLM(encoder, best.weights)
    model.threshold, model.choices = best.threshold, best.choices
    return model
