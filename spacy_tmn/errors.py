"""What a user is told when the input, not the code, is at fault."""

import importlib
import warnings
from collections.abc import Iterable
from types import ModuleType


class TMNError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class TMNWarning(UserWarning):
    """Something that works, but probably not as the user meant it to."""


def warn(message: str) -> None:
    warnings.warn(message, TMNWarning, stacklevel=3)


def abridge(items: Iterable[str], limit: int = 5) -> str:
    """Join the first few items for a message."""
    items = list(items)
    shown = ", ".join(items[:limit])
    return f"{shown}, ..." if len(items) > limit else shown


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TMNError(
            f"This needs the package '{module}', which could not be imported ({error}). "
            f'From the spacy_tmn source folder, run: pip install ".[{extra}]"'
        ) from error
