"""spaCy pipelines as systems, and spaCy's own bag of words."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from spacy.language import Language
from spacy.training import Example
from spacy.util import minibatch
from thinc.api import Adam, use_ops

from ...data.languages import blank_pipeline
from ..classifier import Classifier, Scores, tune_threshold
from ..task import Task

_MOST_EPOCHS = 30
_PATIENCE = 3


@dataclass
class Pipeline(Classifier):
    nlp: Language
    labels: Sequence[str]

    def scores(self, texts: Sequence[str]) -> Scores:
        cats = (doc.cats for doc in self.nlp.pipe(texts))
        return np.array([[row[label] for label in self.labels] for row in cats])

    def run(self, texts: Sequence[str]) -> object:
        if len(texts) == 1:
            return self.nlp(texts[0])
        return list(self.nlp.pipe(texts, batch_size=len(texts)))

    def save(self, folder: Path) -> Callable[[], Classifier]:
        self.nlp.to_disk(folder)
        labels = self.labels
        return lambda: Pipeline(spacy.load(folder), labels)


@use_ops("numpy")  # Its sparse layer runs on the CPU even where there is a GPU.
def fit_spacy_bow(task: Task) -> Classifier:
    """The model of `spacy init config --optimize efficiency`, at its best epoch on dev."""
    labels, multi_label = task.corpus.labels, task.corpus.multi_label
    nlp = blank_pipeline(task.corpus.lang)
    model = {
        "@architectures": "spacy.TextCatBOW.v3",
        "exclusive_classes": not multi_label,
        "ngram_size": 1,
        "no_output_layer": False,
    }
    factory = "textcat_multilabel" if multi_label else "textcat"
    pipe: Any = nlp.add_pipe(factory, config={"model": model})
    examples = []
    for doc, gold in zip(task.train.docs, task.train.gold.astype(float).tolist(), strict=True):
        reference = doc.copy()
        reference.cats = dict(zip(labels, gold, strict=True))
        examples.append(Example(doc, reference))
    pipe.initialize(lambda: examples[:10], nlp=nlp, labels=labels)

    # Every step updates the whole hash table, so few large steps cost far less than many small.
    batch_size = min(256, max(16, len(examples) // 32))
    optimizer, shuffle = Adam(0.005), random.Random(task.seed).shuffle
    classifier = Pipeline(nlp, labels)
    best_score, best_epoch, best_weights = -1.0, 0, b""
    for epoch in range(1, (_MOST_EPOCHS if task.tune else 1) + 1):
        shuffle(examples)
        for batch in minibatch(examples, batch_size):
            pipe.update(batch, sgd=optimizer)
        score = tune_threshold(task, classifier, pipe.predict(task.dev.docs))
        if score > best_score:
            best_score, best_epoch, best_weights = score, epoch, pipe.model.to_bytes()
        elif epoch - best_epoch >= _PATIENCE:
            break
    pipe.model.from_bytes(best_weights)
    tune_threshold(task, classifier, pipe.predict(task.dev.docs))
    classifier.choices = {"epochs": best_epoch}
    return classifier
