"""Users' text in a CSV file: never a formula."""

from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def safe_cell(value: Any) -> Any:
    """Put an apostrophe before a string that a spreadsheet would run as a formula.

    Numbers are left alone, also when they come as strings such as "-1.5".
    """
    if not isinstance(value, str):
        return value
    risky = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
    is_number = value[:1] in "+-" and value[1:].replace(".", "", 1).isdecimal()
    return f"'{value}" if risky and not is_number else value
