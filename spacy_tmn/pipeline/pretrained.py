"""Finding the word vectors and the sentence encoder that the config names."""

import gzip
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import spacy
from numpy.typing import NDArray
from safetensors import safe_open
from spacy.vocab import Vocab
from thinc.api import to_numpy

from ..display.progress import Log
from ..errors import TMNError
from ..nn.device import one_thread
from ..nn.hub import MODULES_FILE, find_file, full_name
from ..runtime.vectors import PieceVectors, SpelledPieceVectors, Vectors, WordVectors
from ..training.dataset import Dataset
from ..training.fit import complete
from ..training.plan import Plan
from ..training.settings import Recipe
from ..training.teacher.encoder import CachedEncoder

ENGLISH_EMBEDDINGS = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDINGS = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MAX_UNSEEN_WORDS = 100_000
"""How many words of a word table are kept besides the training words."""

_TRANSFORMER_FILES = ("tokenizer.json", "model.safetensors")
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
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
    if not path.is_dir() and name in spacy.util.get_installed_models():
        return from_vocab(spacy.load(name).vocab, words, name)
    return _from_transformer(full_name(name))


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


def _from_transformer(name: str) -> PieceVectors:
    """Load the input table of a model in a folder or on the hub."""
    from tokenizers import Tokenizer

    listing, inner = None, ""
    if not find_file(name, _TRANSFORMER_FILES[0]) and (listing := find_file(name, MODULES_FILE)):
        inner = json.loads(listing.read_bytes())[0]["path"]  # It keeps its files in a folder.
    tokenizer, weights = (
        find_file(name, Path(inner, file).as_posix()) for file in _TRANSFORMER_FILES
    )
    if not (tokenizer and weights):
        raise TMNError(f"'{name}' has no {_TRANSFORMER_FILES[bool(tokenizer)]}. {_CHOICES}")
    folder = Path(name).expanduser()
    source = None if folder.is_dir() else f"{name}@{(listing or weights).parent.name}"
    try:
        with safe_open(weights, framework="pt") as tensors:
            keys = tensors.keys()
            found = [key for ending in _TABLE_NAMES for key in keys if key.endswith(ending)]
            table = tensors.get_tensor(found[0]).half().numpy()
        index = Tokenizer.from_file(str(tokenizer)).to_str()  # With all that an old file omits.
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
    try:
        from gensim.models import KeyedVectors
        from gensim.models.fasttext import load_facebook_vectors
    except ImportError as error:
        raise TMNError("a file of vectors needs gensim, which is not installed") from error

    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        first, second = file.readline(1 << 20), file.readline(1 << 20)
    if first.startswith(_FASTTEXT_MAGIC):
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


def find_embeddings(embeddings: str | None, vocab: Vocab, words: Sequence[str]) -> Vectors | None:
    """The vectors for the setting `embeddings`, or None if they are to be fitted on the texts."""
    if embeddings is None:
        return from_vocab(vocab, words, vocab.lang) if vocab.vectors.size else None
    return (
        None
        if embeddings.lower() == "none"
        else load_embeddings(embeddings, lang=vocab.lang, words=words)
    )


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
    if name in spacy.util.get_installed_models():
        return None
    return name if find_file(full_name(name), MODULES_FILE) else None


def choose_encoder(settings: Recipe, lang: str | None) -> Recipe:
    """Fill in `encoder`, and `teach` too unless the plan is to decide it."""
    sentence, saved = settings.model.sentence, settings.saved
    teacher = settings.teacher or ("auto" if sentence else "none")
    teacher = "none" if teacher.lower() == "none" else teacher
    if sentence:
        encoder: str | None = default_encoder(sentence.name, lang)
    elif not settings.model.has_tok2vec:
        embeddings = saved.lexicon.vectors.model_name if saved else settings.embeddings
        encoder = find_teacher(teacher, embeddings, lang)
    elif teacher in ("auto", "none"):
        encoder = None
    else:
        raise TMNError(
            "A model with a transformer or tok2vec takes no teacher. Use --teacher none."
        )
    teach = settings.teach if settings.teach is not None or teacher == "auto" else teacher != "none"
    return replace(settings, teacher=teacher, encoder=encoder, teach=teach)


def add_pretrained(
    data: Dataset, plan: Plan, vocab: Vocab, log: Log
) -> tuple[Dataset, Plan, CachedEncoder | None]:
    """Load the word vectors and `complete` the dataset. Also returns the encoder that was used."""
    settings, sentence = plan.settings, plan.settings.model.sentence
    if settings.saved:
        vectors: Vectors | None = settings.saved.lexicon.vectors
    else:
        words = data.corpus.select(plan.rows & data.is_real).words
        words = sorted(filter(data.whitelist.is_shared, words))  # A word table would store them.
        vectors = find_embeddings(settings.embeddings, vocab, words)
    prompt = sentence.prompt if sentence else settings.teacher_prompt
    encoder = (
        CachedEncoder(settings.encoder, settings.device, log, prompt) if settings.encoder else None
    )
    with one_thread(numpy_too=True):
        return *complete(replace(data, word_vectors=vectors), plan, encoder), encoder
