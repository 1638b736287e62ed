"""Topic Memory Networks for short text classification in spaCy."""

import importlib
from typing import Any

from .data.corpus import languages  # noqa: F401 (lets a Chinese pipeline be pickled)
from .errors import TMNError, TMNWarning
from .pipeline import factories  # noqa: F401 (registers them)
from .pipeline.component import TopicMemoryCategorizer
from .pipeline.explanation import Explanation
from .pipeline.extensions import register_extensions as _register_extensions
from .training import batcher, logger  # noqa: F401 (registers them)

# spaCy imports this package into every pipeline, so the functions load on first use.
_LAZY = {
    "ReadOptions": "data.options",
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
