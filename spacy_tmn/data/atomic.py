"""Outputs that appear whole or not at all."""

import glob
import json
import os
import shutil
import stat
import sys
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock

from ..errors import TMNError

_ID_LENGTH = 8
_LOCK = ".in-use.lock"


def check_output(output: str | Path | None, *inputs: str | Path | None) -> None:
    """Refuse to write over an input under any name, a shell's `<` and `>>` included.

    Args:
        output: The file or folder to be replaced, "-" for standard output, or None.
        inputs: Files or folders, "-" for standard input, or None.
    """
    if output is None:
        return
    written = _identify(output, sys.stdout)
    for path in filter(None, inputs):
        is_inside = "-" not in (str(path), str(output)) and (
            Path(path).resolve().is_relative_to(Path(output).resolve())
        )
        if is_inside or (written and written == _identify(path, sys.stdin)):
            name = "to standard output" if str(output) == "-" else output
            raise TMNError(f"Writing {name} would replace the input {path}. Name another output.")


def _identify(path: str | Path, stream: IO[str]) -> tuple[int, int] | None:
    """What tells one regular file from all others. "-" stands for the `stream`."""
    try:
        status = os.fstat(stream.fileno()) if str(path) == "-" else Path(path).stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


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


def copy_other_files(old: Path, new: Path, ours: Collection[str]) -> None:
    """Before `new` replaces the folder `old`, give it the files that a user has put there.

    Args:
        ours: Names of files and folders that an earlier run may have written.
    """
    for path in old.glob("*"):
        target = new / path.name
        if path.is_dir() and target.is_dir() and path.name not in ours:
            copy_other_files(path, target, ours)
        elif not target.exists() and path.name not in ours:
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, target)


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
    """Yield a hidden folder on the file system of `beside`, and remove it afterwards.

    It is locked while in use, so a later run can tell and remove one that a killed run left.
    """
    pattern = f".{glob.escape(beside.name)}.{'[0-9a-f]' * _ID_LENGTH}.tmp"
    for lock in beside.parent.glob(f"{pattern}/{_LOCK}"):
        with suppress(OSError), FileLock(lock, timeout=0):  # Timeout is an OSError.
            shutil.rmtree(lock.parent)
    scratch = beside.parent / f".{beside.name}.{uuid.uuid4().hex[:_ID_LENGTH]}.tmp"
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        raise TMNError(f"Cannot write {beside}: {error.strerror}. Choose another place.") from error
    try:
        with FileLock(scratch / _LOCK):
            yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_json(value: object, path: Path) -> None:
    with atomic_file(path) as new:
        new.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", "utf-8")
