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
    """CRC-32, which catches accidents and hardly slows loading."""
    return zlib.crc32(data)


def verify_checksums(files: Files, checksums: Mapping[str, int]) -> None:
    for name, expected in checksums.items():
        if read_file(files, name, checksum) != expected:
            raise TMNError(
                f"The saved file {name} is truncated or damaged, or comes from another model: "
                f"its checksum is not the one that was saved. {REMEDY}"
            )


def read_folder(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in folder.glob("*.*") if file.is_file()}


def write_folder(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, data in files.items():
        (folder / name).write_bytes(data)
