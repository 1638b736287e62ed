"""What a user can say about reading a file, including how hashtags become labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..errors import TMNError

# \w lacks combining marks, without which most words in Indic scripts and Thai end early.
_WORD = r"[\w\u0300-\u036f\u0900-\u0963\u0966-\u0e7f]+"
# Weibo closes a tag with a second sign, which does not open another.
_HASHTAG = re.compile(rf"[#＃]({_WORD})(?:(?<=[\u4e00-\u9fff])[#＃])?")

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
class HashtagRecipe:
    """Which hashtags become labels. Tags are compared in lower case, and numbers never count.

    Attributes:
        top: How many of the most frequent tags to keep.
        drop: Tags that mark no topic, such as "repost".
        merge: Pairs of a tag and the tag that it counts as.
    """

    top: int = 50
    drop: tuple[str, ...] = ()
    merge: tuple[tuple[str, str], ...] = ()

    def choose(self, texts: Iterable[str]) -> set[str]:
        """Choose the tags that the most texts carry."""
        counts = Counter(tag for text in texts for tag in self._find(text))
        return {tag for tag, _ in counts.most_common(self.top)}

    def extract(self, text: str, chosen: Collection[str]) -> tuple[str, list[str]]:
        """Return a text without its chosen tags, which would give the answer away, and them."""
        tags = [tag for tag in self._find(text) if tag in chosen]
        if not tags:
            return text, []
        text = _HASHTAG.sub(lambda tag: " " if self._resolve(tag[1]) in chosen else tag[0], text)
        return " ".join(text.split()), tags

    def _find(self, text: str) -> list[str]:
        tags = dict.fromkeys(map(self._resolve, _HASHTAG.findall(text)))
        return [tag for tag in tags if tag and not tag.isdigit()]

    def _resolve(self, tag: str) -> str:
        """Return what a tag counts as: itself, another tag, or "" if it is dropped."""
        tag = tag.lower()
        for _ in range(len(self.merge) + 1):  # Follows a chain of merges, but not a cycle.
            if tag not in self._aliases:
                break
            tag = self._aliases[tag]
        return tag

    @cached_property
    def _aliases(self) -> dict[str, str]:
        pairs = [*self.merge, *((tag, "") for tag in self.drop)]
        return {old.strip("# ").lower(): new.strip("# ").lower() for old, new in pairs}


def tags_of(labels: Iterable[str]) -> set[str]:
    """Return the hashtags that stand for a trained model's labels."""
    return {label.lower() for label in labels}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file. Whatever is left out is detected, and reported.

    Attributes:
        text_columns: Names, or numbers from 1. Several are joined with line breaks.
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
        feature_columns: Columns of categories to read beside the text.
        usual_features: More of those, to read if the file has them.
        usual_columns: The text columns to read if the file has them and `text_columns` names
            none. Commands that are given a model put the model's here.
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
    feature_columns: tuple[str, ...] = ()
    usual_features: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.header_rows is not None:
            if self.header_rows < 0 or self.header not in (None, self.header_rows > 0):
                raise TMNError("--header-rows takes 0 or more. Leave out --header and --no-header.")
            object.__setattr__(self, "header", self.header_rows > 0)


DEFAULT_OPTIONS = ReadOptions()
