"""The files of a saved component, as names and bytes."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..errors import TMNError

Files = Mapping[str, bytes]


REMEDY = "Copy the saved pipeline again, or train it anew."


def read_file(files: Files, name: str, parse: Callable[[bytes], Any]) -> Any:
    if name not in files:
        raise TMNError(f"The saved component has no file {name}. {REMEDY}")
    try:
        return parse(files[name])
    except Exception as error:  # safetensors raises a plain Exception.
        raise TMNError(
            f"The saved file {name} is truncated or damaged ({error}). {REMEDY}"
        ) from error


def checksum(data: bytes) -> int:
    """The CRC-32, which detects accidental damage and is quick enough for loading."""
    return zlib.crc32(data)


def verify_checksums(files: Files, checksums: Mapping[str, int]) -> None:
    for name, expected in checksums.items():
        if read_file(files, name, checksum) != expected:
            raise TMNError(
                f"The saved file {name} is truncated or damaged, or comes from another model: "
                f"its checksum is not the one that was saved. {REMEDY}"
            )


def read_folder(folder: Path) -> dict[str, bytes]:
    files = (file for file in folder.rglob("*.*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def write_folder(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        if not (folder / name).resolve().is_relative_to(folder.resolve()):
            raise TMNError(f"The saved file {name} lies outside the component. {REMEDY}")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
