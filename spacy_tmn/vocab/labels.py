"""Telling when two spellings are one label."""

import re
import unicodedata
from collections.abc import Iterable

_ZERO_FRACTION = re.compile(r"^(-?(?:0|[1-9]\d*))\.0+$")


def label_key(label: str) -> str:
    """What two spellings of one label have in common. A data frame writes 1 as 1.0."""
    key = unicodedata.normalize("NFC", label.strip().casefold().replace("\xa0", " "))
    return _ZERO_FRACTION.sub(r"\1", key)


def match_labels(labels: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Map each label to its spelling in `known`, or to itself if it is not there."""
    known = list(known)
    spellings = {label_key(label): label for label in known}
    return {
        label: label if label in known else spellings.get(label_key(label), label)
        for label in labels
    }
