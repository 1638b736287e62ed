"""Logistic regression on the sentence vectors of a frozen MiniLM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from ...errors import TMNError, import_extra
from ...model.device import current_device
from ...pipeline.embeddings import ENGLISH_EMBEDDINGS, MULTILINGUAL_EMBEDDINGS
from ...vocab.vectors import Floats, unit
from ..classifier import Classifier, choose
from ..task import Task
from .linear import Linear, linear_candidates, logistic

_MOST_PIECES = 128
_BATCH_SIZE = 32


class SentenceEncoder:
    """The unit-length mean of the last layer, as sentence-transformers computes it."""

    def __init__(self, name: str | Path) -> None:
        transformers = import_extra("transformers", "compare")
        transformers.logging.disable_progress_bar()
        try:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
            self.model = transformers.AutoModel.from_pretrained(name)
        except OSError as error:
            cause = str(error).partition("\n")[0]
            raise TMNError(
                f"Cannot load {name} ({cause}). Check the connection to the Hugging Face hub."
            ) from error
        self.model.to(current_device())

    @torch.inference_mode()
    def __call__(self, texts: Sequence[str]) -> Floats:
        vectors = np.zeros((len(texts), self.model.config.hidden_size))
        by_length = np.argsort([len(text) for text in texts])
        for start in range(0, len(texts), _BATCH_SIZE):
            rows = by_length[start : start + _BATCH_SIZE]
            batch = self.tokenizer(
                [texts[row] for row in rows],
                padding=True,
                truncation=True,
                max_length=_MOST_PIECES,
                return_tensors="pt",
            ).to(self.model.device)
            states = self.model(**batch).last_hidden_state
            vectors[rows] = (states * batch["attention_mask"][..., None]).sum(1).cpu().numpy()
        return unit(vectors)


@dataclass
class MiniLM(Linear):
    features: SentenceEncoder

    def save(self, folder: Path) -> Callable[[], Classifier]:
        self.features.tokenizer.save_pretrained(folder)
        self.features.model.save_pretrained(folder)
        np.savez(folder / "head.npz", *self.weights)

        def load() -> Classifier:
            with np.load(folder / "head.npz") as head:
                return MiniLM(SentenceEncoder(folder), (head["arr_0"], head["arr_1"]))

        return load


def fit_minilm(task: Task) -> Classifier:
    name = ENGLISH_EMBEDDINGS if task.corpus.lang == "en" else MULTILINGUAL_EMBEDDINGS
    encoder = SentenceEncoder(name)
    best = choose(task, linear_candidates(task, encoder, logistic, (10.0, 1.0, 100.0)))
    model = MiniLM(encoder, best.weights)
    model.threshold, model.choices = best.threshold, best.choices
    return model
