"""JSON and JSON Lines. A list of rows is read one row at a time, however long it is."""

import json
import re
from collections.abc import Iterator
from typing import Any

from .base import NumberedFields, RawTable
from .columns import CERTAIN_NAMES, KNOWN_NAMES, name_key
from .source import MAX_ROW_CHARS, Source

_DECODER = json.JSONDecoder(strict=False)
_SPACE = re.compile(r"[\s\ufeff]*")


def read_jsonl(source: Source, lines: Iterator[str]) -> RawTable:
    return RawTable(_parse_lines(source, lines))


def read_json(source: Source, pieces: Iterator[str]) -> RawTable:
    return RawTable(_parse_document(source, _Scanner(source, pieces)))


def _parse_lines(source: Source, lines: Iterator[str]) -> Iterator[NumberedFields]:
    for number, line in enumerate(lines, 1):
        try:
            value = _DECODER.decode(line) if line.strip() else None
        except (ValueError, RecursionError) as error:
            raise source.error(_describe(error), number) from None
        yield number, _as_fields(value)


def _parse_document(source: Source, scanner: "_Scanner") -> Iterator[NumberedFields]:
    while scanner.peek():
        if scanner.take("["):
            while not scanner.take("]"):
                yield scanner.line, _as_fields(scanner.value())
                if not scanner.take(",") and scanner.peek() != "]":
                    problem = "the JSON list needs a comma or a closing ] here. Mend the file."
                    raise source.error(problem, scanner.line)
        else:
            line = scanner.line
            for row in _unwrap(source, scanner.value()):
                yield line, _as_fields(row)


def _unwrap(source: Source, value: Any) -> list[Any]:
    """The rows in an object: under one key, or in one of the layouts that pandas writes."""
    if not isinstance(value, dict) or not value:
        return [value]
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
        return value
    if isinstance(value, list):
        return {f"column_{number}": cell for number, cell in enumerate(value, 1)}
    return {} if value is None else {"text": value}


def _describe(error: Exception) -> str:
    cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else error
    return f"this is not valid JSON ({cause}). Mend it, or name another format with --format."


class _Scanner:
    """Takes JSON values off the front of a stream of text."""

    def __init__(self, source: Source, pieces: Iterator[str]) -> None:
        self.line = 1
        self._source = source
        self._pieces = pieces
        self._text = ""
        self._at = 0

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._advance(space.end())
            if self._at < len(self._text) or not self._extend():
                return self._text[self._at : self._at + 1]

    def take(self, char: str) -> bool:
        found = self.peek() == char
        self._at += found
        return found

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                # Only a string, or an error near the end, can be mended by more text.
                at = getattr(error, "pos", self._at)
                is_cut = len(self._text) - at < 20 or "Unterminated" in str(error)
                if is_cut and self._extend():
                    continue
                line = self.line + self._text.count("\n", self._at, at)
                raise self._source.error(_describe(error), line) from None
            if len(self._text) - end > 20 or not self._extend():  # A number may go on.
                self._advance(end)
                return value

    def _advance(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _extend(self) -> bool:
        """Double what is unread, so that parsing a long value again stays linear."""
        unread = self._text[self._at :]
        if len(unread) > MAX_ROW_CHARS:
            raise self._source.too_long(self.line)
        more = ""
        for piece in self._pieces:
            more += piece
            if len(more) > len(unread):
                break
        if more:
            self._text, self._at = unread + more, 0
        return bool(more)
