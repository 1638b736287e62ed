"""Brings the files of an older format up to today's. No other code knows of those formats.

An older model keeps what its weights were fitted with: spaCy's tokens, the kind of its word
pieces, and its way of naming topics. It takes today's cleaning of HTML and Unicode.
"""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from .files import FORMAT_VERSION, Files, read_file


def migrate(description: dict[str, Any], saved: Files, lang: str) -> tuple[dict[str, Any], Files]:
    """Convert the contents of component.json and the other files of a pipeline in this `lang`."""
    version = description["format_version"]
    if version == FORMAT_VERSION:
        return description, saved
    added: dict[str, Any] = {"shown_words": [], "text_columns": [], "parents": {}}
    description = added | {"is_initialized": bool(description.get("prior"))} | description
    if not description["is_initialized"]:
        return description, saved

    files, lexicon = dict(saved), read_file(saved, "lexicon.json", json.loads)
    reader = lexicon.pop("normalizer", {"lang": lang})
    hashes = dict.fromkeys(["trained_on", "unlabelled"], np.zeros(0, np.uint32))
    if version < 2:
        read_file(saved, "vector_index.json", json.loads)  # No checksum shows that it is whole.
        lexicon |= {"vectors_source": None, "common_words": [], "name_phrases": None}
    else:
        hashes["trained_on"] = safetensors.numpy.load(saved["trained_on.safetensors"])["hashes"]
    if version < 3:
        files["terms.safetensors"] = b""
        reader["own_tokens"] = False
    reader.pop("unicode", None)
    reader.pop("parse_html", None)
    files["trained_on.safetensors"] = safetensors.numpy.save(hashes)
    files["sizes.json"] = json.dumps(lexicon.pop("sizes", None)).encode()
    files["lexicon.json"] = json.dumps(lexicon | {"reader": reader}).encode()
    return description, files
