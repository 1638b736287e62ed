"""Options that several commands share."""

import functools
import inspect
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from spacy_tmn_settings import FIELDS, FLAGS, keyword_parameters

from ..data.options import Format, HashtagRecipe, ReadOptions
from ..errors import TMNError

FINDING_STATUS = 3
"""The exit status for what a release gate or an alert is looking for."""


def option(flag: str, metavar: str | None, help: str, **settings: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, **settings)


def _flag_of(setting: str) -> Any:
    """Make the flag that a training setting declares."""
    declared = FIELDS[setting].metadata
    flag = {key: value for key, value in declared["flag"].items() if key != "type"}
    names = flag.pop("name", f"--{setting.replace('_', '-')}").split()
    return typer.Option(*names, help=declared["help"], **flag)


Lang = Annotated[str | None, _flag_of("lang")]
Dev = Annotated[Path | None, _flag_of("dev")]
Unlabelled = Annotated[Path | None, _flag_of("unlabelled")]
MultiLabel = Annotated[bool | None, _flag_of("multi_label")]
IgnoreLabels = Annotated[bool, _flag_of("ignore_labels")]
ParentColumn = Annotated[str | None, _flag_of("parent_column")]
Recall = Annotated[list[str] | None, _flag_of("recall")]
LabelPrecision = Annotated[list[str] | None, _flag_of("label_precision")]
Rename = Annotated[list[str] | None, _flag_of("rename")]
DropLabels = Annotated[list[str] | None, _flag_of("drop_labels")]
FeatureColumns = Annotated[list[str] | None, _flag_of("feature_columns")]
GpuId = Annotated[int, _flag_of("gpu_id")]
Seed = Annotated[int, option("--seed", "N", "Seed for all random choices.")]
Teacher = Annotated[
    str, option("--teacher", "NAME", "The sentence encoder: auto, a name, or none for no download.")
]
DataDir = Annotated[
    Path | None, option("--data-dir", "DIR", "Keep downloads here, not in the user's cache.")
]

_reading = functools.partial(option, rich_help_panel="Reading files")
TextColumn = Annotated[
    list[str] | None,
    _reading("--text-column", "NAME", "Column of the text, by name or number. Repeat to join."),
]
LabelColumn = Annotated[
    str | None, _reading("--label-column", "NAME", "Column of the labels, by name or number.")
]
LabelSeparator = Annotated[
    str | None, _reading("--label-separator", "TEXT", "What separates several labels in one cell.")
]
InputFormat = Annotated[Format | None, _reading("--format", None, "Format of the input.")]
Encoding = Annotated[str | None, _reading("--encoding", "NAME", "Encoding of the input.")]
Sheet = Annotated[str | None, _reading("--sheet", "NAME", "Sheet of a workbook.")]
Header = Annotated[
    bool | None, _reading("--header/--no-header", None, "Whether the table names its columns.")
]
HeaderRows = Annotated[
    int | None,
    _reading("--header-rows", "N", "Rows of the header; the first has the names.", min=0),
]
Quotes = Annotated[
    bool | None, _reading("--quotes/--no-quotes", None, "Whether quotes in CSV enclose cells.")
]
MissingLabel = Annotated[
    list[str] | None,
    _reading("--missing-label", "MARK", "A label that means none, as NaN. Repeatable."),
]
RealLabel = Annotated[
    list[str] | None,
    _reading("--real-label", "MARK", "A label that only looks like none, as NA. Repeatable."),
]
Hashtags = Annotated[
    int | None, _reading("--hashtags", "N", "Label by the N most frequent hashtags.", min=1)
]
DropHashtag = Annotated[
    list[str] | None, _reading("--drop-hashtag", "TAG", "A hashtag that is no label. Repeatable.")
]
MergeHashtag = Annotated[
    list[str] | None, _reading("--merge-hashtag", "OLD=NEW", "Count OLD as NEW. Repeatable.")
]


