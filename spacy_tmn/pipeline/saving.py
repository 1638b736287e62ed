"""Saving a pipeline without harm to what is already there."""

from pathlib import Path

import srsly
from spacy.language import Language

from ..data.atomic import atomic_dir, copy_other_files
from ..errors import TMNError
from ..runtime.text import looks_like_identifier
from .loading import MODEL
from .serialize import TOK2VEC_FILE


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
