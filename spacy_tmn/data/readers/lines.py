"""Formats with one text a line: fastText's, the TMN authors', and plain text."""

import re
from collections.abc import Iterator
from typing import Any

from .cells import RawTable

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
TMN_SEPARATOR = "######"
LINE_FORMATS = {"fasttext": "fastText", "tmn": "text######label", "lines": "one text a line"}


def read_lines(lines: Iterator[str], format: str) -> RawTable:
    rows = (_parse(line.rstrip("\r\n"), format) for line in lines)
    return RawTable(enumerate(rows, 1), list(_parse("", format)))


def _parse(line: str, format: str) -> dict[str, Any]:
    if format == "fasttext":
        labels = FASTTEXT_LABEL.findall(line)
        return {"text": FASTTEXT_LABEL.sub("", line).strip(), "labels": labels or None}
    if format == "tmn":
        text, found, label = line.rpartition(TMN_SEPARATOR)
        return {"text": text, "label": label} if found else {"text": label, "label": ""}
    return {"text": line}