def read_options(
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    label_separator: LabelSeparator = None,
    input_format: InputFormat = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
    header: Header = None,
    header_rows: HeaderRows = None,
    quotes: Quotes = None,
    missing_label: MissingLabel = None,
    real_label: RealLabel = None,
    hashtags: Hashtags = None,
    drop_hashtag: DropHashtag = None,
    merge_hashtag: MergeHashtag = None,
    ignore_labels: IgnoreLabels = False,
) -> ReadOptions:
    """Combine the flags of every command that reads a table."""
    recipe = None
    if hashtags:
        merge = tuple(parse_pairs(merge_hashtag, "--merge-hashtag", "la=losangeles").items())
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
        quotes=quotes,
        missing_labels=tuple(missing_label or ()),
        real_labels=tuple(real_label or ()),
        hashtags=recipe,
        header_rows=header_rows,
        ignore_labels=ignore_labels,
    )


def with_flags(
    keyword: str, flags: Iterable[inspect.Parameter], combine: Callable[..., Any]
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Make a decorator that shows one `keyword` of a command as many `flags`.

    The command gets what `combine` makes of their values. Put it below `@app.command()`.
    """
    added = list(flags)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            value = combine(**{flag.name: arguments.pop(flag.name) for flag in added})
            command(**arguments, **{keyword: value})

        own = inspect.signature(command).parameters.values()
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *added) if p.name != keyword]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        return run

    return decorate


_READ_FLAGS = inspect.signature(read_options).parameters.values()
reads_table = with_flags(
    "options", (flag for flag in _READ_FLAGS if flag.name != "ignore_labels"), read_options
)
reads_optional_labels = with_flags("options", _READ_FLAGS, read_options)
"""`reads_table` with --ignore-labels, for a command that also works on a file without labels."""


def parse_pairs(pairs: list[str] | None, flag: str, example: str) -> dict[str, str]:
    """Read the values of a repeatable `flag` that takes KEY=VALUE."""
    found: dict[str, str] = {}
    for pair in pairs or []:
        key, _, value = pair.partition("=")
        if not (key and value):
            raise TMNError(f"{flag} takes KEY=VALUE, such as {example}, not '{pair}'.")
        if found.setdefault(key, value) != value:
            raise TMNError(f"{flag} gives '{key}' two values. Leave one out.")
    return found


def trains(
    *, without: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Show a command's keyword `settings` as flags. It gets them as keywords for its function.

    Args:
        without: The fields of `TrainOptions` that the function does not take.
    """
    flags = []
    for parameter in keyword_parameters(name for name in FLAGS if name not in without):
        kind = FIELDS[parameter.name].metadata["flag"].get("type", parameter.annotation)
        kind = kind | None if parameter.default is None else kind
        flags.append(parameter.replace(annotation=Annotated[kind, _flag_of(parameter.name)]))
    return with_flags("settings", flags, _parse_flags)


def _parse_flags(**values: Any) -> dict[str, Any]:
    if "overrides" in values:
        values["overrides"] = _parse_overrides(values["overrides"])
    if "rename" in values:
        values["rename"] = parse_renames(values["rename"])
    for name, flag in [("recall", "--recall"), ("label_precision", "--label-precision")]:
        if name in values:
            values[name] = parse_shares(values[name], flag)
    return values


def parse_renames(pairs: list[str] | None) -> dict[str, str] | None:
    return parse_pairs(pairs, "--rename", "refunds=billing") or None


def parse_shares(pairs: list[str] | None, flag: str) -> dict[str, float] | None:
    """Read the values of a repeatable `flag` that takes LABEL=SHARE. A label may have a "="."""
    shares: dict[str, float] = {}
    for pair in pairs or []:
        label, _, number = pair.rpartition("=")
        try:
            share = float(number if label else "")
        except ValueError:
            raise TMNError(
                f"{flag} takes a label and a share, such as urgent=0.95, not '{pair}'."
            ) from None
        if shares.setdefault(label, share) != share:
            raise TMNError(f"{flag} gives '{label}' two values. Leave one out.")
    return shares or None


def _parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
    """Values are JSON, or else plain strings, as in spaCy's own overrides."""
    overrides = {}
    for key, value in parse_pairs(pairs, "--set", "training.dropout=0.3").items():
        try:
            overrides[key] = json.loads(value)
        except ValueError:
            overrides[key] = value
    return overrides
