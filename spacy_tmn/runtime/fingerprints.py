"""Telling whether a model was trained on a text, without keeping the text."""

import hashlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Fingerprints = NDArray[np.uint32]


def text_hash(text: str) -> int:
    """A signed 64-bit number, the same for texts that differ only in case and spacing."""
    folded = " ".join(text.casefold().split()).encode()
    return int.from_bytes(hashlib.blake2b(folded, digest_size=8).digest(), signed=True)


def fingerprints(texts: Iterable[str]) -> Fingerprints:
    """32 bits for each text. Of 100,000 saved ones, a new text matches one in 40,000 times."""
    return np.fromiter(map(text_hash, texts), np.int64).astype(np.uint32)
