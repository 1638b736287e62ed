"""Outputs that appear whole or not at all."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import TMNError


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block succeeds."""
    if path.is_dir():
        raise TMNError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if path.exists() and not path.is_file():
        yield path  # A device or a pipe, such as /dev/stdout, must not be replaced.
        return
    path = path.resolve()
    with scratch_dir(path) as scratch:
        yield scratch / path.name
        (scratch / path.name).replace(path)


@contextmanager
def atomic_dir(path: Path) -> Iterator[Path]:
    """Yield an empty folder, which replaces all of `path` if the block succeeds."""
    if path.is_file():
        raise TMNError(f"Cannot write the folder {path}: a file has that name. Choose another.")
    path = path.resolve()
    with scratch_dir(path) as scratch:
        new = scratch / "new"
        new.mkdir()
        yield new
        replace_path(new, path)


def replace_path(new: Path, path: Path) -> None:
    """Move a file or folder over another. `new` must lie in a `scratch_dir`."""
    old = new.with_name(f"{new.name}.replaced")
    try:
        if path.exists():
            path.rename(old)
        new.rename(path)
    except BaseException:
        if old.exists() and not path.exists():
            old.rename(path)
        raise


@contextmanager
def scratch_dir(beside: Path) -> Iterator[Path]:
    """Yield a hidden folder on the file system of `beside`, and remove it afterwards."""
    scratch = beside.parent / f".{beside.name}.{uuid.uuid4().hex[:8]}.tmp"
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise TMNError(f"Cannot write {beside}: {error.strerror}. Choose another place.") from error
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def check_output(output: str | Path | None, *inputs: str | Path | None) -> None:
    """Refuse to write a result over a file that it is made from."""
    if output and any(Path(output).resolve() == Path(file).resolve() for file in inputs if file):
        raise TMNError(f"Writing {output} would replace the input. Name another output file.")
