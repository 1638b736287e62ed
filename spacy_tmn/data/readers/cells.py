"""Cells as text, whatever type a format gave them."""

import math
from typing import Any

from ...vocab.normalize import without_surrogates


def cell_text(value: Any) -> str:
    """A cell as its author would have typed it.

    Data frames turn whole numbers into floats and gaps into NaN, and JSON can hold
    half of an emoji, which spaCy cannot store.
    """
    if isinstance(value, str):
        return without_surrogates(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, list | tuple):
        return " ".join(map(cell_text, value))
    return str(value)


def get_cell(fields: Any, column: str) -> Any:
    """A row's cell, or None. Dots reach into nested JSON, and a list gives all its items' cells."""
    if isinstance(fields, list):
        if column.partition(".")[0].isdecimal():
            return get_cell({str(n): item for n, item in enumerate(fields)}, column)
        cells = [cell for item in fields if (cell := get_cell(item, column)) is not None]
        return [x for cell in cells for x in (cell if isinstance(cell, list) else [cell])] or None
    if not isinstance(fields, dict):
        return None
    if column in fields:
        return fields[column]
    # JSON rows from different hands may spell a key differently.
    keys = {str(key).strip().casefold(): cell for key, cell in fields.items()}
    first, _, rest = (wanted := column.strip().casefold()).partition(".")
    return keys[wanted] if wanted in keys else get_cell(keys.get(first), rest) if rest else None
