"""The output folder of a run, in which nothing changes unless the whole run succeeds."""

from pathlib import Path
from typing import Any

from spacy.language import Language

from ...data.atomic import check_output, copy_other_files, replace_path, write_json
from ...data.corpus import ENTRIES, Corpus
from ...errors import TMNError
from ...pipeline.loading import MODEL, write_pipeline
from .job import Job

DATA = "training-data"
METRICS = "metrics.json"
_PLAN = "plan.json"
_CONFIG = "config.cfg"
_MARKS = {METRICS: b'"macro_f1"', _PLAN: b'"final_steps"'}
"""What tells the JSON files that we wrote from a user's files of the same names."""


def check_output_dir(output_dir: Path, inputs: list[str | Path | None]) -> None:
    """Refuse to replace what an earlier run did not write."""
    if output_dir.exists() and not output_dir.is_dir():
        raise TMNError(f"Cannot write the folder {output_dir}: a file has that name.")
    model, data = output_dir / MODEL, output_dir / DATA
    for path, ours in [(model, (model / "meta.json").is_file()), (data, Corpus.is_corpus(data))]:
        if path.exists() and not ours and (path.is_file() or any(path.iterdir())):
            raise TMNError(f"Training would replace {path}. Move it, or choose another folder.")
    for path in (output_dir / name for name in _MARKS):
        if path.exists() and not _is_ours(path):
            raise TMNError(f"Training would replace {path}. Move it, or choose another folder.")
    # A converted folder is only read, even if it is the one that an earlier run wrote.
    for path in (model, data):
        check_output(path, *(file for file in inputs if file and not Corpus.is_corpus(file)))


def publish(
    nlp: Language, metrics: dict[str, Any] | None, job: Job, scratch: Path, output_dir: Path
) -> None:
    """Move the results from the run's `scratch` folder into place, the model last."""
    has_data = (scratch / DATA).exists()
    folder = output_dir / DATA if has_data else job.corpus.folder
    nlp.config["paths"].update(
        {split: str(folder / f"{split}.spacy") for split in ("train", "dev")}
    )
    write_pipeline(nlp, scratch / "final", replaces=output_dir / MODEL)
    if has_data:
        copy_other_files(output_dir / DATA, scratch / DATA, ENTRIES)
        replace_path(scratch / DATA, output_dir / DATA)
    copy, previous = output_dir / _CONFIG, output_dir / MODEL / _CONFIG
    # A config.cfg that is not the previous model's is the user's own.
    if not copy.exists() or (previous.exists() and copy.read_bytes() == previous.read_bytes()):
        copy.write_bytes((scratch / "final" / _CONFIG).read_bytes())
    write_json(job.plan.to_dict(), output_dir / _PLAN)
    if metrics is not None:
        write_json(metrics, output_dir / METRICS)
    elif _is_ours(output_dir / METRICS):
        (output_dir / METRICS).unlink()
    replace_path(scratch / "final", output_dir / MODEL)


def _is_ours(path: Path) -> bool:
    return path.is_file() and _MARKS[path.name] in path.read_bytes()
