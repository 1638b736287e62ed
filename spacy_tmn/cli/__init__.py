"""The command line. Importing a module adds its commands, each of which imports its own task."""

import importlib

from .app import app, main

# In the order of `spacy-tmn --help`.
_MODULES = ("data", "labelling", "training", "understanding", "counting", "deployment", "compare")

for _module in _MODULES:
    importlib.import_module(f"{__name__}.{_module}")

__all__ = ["app", "main"]
