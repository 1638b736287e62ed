"""Outputs that appear whole or not at all, and never replace an input or a person's labels."""

import errno
import glob
import json
import os
import shutil
import stat
import sys
import uuid
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from filelock import FileLock

from ..errors import TMNError
from .columns import name_key
from .formats import open_raw
from .options import ReadOptions
from .source import peek
from .table import TABLE_SUFFIXES, is_corpus

_ID_LENGTH = 8
_LOCK = ".in-use.lock"
_SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".jsonl", ".ndjson", ".parquet")


def check_output(
    output: str | Path | None, *inputs: str | Path | None, keeps_labels: bool = False
) -> None:
    """Refuse to write over an input, a read-only file, or a table that holds a person's labels.

    An input is recognised under any name, and behind a shell's `<` and `>>`.

    Args:
        output: The file or folder to be replaced, "-" for standard output, or None.
        inputs: Files or folders, "-" for standard input, or None.
        keeps_labels: Whether the caller itself makes sure that no label in the output is lost.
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
        if "-" not in (str(path), str(output)) and _would_be_read(Path(output), Path(path)):
            raise TMNError(
                f"{output} lies in the input folder, where the next run would read it. "
                "Name an output outside."
            )
    if str(output) != "-" and (file := Path(output)).is_file():
        _check_writable(file)
        if not keeps_labels and file.suffix.lower() in _SHEET_SUFFIXES and _may_hold_labels(file):
            raise TMNError(
                f"{output} may hold labels that a person has filled in, which would be lost. "
                "Name another output, or delete that file first."
            )


def _would_be_read(output: Path, folder: Path) -> bool:
    """Tell whether an output would become one of the tables of an input folder."""
    holds_tables = folder.is_dir() and not (is_corpus(folder) or (folder / "config.cfg").exists())
    is_table = output.suffix.lower() in ("", *TABLE_SUFFIXES)
    return holds_tables and is_table and output.resolve().is_relative_to(folder.resolve())


def _check_writable(path: Path) -> None:
    if not (os.access(path, os.W_OK) and path.stat().st_mode & stat.S_IWUSR):
        raise TMNError(f"{path} is read-only. Make it writable, or name another output.")


def _may_hold_labels(path: Path) -> bool:
    """Tell whether a table has texts and labels, or is predictions with an added column."""
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            open_raw(path, ReadOptions(header_rows=1)) as (_, raw, _),
        ):
            rows = [fields for _, fields in peek(raw.rows)[0]]
    except TMNError:
        with path.open("rb") as file:  # A workbook may only be locked with a password.
            return path.suffix.lower() == ".xlsx" or b"label" in file.readline().lower()
    names = [name_key(column) for row in rows for column in row]
    if any(name.endswith("predicted_labels") for name in names):
        return not all("predicted_" in name_key(list(row)[-1]) for row in rows if row)
    return "text" in names and not {"label", "labels"}.isdisjoint(names)


def _identify(path: str | Path, stream: IO[str]) -> tuple[int, int] | None:
    """Return a regular file's device and inode, or None. The path "-" stands for the `stream`."""
    try:
        status = os.fstat(stream.fileno()) if str(path) == "-" else Path(path).stat()
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` if the block succeeds, with the same mode."""
    if path.is_dir():
        raise TMNError(f"Cannot write {path}: it is a folder. Give the name of a file.")
    if path.exists() and not path.is_file():
        yield path  # A device or a pipe, such as /dev/stdout, must not be replaced.
        return
    path = path.resolve()
    with scratch_dir(path) as scratch:
        new = scratch / path.name
        try:
            yield new
            with new.open("r+b") as file:
                os.fsync(file)  # Or a power cut could leave an empty file in place of the old one.
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EFBIG):
                raise
            raise TMNError(f"Cannot write {path}: {error.strerror}. Free some space.") from None
        if path.exists():
            _check_writable(path)
            shutil.copymode(path, new)
        try:
            new.replace(path)
        except PermissionError:  # Windows does not replace a file that is open.
            kept = new.replace(path.with_stem(f"{path.stem}-{uuid.uuid4().hex[:_ID_LENGTH]}"))
            raise TMNError(
                f"Cannot replace {path}, which may be open in another program. "
                f"The result is in {kept} instead."
            ) from None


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
            if path.is_dir() == new.is_dir():
                shutil.copymode(path, new)
            path.rename(old)
        new.rename(path)
    except BaseException:
        if old.exists() and not path.exists():
            old.rename(path)
        raise


@contextmanager
def scratch_dir(beside: Path) -> Iterator[Path]:
    """Yield a hidden folder on the file system of `beside`, and remove it afterwards.

    The folder is locked while in use. One without a lock was left by a killed run, and is removed.
    """
    pattern = f".{glob.escape(beside.name)}.{'[0-9a-f]' * _ID_LENGTH}.tmp"
    for lock in beside.parent.glob(f"{pattern}/{_LOCK}"):
        with suppress(OSError):  # A lock that is still held raises Timeout, an OSError.
            with FileLock(lock, timeout=0):
                pass  # Windows cannot remove the folder while its lock is open.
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


def write_text(text: str, path: Path) -> None:
    with atomic_file(path) as new:
        new.write_text(text, "utf-8")


def write_json(value: object, path: Path) -> None:
    write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", path)
