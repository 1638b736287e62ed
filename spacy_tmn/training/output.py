"""The output folder of a run, in which nothing changes unless the whole run succeeds."""

from pathlib import Path

from spacy.language import Language

from ..atomic import check_output, copy_other_files, replace_path
from ..data.corpus.folder import ENTRIES, Corpus
from ..errors import TMNError
from ..pipeline.loading import MODEL
from ..pipeline.saving import write_pipeline

DATA = "training-data"
_CONFIG = "config.cfg"


def check_output_dir(output_dir: Path, inputs: list[str | Path | None]) -> None:
    """Refuse to replace what an earlier run did not write."""
    if output_dir.exists() and not output_dir.is_dir():
        raise TMNError(f"Cannot write the folder {output_dir}: a file has that name.")
    model, data = output_dir / MODEL, output_dir / DATA
    for path, ours in [(model, (model / "meta.json").is_file()), (data, Corpus.is_corpus(data))]:
        if path.exists() and not ours and (path.is_file() or any(path.iterdir())):
            raise TMNError(f"Training would replace {path}. Move it, or choose another folder.")
    # A converted folder is only read, even if it is the one that an earlier run wrote.
    for path in (model, data):
        check_output(path, *(file for file in inputs if file and not Corpus.is_corpus(file)))


def publish(nlp: Language, scratch: Path, output_dir: Path) -> None:
    """Move the results from the run's `scratch` folder into place, the model last."""
    has_data = (scratch / DATA).exists()
    if has_data:
        splits = {split: str(output_dir / DATA / f"{split}.spacy") for split in ("train", "dev")}
        nlp.config["paths"].update(splits)
    write_pipeline(nlp, scratch / "final", replaces=output_dir / MODEL)
    if has_data:
        copy_other_files(output_dir / DATA, scratch / DATA, ENTRIES)
        replace_path(scratch / DATA, output_dir / DATA)
    copy, previous = output_dir / _CONFIG, output_dir / MODEL / _CONFIG
    # A config.cfg that is not the previous model's is the user's own.
    if not copy.exists() or (previous.exists() and copy.read_bytes() == previous.read_bytes()):
        copy.write_bytes((scratch / "final" / _CONFIG).read_bytes())
    replace_path(scratch / "final", output_dir / MODEL)
