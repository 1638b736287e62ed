"""Formats with one text a line: fastText's, the TMN authors', and plain text."""

import re
from collections.abc import Iterator
from typing import Any

from .base import RawTable

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)\s*")
TMN_SEPARATOR = "######"


def read_fasttext(lines: Iterator[str]) -> RawTable:
    return RawTable(enumerate(map(_parse_fasttext, lines), 1), ["text", "labels"])


def read_tmn(lines: Iterator[str]) -> RawTable:
    return RawTable(enumerate(map(_parse_tmn, lines), 1), ["text", "label"])


def read_plain(lines: Iterator[str]) -> RawTable:
    return RawTable(enumerate(({"text": line.rstrip("\r\n")} for line in lines), 1), ["text"])


def _parse_fasttext(line: str) -> dict[str, Any]:
    labels = FASTTEXT_LABEL.findall(line)
    return {"text": FASTTEXT_LABEL.sub("", line).strip(), "labels": labels or None}


def _parse_tmn(line: str) -> dict[str, Any]:
    text, found, label = line.rstrip("\r\n").rpartition(TMN_SEPARATOR)
    return {"text": text, "label": label} if found else {"text": label, "label": ""}
