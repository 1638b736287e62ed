"""What a user can say about a file, where detection is not enough."""

from dataclasses import dataclass
from typing import Literal

from .hashtags import HashtagRecipe

Format = Literal[
    "csv", "tsv", "excel", "json", "jsonl", "parquet", "fasttext", "tmn", "spacy", "lines"
]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left out is detected, and reported.

    Attributes:
        text_columns: Names, or numbers from 1. Several are joined with a space.
        label_column: A name, or a number from 1.
        label_separator: What parts the labels in one cell. Without it, no cell is split.
        format: The file's format.
        encoding: A codec name, such as "cp1252". A byte order mark overrides it.
        sheet: The name of an Excel sheet.
        header: Whether a CSV file or a sheet names its columns.
        hashtags: Take the labels from hashtags in the text, and not from a column.
    """

    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    label_separator: str | None = None
    format: Format | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    hashtags: HashtagRecipe | None = None


DEFAULT_OPTIONS = ReadOptions()
