"""Loading a pipeline onto a device, and saving one without harm to what is already there."""

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import spacy
import srsly
import torch
from spacy.language import Language
from spacy.vocab import Vocab
from thinc.api import require_gpu, use_ops
from thinc.compat import cupy, has_cupy

from ..data.atomic import atomic_dir, copy_other_files
from ..errors import TMNError
from ..nn.device import chosen_device, find_device

FACTORIES = ("textcat_tmn", "textcat_tmn_multilabel")
TOK2VEC_FILE = "tok2vec.bin"
MODEL = "model-best"
"""The pipeline's folder in the output of training."""


def load_pipeline(model: str | Path | Language) -> Language:
    """Load a pipeline by folder or package name, with a short message if that fails."""
    if isinstance(model, Language):
        return model
    best = Path(model) / MODEL
    try:
        return spacy.load(best if best.is_dir() else model)
    except TMNError:
        raise
    except Exception as error:  # A damaged file can fail in any of spaCy's readers.
        cause = str(error).strip() or type(error).__name__
        raise TMNError(
            f"Cannot load the pipeline {model}: {cause} Give a folder made by `spacy-tmn train`, "
            "and check that it was copied whole."
        ) from error


def load_on_device(model: str | Path | Language, gpu_id: int) -> Language:
    """Load a pipeline for a GPU, or for the CPU with -1. A loaded one stays where it is."""
    with use_device(gpu_id):
        nlp = load_pipeline(model)
    if gpu_id >= 0 and nlp is not model and needs_cupy(nlp.config):
        with use_device(gpu_id, nlp.config):
            return load_pipeline(model)
    return nlp


@contextmanager
def use_device(gpu_id: int, config: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Load and train on a device, in this thread and until the block ends.

    Args:
        gpu_id: A GPU's number, or -1 for the CPU, whatever Thinc was told before.
        config: The pipeline's config. Thinc uses the GPU only for one with a transformer.
    """
    device = find_device(gpu_id)
    with ExitStack() as stack:
        stack.enter_context(use_ops("cpu"))
        stack.callback(chosen_device.reset, chosen_device.set(device))
        if gpu_id >= 0:
            stack.enter_context(torch.cuda.device(device))
        if gpu_id >= 0 and config is not None and needs_cupy(config):
            _check_cupy()
            # spaCy has CuPy allocate through torch, on whichever device Thinc has by then.
            stack.callback(cupy.cuda.set_allocator, cupy.cuda.get_allocator())
            require_gpu(gpu_id)
        yield


def needs_cupy(config: Mapping[str, Any]) -> bool:
    """Whether a pipeline has a transformer, or listens to one: Thinc moves those with CuPy."""
    for block in config.get("components", {}).values():
        tok2vec = block.get("model", {}).get("tok2vec") or {}
        if "transformer" in f"{block.get('factory')} {tok2vec.get('@architectures')}".lower():
            return True
    return False


def _check_cupy() -> None:
    if not has_cupy:
        cuda = (torch.version.cuda or "13").partition(".")[0]
        raise TMNError(
            "A transformer on a GPU needs CuPy, which is not installed or cannot find CUDA's "
            f'libraries. This brings both: pip install "cupy-cuda{cuda}x[ctk]"'
        )


def device_of(model: object, nlp: Language, gpu_id: int) -> AbstractContextManager[None]:
    """The block in which to run the `nlp` that `load_on_device` made of `model`."""
    return use_device(gpu_id, nlp.config) if isinstance(model, str | Path) else nullcontext()


def save_pipeline(nlp: Language, output: str | Path) -> None:
    """Write the pipeline whole or not at all, and over nothing but another pipeline."""
    output = Path(output)
    if (output / MODEL).is_dir():  # As `load_pipeline` reads it.
        output /= MODEL
    is_pipeline = (output / "meta.json").is_file() and (output / "config.cfg").is_file()
    if output.is_dir() and any(output.iterdir()) and not is_pipeline:
        raise TMNError(f"Saving would replace {output}, which is no pipeline. Name a new folder.")
    with atomic_dir(output) as folder:
        write_pipeline(nlp, folder, replaces=output)


def write_pipeline(nlp: Language, folder: Path, *, replaces: Path) -> None:
    """Write a pipeline into a new `folder`, with the user's files from the one it `replaces`."""
    nlp.to_disk(folder)
    dropped = set(_component_names(replaces)) - set(nlp.component_names)
    copy_other_files(replaces, folder, {*dropped, TOK2VEC_FILE})


def _without_tokens(save: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a method that saves a pipeline, so that one with a TMN component saves no token.

    spaCy's vocabulary keeps every token that it has met, a password as well as a word, and has no
    way to forget one. Nothing needs them saved, since the next Doc brings its own.
    """

    @functools.wraps(save)
    def wrapped(nlp: Language, *args: Any, **keywords: Any) -> Any:
        if any(getattr(pipe, "is_tmn", False) for _, pipe in nlp.components):
            nlp = copy.copy(nlp)
            nlp.vocab = _copy_vocab(nlp)
        return save(nlp, *args, **keywords)

    return wrapped


def _copy_vocab(nlp: Language) -> Vocab:
    """Copy a vocabulary's vectors and tables, and those strings that do not come from tokens."""
    vocab: Any = nlp.vocab
    of_tokens = {
        key
        for token in vocab
        for key in (token.orth, token.lower, token.norm, token.shape, token.prefix, token.suffix)
    }
    pipes = (pipe for _, pipe in nlp.components)
    labels = {label for pipe in pipes for label in getattr(pipe, "labels", ())}
    copied: Any = Vocab(lookups=vocab.lookups)
    copied._vectors = vocab.vectors  # The public setter would add all strings again.
    has_vector = getattr(vocab.vectors, "key2row", {})
    for string in vocab.strings:
        key = vocab.strings[string]
        if key not in of_tokens or key in has_vector or string in labels:
            copied.strings.add(string)
    return copied


Language.to_disk = _without_tokens(Language.to_disk)  # type: ignore[method-assign]
Language.to_bytes = _without_tokens(Language.to_bytes)  # type: ignore[method-assign]


def _component_names(folder: Path) -> list[str]:
    try:
        return srsly.read_json(folder / "meta.json")["components"]
    except (ValueError, KeyError, TypeError):
        return []
