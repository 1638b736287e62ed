"""Cells as text, whatever type a format gave them."""

import math
import re
from typing import Any

_SURROGATE = re.compile("[\ud800-\udfff]")


def cell_text(value: Any) -> str:
    """A cell as its author would have typed it.

    Data frames turn whole numbers into floats and gaps into NaN, and JSON can hold
    half of an emoji, which spaCy cannot store.
    """
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, list | tuple):
        return " ".join(map(cell_text, value))
    return str(value)
