"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..data.hashtags import HashtagRecipe
from ..data.options import Format, ReadOptions
from ..errors import TMNError


def _option(flag: str, metavar: str | None, help: str, **settings: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, **settings)


Lang = Annotated[str | None, _option("--lang", "CODE", "spaCy language code.  [default: en]")]
Seed = Annotated[int, _option("--seed", "N", "Seed for all random choices.")]
Dev = Annotated[Path | None, _option("--dev", "FILE", "Dev rows, instead of splitting some off.")]
Unlabelled = Annotated[Path | None, _option("--unlabelled", "FILE", "More texts to learn from.")]
MultiLabel = Annotated[
    bool | None,
    _option("--multi-label/--single-label", None, "By default, multi-label if any row is."),
]
DataDir = Annotated[
    Path | None, _option("--data-dir", "DIR", "Keep downloads here, not in the user's cache.")
]

TextColumn = Annotated[
    list[str] | None,
    _option("--text-column", "NAME", "Column of the text, by name or number. Repeat to join."),
]
LabelColumn = Annotated[
    str | None, _option("--label-column", "NAME", "Column of the labels, by name or number.")
]
LabelSeparator = Annotated[
    str | None, _option("--label-separator", "TEXT", "What parts several labels in one cell.")
]
InputFormat = Annotated[Format | None, _option("--format", None, "Format of the input.")]
Encoding = Annotated[str | None, _option("--encoding", "NAME", "Encoding of the input.")]
Sheet = Annotated[str | None, _option("--sheet", "NAME", "Sheet of an Excel workbook.")]
Header = Annotated[
    bool | None, _option("--header/--no-header", None, "Whether the table names its columns.")
]
Hashtags = Annotated[
    int | None, _option("--hashtags", "N", "Label by the N most frequent hashtags.", min=1)
]
DropHashtag = Annotated[
    list[str] | None, _option("--drop-hashtag", "TAG", "A hashtag that is no label. Repeatable.")
]
MergeHashtag = Annotated[
    list[str] | None, _option("--merge-hashtag", "OLD=NEW", "Count OLD as NEW. Repeatable.")
]


def read_options(
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label_separator: LabelSeparator = None,
    input_format: InputFormat = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    header: Header = None,
    hashtags: Hashtags = None,
    drop_hashtag: DropHashtag = None,
    merge_hashtag: MergeHashtag = None,
) -> ReadOptions:
    """The flags of every command that reads a table, and what they add up to."""
    recipe = None
    if hashtags:
        merge = tuple(map(_parse_merge, merge_hashtag or ()))
        recipe = HashtagRecipe(top=hashtags, drop=tuple(drop_hashtag or ()), merge=merge)
    elif drop_hashtag or merge_hashtag:
        raise TMNError("--drop-hashtag and --merge-hashtag need --hashtags N.")
    if recipe and label_column:
        raise TMNError("Labels come from --hashtags or from --label-column. Leave one out.")
    return ReadOptions(
        text_columns=tuple(text_column or ()),
        label_column=label_column,
        label_separator=label_separator,
        format=input_format,
        encoding=encoding,
        sheet=sheet,
        header=header,
        hashtags=recipe,
    )


def reads_table(command: Callable[..., None]) -> Callable[..., None]:
    """Show a command's keyword `options: ReadOptions` as the flags of `read_options`.

    Put it below `@app.command()`.
    """
    flags = inspect.signature(read_options).parameters
    own = inspect.signature(command, eval_str=True).parameters

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        options = read_options(**{name: arguments.pop(name) for name in flags})
        command(**arguments, options=options)

    parameters = [p for p in (*own.values(), *flags.values()) if p.name != "options"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in parameters]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run


def _parse_merge(pair: str) -> tuple[str, str]:
    old, _, new = pair.partition("=")
    if not (old and new):
        raise TMNError(f"--merge-hashtag takes OLD=NEW, such as la=losangeles, not '{pair}'.")
    return old, new
