"""The systems that are spaCy pipelines: its own bag of words, and the configs of our network."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from confection import Config
from spacy.language import Language
from spacy.training import Example
from spacy.util import minibatch, registry
from thinc.api import Adam, use_ops

from ...data.atomic import scratch_dir
from ...data.languages import blank_pipeline
from ...pipeline.component import load_component
from ...pipeline.config import component_name
from ...tasks.train import Job
from ...training.settings import TrainOptions
from ..task import Classifier, Scores, Task, choose, tune_threshold
from .topic_models import N_TOP_WORDS, Dense, fit_svm

_MOST_EPOCHS = 30
_PATIENCE = 3
_COMPONENT = "components.textcat_tmn"
_LEARN_RATE = "training.optimizer.learn_rate.initial_rate"


@dataclass
class Pipeline(Classifier):
    """Scores texts by the `doc.cats` of a spaCy pipeline."""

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
    """Train the model of `spacy init config --optimize efficiency` to its best epoch on dev."""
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
    n_epochs = _MOST_EPOCHS if task.tune else 1
    for epoch in range(1, n_epochs + 1):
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


class Decisions(Pipeline):
    """Predicts by a multi-label pipeline's own calibrated thresholds."""

    def scores(self, texts: Sequence[str]) -> Scores:
        chosen = (doc._.predicted_labels for doc in self.nlp.pipe(texts))
        return np.array([[label in row for label in self.labels] for row in chosen])


@dataclass(frozen=True)
class Network:
    """Trains a shipped config, with some of its component's settings changed."""

    config: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    separate: bool = False
    """Train the topics first, for half as many steps again, and then hold them fixed."""
    learn_rates: Sequence[float] = ()
    """The learning rates to choose from on dev, in place of the config's."""

    def but(self, changes: Mapping[str, Any]) -> "Network":
        """Copy the system with further changes."""
        return replace(self, changes={**self.changes, **changes})

    def __call__(self, task: Task) -> Classifier:
        if not self.learn_rates:
            return self.fit(task)
        models = (self.fit(task, rate) for rate in self.learn_rates)
        return choose(task, ((model, model.scores(task.dev.texts)) for model in models))

    def fit(self, task: Task, learn_rate: float | None = None) -> Classifier:
        nlp = self.train(task, {_LEARN_RATE: learn_rate} if learn_rate else {})
        wrapper = Decisions if task.corpus.multi_label else Pipeline
        model = wrapper(nlp, task.corpus.labels)
        model.choices = {"learn_rate": learn_rate} if learn_rate else None
        if nlp.get_pipe_config(load_component(nlp).name)["topic_weight"]:
            model.topics = _top_words(nlp)
        return model

    def train(self, task: Task, overrides: Mapping[str, Any] | None = None) -> Language:
        options = self.options(task, overrides)
        with scratch_dir(task.scratch / "pipeline") as folder:
            return Job(task.splits, options).run(folder)[0]

    def options(self, task: Task, overrides: Mapping[str, Any] | None = None) -> TrainOptions:
        steps: Any = None if self.separate else task.settings.steps
        overrides = {**self.overrides(task), **(overrides or {})}
        return replace(task.settings, config=self.config, overrides=overrides, steps=steps)

    def overrides(self, task: Task) -> dict[str, Any]:
        overrides = {f"{_COMPONENT}.{key}": value for key, value in self.changes.items()}
        if self.separate:
            steps = self.count_steps(task)
            overrides[f"{_COMPONENT}.model.joint"] = False
            overrides[f"{_COMPONENT}.topic_steps"] = steps // 2
            overrides["training.max_steps"] = steps + steps // 2
        return overrides

    def count_steps(self, task: Task) -> int:
        """Count the classifier's steps, without any that the topic model takes alone."""
        if task.settings.steps:
            return task.settings.steps
        settings = Job(task.splits, replace(task.settings, config=self.config)).plan.settings
        return settings.steps - settings.topic_steps

    def settings(self, task: Task) -> dict[str, Any]:
        """Return the config with all defaults filled in.

        A changed default then makes a saved result stale, and two ways to write
        the same network share one.
        """
        config = Job(task.splits, self.options(task)).config.interpolate()
        name = component_name(config)
        block = config["components"][name]
        defaults = Language.get_factory_meta(block["factory"]).default_config
        filled = Config(defaults).merge(block)
        filled["model"] = registry.fill({"model": filled["model"]})["model"]
        initialize = config["initialize"]["components"][name]
        settings = {"component": filled, "training": config["training"], "initialize": initialize}
        return settings | {"learn_rates": self.learn_rates}


class TopicsThenSVM(Network):
    """Fits an SVM on the mixtures of a neural topic model that has seen no label."""

    def __call__(self, task: Task) -> Classifier:
        nlp = self.train(task)

        def mixtures(texts: Sequence[str]) -> Scores:
            return np.array([doc._.topics for doc in nlp.pipe(texts)])

        return fit_svm(task, Dense(mixtures, _top_words(nlp)))

    def overrides(self, task: Task) -> dict[str, Any]:
        steps = self.count_steps(task)
        return super().overrides(task) | {
            f"{_COMPONENT}.topic_steps": steps,
            f"{_COMPONENT}.model.memory": {"@architectures": "spacy_tmn.NoMemory.v1"},
            f"{_COMPONENT}.model.encoder": {"@architectures": "spacy_tmn.CNN.v1", "n_filters": 1},
        }


def _top_words(nlp: Language) -> list[list[str]]:
    return load_component(nlp).get_ranked_words(N_TOP_WORDS)
