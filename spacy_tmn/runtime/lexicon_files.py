"""A lexicon and its vectors as files."""

import json
from dataclasses import asdict
from typing import Any

import safetensors.numpy

from ..errors import TMNError
from ..vocab.lexicon import Lexicon
from ..vocab.normalize import Normalizer
from ..vocab.vectors import VECTOR_KINDS
from .files import REMEDY, Files, read_file

LEXICON_FILE = "lexicon.json"
_FORMAT_1_NORMALIZER = {"unicode": False}


def save_lexicon(lexicon: Lexicon, sizes: dict[str, int]) -> dict[str, bytes]:
    """The files by name. The network's `sizes` are kept beside the word lists."""
    vectors = lexicon.vectors
    description = {
        "sizes": sizes,
        "vectors": vectors.kind,
        "vectors_source": vectors.source,
        "normalizer": asdict(lexicon.normalizer),
        "words": lexicon.words,
        "characters": lexicon.characters,
        "topic_words": lexicon.topic_words,
        "common_words": lexicon.common_words,
        "name_phrases": lexicon.name_phrases,
    }
    arrays: dict[str, Any] = {
        "table": vectors.table,
        "scales": vectors.scales,
        "centre": lexicon.centre,
    }
    return {
        LEXICON_FILE: json.dumps(description).encode(),
        "vectors.safetensors": safetensors.numpy.save(arrays),
        "vector_index.json": vectors.index.encode(),
    }


def load_lexicon(files: Files) -> tuple[Lexicon, dict[str, int]]:
    """The lexicon, and the sizes that were saved with it."""
    description = read_file(files, LEXICON_FILE, json.loads)
    arrays = read_file(files, "vectors.safetensors", safetensors.numpy.load)
    index = read_file(files, "vector_index.json", _valid_json)
    try:
        source, scales = description.get("vectors_source"), arrays.get("scales")
        lexicon = Lexicon(
            words=description["words"],
            characters=description["characters"],
            topic_words=description["topic_words"],
            vectors=VECTOR_KINDS[description["vectors"]](arrays["table"], index, source, scales),
            normalizer=Normalizer(**description.get("normalizer", _FORMAT_1_NORMALIZER)),
            common_words=description.get("common_words", ()),
            name_phrases=description.get("name_phrases"),
            centre=arrays["centre"],
        )
        sizes = description["sizes"]
        expected = sizes["n_words"], sizes["n_topic_words"]
    except (KeyError, TypeError) as error:
        raise TMNError(f"The saved lexicon or its vectors lack {error}. {REMEDY}") from error
    if (len(lexicon.words), len(lexicon.topic_words)) != expected:
        raise TMNError(f"The word lists in {LEXICON_FILE} do not have their saved sizes. {REMEDY}")
    return lexicon, sizes


def _valid_json(data: bytes) -> str:
    text = data.decode()
    json.loads(text)
    return text
