"""The files of the public data sets: where they come from, and proof that they are intact."""

import csv
import hashlib
import http.client
import os
import shutil
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from ...atomic import atomic_file
from ...errors import TMNError

LOCAL_COPY = "SPACY_TMN_DATA"
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RemoteFile:
    file: str
    sha256: str
    url: str

    def is_at(self, path: Path) -> bool:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256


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
    for remote in remote_files(name):
        path = root / remote.file
        if remote.is_at(path):
            continue
        if local_copy:
            fault = "does not have the expected SHA-256" if path.exists() else "is missing"
            raise TMNError(
                f"{path} {fault}. Copy it from {remote.url}, or unset {LOCAL_COPY} to download it."
            )
        if log:
            log(f"Downloading {remote.url}")
        _download(remote, path)
    return root / name


def _download(remote: RemoteFile, path: Path) -> None:
    remedy = f"Try again, or set {LOCAL_COPY} to a folder that holds {remote.file}."
    with atomic_file(path) as new:
        try:
            with (
                urllib.request.urlopen(remote.url, timeout=_TIMEOUT_SECONDS) as response,
                new.open("wb") as file,
            ):
                shutil.copyfileobj(response, file)
        except (OSError, http.client.HTTPException) as error:
            raise TMNError(f"Cannot download {remote.url}: {error}. {remedy}") from error
        if not remote.is_at(new):
            raise TMNError(f"{remote.url} does not have the expected SHA-256. {remedy}")
