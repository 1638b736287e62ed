"""The one conversion from Python objects to rows. It imports none of their libraries."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..errors import TMNError
from .text import join_cells


def as_rows(data: Any, *, pairs: bool = True) -> Iterator[dict[str, Any]]:
    """Read rows from strings, Spans, (text, label) pairs, dicts, a dict of columns, or a table.

    A table may be of pandas, Polars, Arrow or Hugging Face Datasets. Missing values become None.

    Args:
        pairs: Whether a list of two values is a text and its label. If not, they are numbered.
    """
    for number, item in enumerate(_items(data), 1):
        item = item.text if hasattr(item, "text_with_ws") else item  # A Doc or a Span.
        item = item.tolist() if hasattr(item, "tolist") else item
        if isinstance(item, Mapping):
            yield {str(key): _present(value) for key, value in item.items()}
        elif not isinstance(item, list | tuple):
            yield {"text": _present(item)}
        elif not pairs:
            yield {str(column): _present(value) for column, value in enumerate(item)}
        elif len(item) in (1, 2):
            yield dict(zip(("text", "label"), map(_present, item), strict=False))
        else:
            raise TMNError(
                f"Row {number} has {len(item)} values. Give (text, label) pairs or dicts."
            )


def as_texts(texts: Any, columns: Sequence[str] = ()) -> list[str]:
    """Read the strings of a list or a column, or a table's text `columns`, or else its "text"."""
    if isinstance(texts, str):
        raise TMNError("predict takes several texts. For one, pass a list: predict([text]).")
    if isinstance(texts, list) and set(map(type, texts)) <= {str}:
        return texts
    found, wanted = list[str](), [column.strip().casefold() for column in columns]
    for row in as_rows(texts):
        by_name = {key.strip().casefold(): cell for key, cell in row.items()}
        if wanted not in ([], ["text"]) and all(name in by_name for name in wanted):
            cells = (by_name[name] for name in wanted)
            found.append(join_cells(str(cell) for cell in cells if cell is not None))
            continue
        if "text" not in row and len(row) != 1:
            names = " and ".join(map(repr, columns or ["text"]))
            raise TMNError(
                f"There is no column {names} among {list(row)}. Pass the column of texts."
            )
        text = row["text"] if "text" in row else next(iter(row.values()))
        if not isinstance(text, str | None):
            raise TMNError(f"Text {len(found) + 1} is no string, but {text!r:.60}.")
        found.append(text or "")
    return found


def _items(data: Any) -> Iterable[Any]:
    """Iterate over the rows of Arrow, Polars, pandas, Datasets, a dict of columns, or a list."""
    if hasattr(data, "to_pylist"):
        return data.to_pylist()
    if hasattr(data, "iter_rows"):
        return data.iter_rows(named=True)
    if hasattr(data, "itertuples"):
        return (
            dict(zip(data.columns, row, strict=True))
            for row in data.itertuples(index=False, name=None)
        )
    if hasattr(data, "features"):
        return (_name_classes(row, data.features or {}) for row in data)
    if isinstance(data, Mapping):
        columns = data.values()
        if not all(map(_is_column, columns)):
            raise TMNError(
                f"Cannot read a dict of {list(data)[:5]}. Give one split, or columns as lists."
            )
        if len(set(map(len, columns))) > 1:
            raise TMNError(f"The columns {list(data)} differ in length.")
        return (dict(zip(data, row, strict=True)) for row in zip(*columns, strict=True))
    if not isinstance(data, Iterable) or isinstance(data, bytes):
        raise TMNError(
            f"Cannot read texts from {type(data).__name__}. Give a path, a list or a table."
        )
    return data


def _is_column(value: Any) -> bool:
    is_split = hasattr(value, "features")  # Of a DatasetDict.
    return hasattr(value, "__len__") and not isinstance(value, str) and not is_split


def _name_classes(row: dict[str, Any], features: Mapping[str, Any]) -> dict[str, Any]:
    """Replace Hugging Face's class numbers with their names. It keeps a missing class as -1."""
    for column, feature in features.items():
        item_feature = getattr(feature, "feature", feature)  # A list's is that of its items.
        names, value = getattr(item_feature, "names", None), row[column]
        if names and isinstance(value, list):
            row[column] = [names[number] for number in value]
        elif names and value is not None:
            row[column] = names[value] if value >= 0 else None
    return row


def _present(value: Any) -> Any:
    """Turn each library's missing value into None."""
    is_missing = type(value).__name__ in ("NAType", "NaTType")
    return None if is_missing or (isinstance(value, float) and value != value) else value
