"""Labels: when two spellings are one label, and gold `cats` as arrays."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .decisions import Array, top_label

_ZERO_FRACTION = re.compile(r"^(-?(?:0|[1-9]\d*))\.0+$")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
Cats = Mapping[str, float]
TRUE_FROM = 0.5
"""In multi-label data, a label with this value or more is true."""


def label_key(label: str) -> str:
    """Normalise a label, so that all its spellings have one key.

    Letter case, spacing, invisible characters and full-width letters do not count.
    Nor does the ".0" that a data frame puts after a whole number.
    """
    key = unicodedata.normalize("NFC", _INVISIBLE.sub("", label).casefold())
    return _ZERO_FRACTION.sub(r"\1", " ".join(key.translate(_FULL_WIDTH).split()))


def match_labels(labels: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each label to its spelling in `known`, or else to its first spelling in `labels`."""
    exact = dict.fromkeys(known)
    spellings = {label_key(label): label for label in exact}
    return {
        label: label if label in exact else spellings.setdefault(label_key(label), label)
        for label in labels
    }


def group_labels(labels: Sequence[str], parents: Mapping[str, str]) -> tuple[list[str], Array]:
    """List the parents, with a (labels, parents) matrix of 0 and 1.

    A label without a parent is its own.
    """
    of_labels = [parents.get(label, label) for label in labels]
    names = sorted(set(of_labels))
    columns = [names.index(parent) for parent in of_labels]
    return names, np.eye(len(names), dtype=np.float32)[columns]


def is_labelled(cats: Cats, *, multi_label: bool) -> bool:
    """Tell whether a text has gold labels. Single-label `cats` that are all zero name none."""
    return bool(cats) if multi_label else any(cats.values())


def gold_array(rows: Sequence[Cats], labels: Sequence[str], *, multi_label: bool) -> Array:
    """Turn `cats` into (texts, labels) values of 1 or 0, with NaN for unknown.

    A label that is absent from a text's cats is unknown in multi-label data, and false in
    single-label data. All labels of an unlabelled text are unknown. A label that is not among
    `labels` raises KeyError.
    """
    columns = {label: column for column, label in enumerate(labels)}
    values = np.full((len(rows), len(labels)), np.nan, dtype=np.float32)
    for row, cats in zip(values, rows, strict=True):
        if is_labelled(cats, multi_label=multi_label):
            row[:] = np.nan if multi_label else 0
            row[[columns[label] for label in cats]] = list(cats.values())
    return round_gold(values, multi_label=multi_label)


def round_gold(values: Array, *, multi_label: bool) -> Array:
    """Round soft labels to 1 or 0. NaN stays, for unknown."""
    true = values >= TRUE_FROM if multi_label else top_label(values)
    return np.where(np.isnan(values), values, true)
