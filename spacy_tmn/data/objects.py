"""Let a function that takes a file take Python objects as well, and turn objects into JSON."""

import base64
import datetime
import functools
import inspect
import json
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from ..runtime.objects import as_rows

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Data = Any
"""A path, or whatever `as_rows` takes."""
_NAMED_IN_CONFIG = ("label_names", "stop_words")
"""The arguments whose path goes into a training config, so that they need a real file."""
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)


@dataclass(frozen=True, eq=False)
class Given(os.PathLike[str]):
    """Python objects in the place of a file, which messages call by the name of their argument.

    Attributes:
        path: A file of JSONL that holds the data, if it had to be saved.
    """

    data: Data
    name: str
    path: Path | None = None

    def __fspath__(self) -> str:
        return str(self.path or self)

    def __str__(self) -> str:
        return f"the given {self.name}"

    def rows(self) -> Iterator[dict[str, Any]]:
        return map(to_plain, as_rows(self.data))


def takes_objects(
    *names: str,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Make a decorator that hands the objects in these arguments to a function as `Given`."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        positions = list(inspect.signature(function).parameters)

        @functools.wraps(function)
        def run(*args: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            with ExitStack() as stack:

                def convert(name: str, value: Any) -> Any:
                    if name not in names or _is_path(value):
                        return value
                    if name in _NAMED_IN_CONFIG:
                        return as_file(value, name, stack)
                    return Given(list(value) if isinstance(value, Iterator) else value, name)

                # Surplus arguments pass, so that the function itself complains of them.
                converted: Any = [*map(convert, positions, args), *args[len(positions) :]]
                return function(*converted, **{k: convert(k, v) for k, v in keywords.items()})

        return run

    return decorate


def as_file(data: Data, name: str, stack: ExitStack) -> Any:
    """Save objects in a file that lasts until the `stack` closes. A path stays as it is."""
    if _is_path(data):
        return data
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "data.jsonl"
    rows = as_rows(data) if name != "label_names" else _name_rows(data)
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(to_json(row) + "\n" for row in rows)
    return Given(None, name, path)


def _is_path(data: Data) -> bool:
    return data is None or isinstance(data, str | os.PathLike)


def _name_rows(names: Data) -> list[dict[str, Any]]:
    """Make rows of label names, which may also be a list, or a dict of descriptions."""
    is_described = isinstance(names, dict) and "label" not in names
    return [
        {"label": row["text"], "description": row.get("label")} if "text" in row else row
        for row in as_rows(names.items() if is_described else names)
    ]


def to_json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except (TypeError, ValueError):
        return _ENCODER.encode(to_plain(value))


def to_plain(value: Any) -> Any:
    """Convert a value from Parquet, a data frame or lenient JSON to the types of strict JSON."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, dict):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return [to_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return value if isinstance(value, str | int | float | None) else str(value)
