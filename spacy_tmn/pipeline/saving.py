"""Saving results without harm to what is already there."""

import shutil
from pathlib import Path

from spacy.language import Language

from ..atomic import atomic_dir
from ..errors import TMNError


def save_pipeline(nlp: Language, output: str | Path) -> None:
    """Write the pipeline whole or not at all, and over nothing but another pipeline."""
    output = Path(output)
    if (output / "model-best").is_dir():  # As `load_pipeline` reads it.
        output /= "model-best"
    is_pipeline = (output / "meta.json").is_file() and (output / "config.cfg").is_file()
    if output.is_dir() and any(output.iterdir()) and not is_pipeline:
        raise TMNError(f"Saving would replace {output}, which is no pipeline. Name a new folder.")
    with atomic_dir(output) as folder:
        nlp.to_disk(folder)
        # Whatever else lies there, such as a README, is the user's.
        for path in output.glob("*"):
            if not (folder / path.name).exists():
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, folder / path.name)
