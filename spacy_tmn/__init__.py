"""Topic Memory Networks for short text classification in spaCy."""

import importlib
from typing import Any

import spacy_tmn_factories  # noqa: F401 (registers them)

from .data.corpus import languages  # noqa: F401 (mends the Chinese tokenizer)
from .errors import TMNError, TMNWarning
from .model import architectures  # noqa: F401 (registers them)
from .pipeline import scorer  # noqa: F401 (registers it)
from .pipeline.component import TopicMemoryCategorizer
from .pipeline.explanation import Explanation
from .pipeline.extensions import register_extensions as _register_extensions
from .training import batcher, logger, readers  # noqa: F401 (registers them)

# Loading a pipeline imports this package, so the functions load on first use.
_LAZY = {
    "HashtagRecipe": "data.hashtags",
    "Prediction": "runtime.predictor",
    "Predictor": "runtime.predictor",
    "TMNClassifier": "api.estimator",
    "export": "api.export",
    "load": "api.load",
    "ReadOptions": "data.options",
    "TrainOptions": "training.options",
    "audit": "api.audit",
    "suggest": "api.suggest",
    "trends": "api.trends",
    "calibrate": "api.calibrate",
    "compare_systems": "compare.harness",
    "convert": "api.convert",
    "describe_topics": "api.topics",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "measure_speed": "compare.speed",
    "name_topics": "api.topics",
    "distill": "api.distill",
    "predict": "api.predict",
    "train": "api.train",
    "write_report": "api.report",
}

__all__ = ["Explanation", "TMNError", "TMNWarning", "TopicMemoryCategorizer", *_LAZY]

_register_extensions(strict=False)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)
