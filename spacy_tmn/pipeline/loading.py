"""Loading a pipeline onto a device, and saving one without harm to what is already there."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, cast

import spacy
import srsly
import torch
from spacy.language import Language
from spacy.pipeline import TrainablePipe
from thinc.api import require_gpu, use_ops
from thinc.compat import has_cupy

from ..data.atomic import atomic_dir, copy_other_files
from ..errors import TMNError
from ..nn.device import find_device
from ..runtime.text import looks_like_identifier
from .shim import get_shim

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
    if gpu_id < 0 or nlp is model:
        return nlp
    if needs_cupy(nlp.config):
        with use_device(gpu_id, nlp.config):
            return load_pipeline(model)
    move_pipeline(nlp, gpu_id)
    return nlp


def move_pipeline(nlp: Language, gpu_id: int) -> None:
    """Move the TMN components' networks to a GPU, which needs no CuPy."""
    for name, pipe in nlp.pipeline:
        if gpu_id >= 0 and nlp.get_pipe_meta(name).factory in FACTORIES:
            get_shim(cast(TrainablePipe, pipe).model).to_device("gpu", gpu_id)


@contextmanager
def use_device(gpu_id: int, config: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Set Thinc's device, in this thread and until the block ends.

    Args:
        gpu_id: A GPU's number, or -1 for the CPU, whatever Thinc was told before.
        config: The pipeline's config. Thinc uses the GPU only for one with a transformer.
    """
    with ExitStack() as stack:
        stack.enter_context(use_ops("cpu"))
        if gpu_id >= 0:
            stack.enter_context(torch.cuda.device(find_device(gpu_id)))
            if config is not None and needs_cupy(config):
                _check_cupy()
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
    # spaCy saves every token that it has seen, in training and in calibration.
    strings = folder / "vocab" / "strings.json"
    kept = [
        string
        for string in srsly.read_json(strings)
        if not looks_like_identifier(string) or nlp.vocab.strings[string] in nlp.vocab.vectors
    ]
    srsly.write_json(strings, kept)
    dropped = set(_component_names(replaces)) - set(nlp.component_names)
    copy_other_files(replaces, folder, {*dropped, TOK2VEC_FILE})


def _component_names(folder: Path) -> list[str]:
    try:
        return srsly.read_json(folder / "meta.json")["components"]
    except (ValueError, KeyError, TypeError):
        return []
