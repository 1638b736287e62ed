"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from .cells import NumberedFields, RawTable, get_cell
from .columns import CERTAIN_NAMES, KNOWN_NAMES, name_key
from .source import Source

MAX_JSON_CHARS = 300_000_000
MAX_DEPTH = 200
_TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep. Export flatter rows."
_INVALID = "this is not valid JSON ({}). Mend it, or name another format with --format."
_DECODER = json.JSONDecoder(strict=False)
_VALUE = re.compile(r"[^\s\ufeff]")


def read_jsonl(source: Source, lines: Iterator[str]) -> RawTable:
    def rows() -> Iterator[NumberedFields]:
        for number, line in enumerate(lines, source.first_line):
            for value in list(_parse(source, line, number)) or [None]:
                yield number, _as_fields(value)

    return RawTable(rows())


def read_json(source: Source, pieces: Iterator[str]) -> RawTable:
    """One or more JSON documents, which are read whole. The rows are numbered from 1."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) > MAX_JSON_CHARS:
            raise source.error(f"this JSON has over {MAX_JSON_CHARS:,} characters. Use JSONL.")
    rows = (
        row for value in _parse(source, text, source.first_line) for row in _unwrap(source, value)
    )
    return RawTable(enumerate(map(_as_fields, rows), 1))


def _parse(source: Source, text: str, line: int) -> Iterator[Any]:
    end = 0
    while start := _VALUE.search(text, end):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except ValueError as error:
            line += text.rstrip().count("\n", 0, getattr(error, "pos", end))
            raise source.error(_INVALID.format(getattr(error, "msg", error)), line) from None
        except RecursionError:
            raise source.error(_TOO_DEEP, line) from None
        if end - start.start() > 2 * MAX_DEPTH and _is_too_deep(value):
            raise source.error(_TOO_DEEP, line)
        yield value


def _is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        parts = (part.values() if isinstance(part, dict) else part for part in level)
        if not (level := [c for cells in parts for c in cells if isinstance(c, dict | list)]):
            return False
    return True


def _unwrap(source: Source, value: Any) -> list[Any]:
    """The rows of a document: a list, alone or under one key, or a layout that pandas writes."""
    if not isinstance(value, dict) or not value or _is_label_studio(value):
        return value if isinstance(value, list) else [value]
    if any(isinstance(cell, str) and name_key(key) in CERTAIN_NAMES for key, cell in value.items()):
        return [value]
    cells = list(value.values())
    try:
        if "columns" in value and "data" in value:
            return [dict(zip(value["columns"], row, strict=True)) for row in value["data"]]
        tables = [key for key, cell in value.items() if _is_list_of_objects(cell)]
        has_columns = any(name_key(key) in KNOWN_NAMES for key in value)
        if has_columns and all(isinstance(cell, list) for cell in cells) and not tables:
            return [dict(zip(value, row, strict=True)) for row in zip(*cells, strict=True)]
    except (TypeError, ValueError):
        raise source.error("the columns differ in length. Give each row every column.") from None
    if len(tables) > 1:
        raise source.error(
            f"there are several lists of rows ({', '.join(tables)}). Save each as its own file."
        )
    if tables:
        return value[tables[0]]
    if all(isinstance(cell, dict) for cell in cells):
        if not has_columns:
            return cells
        index = dict.fromkeys(key for cell in cells for key in cell)
        return [{name: column.get(key) for name, column in value.items()} for key in index]
    return [value]


def _is_list_of_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _as_fields(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value | _label_studio_choices(value) if _is_label_studio(value) else value
    if isinstance(value, list):
        return {f"column_{number}": cell for number, cell in enumerate(value, 1)}
    return {} if value is None else {"text": value}


def _is_label_studio(row: dict[str, Any]) -> bool:
    return isinstance(row.get("data"), dict) and isinstance(row.get("annotations"), list)


def _label_studio_choices(task: dict[str, Any]) -> dict[str, Any]:
    """The first finished annotation, as a column of labels for each question that it answers."""
    results = (
        get_cell(a, "result") for a in task["annotations"] if not get_cell(a, "was_cancelled")
    )
    answers: Any = next((result for result in results if _is_list_of_objects(result)), [])
    choices = {f"labels_{get_cell(a, 'from_name')}": get_cell(a, "value.choices") for a in answers}
    return {column: labels for column, labels in choices.items() if labels}
