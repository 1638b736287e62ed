"""Brings the files of an older format up to today's. No other code knows of those formats.

An older model keeps what its weights were fitted with: spaCy's tokens, the kind of its word
pieces, and its way of naming topics. It takes today's cleaning of HTML and Unicode, and
today's way of choosing passages if it left any out.
"""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from .files import FORMAT_VERSION, Files, read_file

_SHORT_WORDS = 25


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
    if reader.get("boilerplate"):
        has_short_texts = _had_short_texts(files["terms.safetensors"])
        reader["boilerplate"] |= {"stop_words": [], "has_short_texts": has_short_texts}
    reader["corrects_slips"] = False
    reader.pop("unicode", None)
    reader.pop("parse_html", None)
    n_labels = len(description["labels"])
    _add_arrays(files, "terms.safetensors", bias=np.zeros(n_labels, np.float32))
    _add_arrays(files, "sentence_head.safetensors", adds_novelty=np.array([True]))
    files["trained_on.safetensors"] = safetensors.numpy.save(hashes)
    files["sizes.json"] = json.dumps(lexicon.pop("sizes", None)).encode()
    files["lexicon.json"] = json.dumps(lexicon | {"reader": reader}).encode()
    return description, files


def _add_arrays(files: dict[str, bytes], name: str, **arrays: Any) -> None:
    if files.get(name):
        files[name] = safetensors.numpy.save(safetensors.numpy.load(files[name]) | arrays)


def _had_short_texts(terms_file: bytes) -> bool:
    """Tell from how common its terms were whether a model was trained on short texts."""
    if not terms_file:
        return True
    terms = safetensors.numpy.load(terms_file)
    is_word = terms["keys"] <= len(terms["words"].tobytes().split())
    return bool(np.exp(1 - terms["idf"][is_word]).sum() < _SHORT_WORDS)
