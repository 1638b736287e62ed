"""Letting a function that takes a file take Python objects as well."""

import functools
import inspect
import os
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from ..runtime.objects import as_rows
from .writers import to_json

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Data = Any
"""A path, or whatever `as_rows` takes."""


@dataclass(frozen=True)
class _Spooled(os.PathLike[str]):
    """A temporary file that messages call by the name of its argument."""

    path: Path
    name: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"the given {self.name}"


def takes_objects(
    *names: str,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Objects in the arguments of these `names` reach the function as temporary JSONL files."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        positions = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def run(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            with ExitStack() as stack:

                def convert(name: str, value: Any) -> Any:
                    return as_file(value, name, stack) if name in names else value

                # Surplus arguments pass, so that the function itself complains of them.
                converted: Any = [*map(convert, positions, args), *args[len(positions) :]]
                return function(*converted, **{k: convert(k, v) for k, v in keywords.items()})

        return run

    return decorate


def as_file(data: Data, name: str, stack: ExitStack) -> Any:
    """A path as it is. Other data is written to a file that lasts until the `stack` closes."""
    if data is None or isinstance(data, str | os.PathLike):
        return data
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "data.jsonl"
    rows = as_rows(data) if name != "label_names" else _name_rows(data)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(to_json(row) + "\n" for row in rows)
    return _Spooled(path, name)


def _name_rows(names: Data) -> list[dict[str, Any]]:
    """Label names may also be a list of them, or a dict of their descriptions."""
    is_described = isinstance(names, dict) and "label" not in names
    return [
        {"label": row["text"], "description": row.get("label")} if "text" in row else row
        for row in as_rows(names.items() if is_described else names)
    ]
