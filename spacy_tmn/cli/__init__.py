"""The command line. Importing a command's module adds it to the application."""

import importlib

from .app import app, main

# In the order of `spacy-tmn --help`.
_COMMANDS: list[str] = [
    "fetch",
    "convert",
    "suggest",
    "train",
    "distill",
    "calibrate",
    "evaluate",
    "audit",
    "topics",
    "explain",
    "report",
    "trends",
    "predict",
    "export",
    "compare",
    "speed",
]

for _command in _COMMANDS:
    importlib.import_module(f"{__name__}.{_command}")

__all__ = ["app", "main"]
