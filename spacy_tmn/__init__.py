"""Topic Memory Networks for short text classification in spaCy."""

import importlib
from typing import Any

from .data import languages  # noqa: F401 (lets a Chinese pipeline be pickled)
from .errors import TMNError, TMNWarning
from .pipeline import factories  # noqa: F401 (registers them)
from .pipeline.component import TopicMemoryCategorizer
from .pipeline.explanation import Explanation
from .pipeline.extensions import register_extensions as _register_extensions
from .training import batcher, logger  # noqa: F401 (registers them)

# spaCy imports this package into every pipeline, so the workflows load on first use.
_LAZY = {
    "ReadOptions": "data.options",
    "calibrate": "workflows.calibrate",
    "compare_systems": "workflows.compare",
    "convert": "workflows.convert",
    "describe_topics": "workflows.topics",
    "evaluate": "workflows.evaluate",
    "explain": "workflows.explain",
    "measure_speed": "workflows.speed",
    "name_topics": "workflows.topics",
    "distill": "workflows.distill",
    "predict": "workflows.predict",
    "train": "workflows.train",
    "write_report": "workflows.report",
}

__all__ = ["Explanation", "TMNError", "TMNWarning", "TopicMemoryCategorizer", *_LAZY]

_register_extensions(strict=False)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_LAZY[name]}", __name__), name)
