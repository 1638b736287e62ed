"""What a user can say about a file, where detection is not enough."""

from dataclasses import dataclass
from typing import Literal

from ..errors import TMNError
from .hashtags import HashtagRecipe

Format = Literal[
    "csv",
    "tsv",
    "excel",
    "json",
    "jsonl",
    "parquet",
    "fasttext",
    "tmn",
    "spacy",
    "lines",
    "mbox",
    "eml",
]


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left out is detected, and reported.

    Attributes:
        text_columns: Names, or numbers from 1. Several are joined by `text_separator`.
        label_column: A name, or a number from 1. Columns of 0 and 1 are joined by commas.
        label_separator: What separates several labels in one cell. Without it, no cell is split.
        format: The file's format.
        encoding: A codec name, such as "cp1252". A byte order mark overrides it.
        sheet: The name of a workbook's sheet.
        header: Whether a CSV file or a sheet names its columns.
        hashtags: Take the labels from hashtags in the text, and not from a column.
        quotes: Whether quotes in a CSV file enclose cells, or are part of the text.
        missing_labels: Labels that stand for no label, such as "NaN" or "-1".
        real_labels: Labels that only look as if they stood for none, such as "NA" for a region.
        header_rows: How many rows the header takes. The first of them has the columns' names.
        ignore_labels: Read every row as unlabelled, whatever columns the file has.
        parent_column: The column with each label's parent.
        usual_columns: The text columns to read if the file has them and `text_columns` names
            none. Commands that are given a model put the model's here.
        text_separator: A line break, or a space for the models of formats 1 and 2.
    """

    text_columns: tuple[str, ...] = ()
    label_column: str | None = None
    label_separator: str | None = None
    format: Format | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool | None = None
    hashtags: HashtagRecipe | None = None
    quotes: bool | None = None
    missing_labels: tuple[str, ...] = ()
    real_labels: tuple[str, ...] = ()
    header_rows: int | None = None
    ignore_labels: bool = False
    parent_column: str | None = None
    usual_columns: tuple[str, ...] = ()
    text_separator: str = "\n"

    def __post_init__(self) -> None:
        if self.header_rows is not None:
            if self.header_rows < 0 or self.header not in (None, self.header_rows > 0):
                raise TMNError("--header-rows takes 0 or more. Leave out --header and --no-header.")
            object.__setattr__(self, "header", self.header_rows > 0)


DEFAULT_OPTIONS = ReadOptions()
