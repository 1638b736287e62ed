"""Topic Memory Networks for short text classification in spaCy."""

import importlib
from typing import Any

import spacy_tmn_factories  # noqa: F401 (registers them)

from .data import languages  # noqa: F401 (mends the Chinese tokenizer)
from .display.html import Explanation
from .errors import TMNError, TMNWarning
from .pipeline import architectures, loop, scorer  # noqa: F401 (register)
from .pipeline.component import TopicMemoryCategorizer
from .pipeline.extensions import register_extensions as _register_extensions

# Loading a pipeline imports this package, so the functions load on first use.
_LAZY = {
    "HashtagRecipe": "data.options",
    "Prediction": "runtime.decisions",
    "Predictor": "runtime.model",
    "TMNClassifier": "tasks.estimator",
    "export": "tasks.export",
    "load": "tasks.classify",
    "ReadOptions": "data.options",
    "TrainOptions": "training.settings",
    "audit": "tasks.audit",
    "count": "tasks.count.run",
    "init": "tasks.project",
    "label": "tasks.label.server",
    "suggest": "tasks.suggest",
    "trends": "tasks.trends.run",
    "calibrate": "tasks.calibrate",
    "compare_systems": "compare.harness",
    "convert": "tasks.convert",
    "describe_topics": "tasks.topics",
    "evaluate": "tasks.evaluate",
    "explain": "tasks.classify",
    "measure_speed": "compare.speed",
    "name_topics": "tasks.topics",
    "distill": "tasks.distill",
    "predict": "tasks.predict.run",
    "train": "tasks.train",
    "write_report": "tasks.report.page",
}

__all__ = ["Explanation", "TMNError", "TMNWarning", "TopicMemoryCategorizer", *_LAZY]

_register_extensions(strict=False)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)
