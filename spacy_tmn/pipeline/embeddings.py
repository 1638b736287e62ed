"""Finding the frozen vectors that the `embeddings` setting names."""

import gzip
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from numpy.typing import NDArray
from safetensors import safe_open
from spacy.vocab import Vocab
from thinc.api import to_numpy

from ..errors import TMNError
from ..model.hub import download, has_file
from ..runtime.vectors import LoadVectors, PieceVectors, SpelledPieceVectors, Vectors, WordVectors

ENGLISH_EMBEDDINGS = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDINGS = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_UNSEEN_WORDS = 100_000
"""How many words of a word table are kept besides the training words."""

_TRANSFORMER_FILES = ("tokenizer.json", "model.safetensors")
_ENCODER_MARK = "modules.json"
"""The file that makes a model one of sentence-transformers."""
_TABLE_NAMES = (
    "word_embeddings.weight",
    "embed_tokens.weight",
    "tok_embeddings.weight",
    "wte.weight",
    "shared.weight",
    "embedding.weight",
    "embeddings",
)
_CHOICES = (
    "Embeddings can be a Hugging Face model's name or folder, a spaCy pipeline with vectors, a "
    "GloVe, word2vec or fastText file, or 'none', which learns vectors from the training text and "
    'needs no network (--embeddings none, or embeddings = "none" under [initialize]).'
)


def load_embeddings(name: str, *, lang: str, words: Sequence[str]) -> Vectors:
    """Load pretrained vectors. A word table is cut down, but keeps the training `words`."""
    name = default_encoder(name, lang)
    path = Path(name).expanduser()
    if path.is_file():
        return _from_file(path, words)
    if (path / "config.cfg").is_file():
        return from_vocab(spacy.load(path).vocab, words, name)
    if path.is_dir():
        return _from_transformer(path, name)
    if name in spacy.util.get_installed_models():
        return from_vocab(spacy.load(name).vocab, words, name)
    return _from_hub(name)


def from_vocab(vocab: Vocab, words: Sequence[str], name: str) -> WordVectors:
    """Copy a spaCy pipeline's vectors."""
    vectors = vocab.vectors
    if not vectors.size:
        raise TMNError(f"The spaCy pipeline '{name}' has no word vectors. {_CHOICES}")
    if vectors.mode == "floret":
        return WordVectors.from_words(words, to_numpy(vectors.get_batch(list(words))))
    by_row = sorted(vectors.key2row.items(), key=lambda item: item[1])
    entries = ((vocab.strings[key], row) for key, row in by_row if key in vocab.strings)
    return _cut_down(entries, to_numpy(vectors.data), words)


def _from_hub(name: str) -> PieceVectors:
    try:
        folder, revision = download(name, _TRANSFORMER_FILES)
    except Exception as error:  # The hub's client raises types of several libraries.
        cause = str(error).strip().partition("\n")[0]
        raise TMNError(
            f"The embeddings '{name}' are no file, folder or installed pipeline, and the Hugging "
            f"Face hub could not be reached or does not serve them ({cause}) {_CHOICES}"
        ) from error
    return _from_transformer(folder, name, f"{name}@{revision}")


def _from_transformer(folder: Path, name: str, source: str | None = None) -> PieceVectors:
    tokenizer, weights = (folder / file for file in _TRANSFORMER_FILES)
    for path in (tokenizer, weights):
        if not path.is_file():
            raise TMNError(f"The folder '{name}' has no {path.name}. {_CHOICES}")
    try:
        with safe_open(weights, framework="pt") as tensors:
            keys = tensors.keys()
            found = [key for ending in _TABLE_NAMES for key in keys if key.endswith(ending)]
            table = tensors.get_tensor(found[0]).half().numpy()
        parsed = json.loads(tokenizer.read_text(encoding="utf-8"))
        index = json.dumps(parsed, ensure_ascii=False, separators=(",", ":"))
        vectors = SpelledPieceVectors(table, index, source)
        vectors.rows("test")
    except Exception as error:  # safetensors and tokenizers raise plain Exceptions.
        raise TMNError(
            f"Cannot read a tokenizer and an embedding matrix from '{name}' ({error}). {_CHOICES}"
        ) from error
    return vectors


def _from_file(path: Path, words: Sequence[str]) -> WordVectors:
    try:
        vectors = _read_with_gensim(path)
    except (ValueError, EOFError, OSError, IndexError, NotImplementedError) as error:
        raise TMNError(f"Cannot read word vectors from {path} ({error}). {_CHOICES}") from error
    keys, table = list(vectors.index_to_key), vectors.vectors
    # fastText makes a vector for any word from its character n-grams.
    unlisted = [word for word in words if word not in vectors.key_to_index and word in vectors]
    if unlisted:
        keys, table = keys + unlisted, np.concatenate([table, vectors[unlisted]])
    return _cut_down(((key, row) for row, key in enumerate(keys) if key), table, words)


def _read_with_gensim(path: Path) -> Any:
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        first, second = file.readline(1 << 20), file.readline(1 << 20)
    if first.startswith((793712314).to_bytes(4, "little")):  # fastText's magic number
        return load_facebook_vectors(str(path.resolve()))
    header = first.split()
    has_header = len(header) == 2 and all(field.isdigit() for field in header)
    binary = has_header and len(second.split()) != int(header[1]) + 1
    return KeyedVectors.load_word2vec_format(
        str(path.resolve()), binary=binary, no_header=not has_header, unicode_errors="replace"
    )


def _cut_down(
    entries: Iterable[tuple[str, int]], table: NDArray[Any], words: Sequence[str]
) -> WordVectors:
    """Keep one row for each lower-case form, and of unseen words only the first (the commonest)."""
    wanted = {word.lower() for word in words}
    rows: dict[str, int] = {}
    for key, row in entries:
        word = key.lower()
        if key == word if word in rows else word in wanted or len(rows) < MAX_UNSEEN_WORDS:
            rows[word] = row
    return WordVectors.from_words(list(rows), table[list(rows.values())])


def vector_source(embeddings: str | None, vocab: Vocab) -> LoadVectors | None:
    """How to load the frozen vectors, or None if they are to be fitted on the text."""
    if embeddings is None:
        return (lambda words: from_vocab(vocab, words, vocab.lang)) if vocab.vectors.size else None
    if embeddings.lower() == "none":
        return None
    return lambda words: load_embeddings(embeddings, lang=vocab.lang, words=words)


def default_encoder(name: str, lang: str | None) -> str:
    """The model that "auto" stands for in a language. Any other name stays as it is."""
    if name != "auto":
        return name
    return ENGLISH_EMBEDDINGS if lang == "en" else MULTILINGUAL_EMBEDDINGS


def find_teacher(teacher: str | None, embeddings: str | None, lang: str | None) -> str | None:
    """The encoder that `teacher` names. "auto" is the one whose input table the embeddings are."""
    if teacher != "auto":
        return None if (teacher or "none").lower() == "none" else teacher
    if embeddings is None or embeddings.lower() == "none":
        return None
    name = default_encoder(embeddings, lang)
    path = Path(name).expanduser()
    if path.exists() or name in spacy.util.get_installed_models():
        return name if (path / _ENCODER_MARK).is_file() else None
    return name if has_file(name, _ENCODER_MARK) else None
