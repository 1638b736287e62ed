"""The files of the public data sets: where they come from, and proof that they are intact."""

import csv
import os
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import pooch

from ...errors import TMNError

LOCAL_COPY = "SPACY_TMN_DATA"


class RemoteFile(NamedTuple):
    file: str
    sha256: str
    url: str


def remote_files(name: str) -> list[RemoteFile]:
    lines = resources.files(__package__).joinpath("sources.tsv").read_text("utf-8").splitlines()
    files = [RemoteFile(**row) for row in csv.DictReader(lines, delimiter="\t")]
    return [remote for remote in files if remote.file.startswith(f"{name}/")]


def default_data_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spacy-tmn"


def obtain(name: str, data_dir: Path | None, log: Callable[[str], None] | None = None) -> Path:
    """The folder that holds a data set's files, each checked against its SHA-256.

    They come from the folder in SPACY_TMN_DATA if that is set. Otherwise, those that are
    missing from `data_dir` or damaged are downloaded.
    """
    local_copy = os.environ.get(LOCAL_COPY)
    root = Path(local_copy or data_dir or default_data_dir()).expanduser()
    pooch.get_logger().setLevel("WARNING")  # `log` reports the downloads.
    for remote in remote_files(name):
        path = root / remote.file
        if path.is_file() and pooch.file_hash(str(path)) == remote.sha256:
            continue
        if local_copy:
            fault = "does not have the expected SHA-256" if path.exists() else "is missing"
            raise TMNError(
                f"{path} {fault}. Copy it from {remote.url}, or unset {LOCAL_COPY} to download it."
            )
        if log:
            log(f"Downloading {remote.url}")
        try:
            pooch.retrieve(remote.url, remote.sha256, path.name, path.parent)
        except (OSError, ValueError) as error:
            cause = error if isinstance(error, OSError) else "it does not have the expected SHA-256"
            remedy = f"Try again, or set {LOCAL_COPY} to a folder that holds {remote.file}."
            raise TMNError(f"Cannot download {remote.url}: {cause}. {remedy}") from error
    return root / name
