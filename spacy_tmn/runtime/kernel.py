"""Chooses between the compiled inner loops and the plain Python that specifies them."""

import os
from collections.abc import Callable, Mapping
from importlib import import_module, util
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Index = Mapping[Any, int]
"""From `make_index`. Only functions that are marked `@compiled` may look into one."""

KERNEL_MODULE = f"{__package__}._kernel"
_IS_WANTED = os.environ.get("SPACY_TMN_KERNEL") != "python"
IS_COMPILED = _IS_WANTED and util.find_spec(KERNEL_MODULE) is not None
"""An install without a C compiler has no kernel, and nor has an export without `--native`."""
SPECIFICATIONS: dict[str, Callable[..., Any]] = {}


def compiled(function: Function) -> Function:
    """Replace a function or a class with that of its name in _kernel.pyx, if that is built."""
    SPECIFICATIONS[function.__name__] = function
    return getattr(import_module(KERNEL_MODULE), function.__name__) if IS_COMPILED else function


@compiled
def make_index(mapping: Mapping[Any, int]) -> Index:
    """Copy a mapping from strings or integers, for threads to read side by side."""
    return dict(mapping)


def restore_index() -> Index:
    """Make the empty index into which a pickled one is loaded."""
    return make_index({})
