"""An input's rows in a sheet for a person, with our columns first."""

from typing import Any

from ..data.corpus.rows import Dataset
from .tables import make_way


def sheet_row(data: Dataset, index: int, ours: dict[str, Any]) -> dict[str, Any]:
    """`row`, `text` and `ours`, and then the input's columns other than those that they repeat."""
    record = data.records[index]
    first = {"row": record.number, "text": record.text, **ours}
    repeated = {"label": record.label, "text": record.text}
    others = {
        key: value
        for key, value in record.fields.items()
        if key not in repeated or str(value or "").strip() != str(repeated[key] or "").strip()
    }
    return first | make_way(others, first)
