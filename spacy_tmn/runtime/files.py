"""The files of a saved model, as names and bytes, with their format version and checksums."""

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..errors import TMNError

Files = Mapping[str, bytes]

FORMAT_VERSION = 4
DESCRIPTION_FILE = "component.json"
REMEDY = "Copy the saved pipeline again, or train it anew."


def seal(description: Mapping[str, Any], others: Files) -> dict[str, bytes]:
    """Add component.json to the `others`. It gets the format version and their checksums."""
    checksums = {name: zlib.crc32(data) for name, data in others.items()}
    sealed = {"format_version": FORMAT_VERSION, **description, "checksums": checksums}
    return {DESCRIPTION_FILE: json.dumps(sealed, indent=2).encode(), **others}


def unseal(files: Files) -> dict[str, Any]:
    """Read component.json, and check that the other files are those that were saved with it."""
    description = read_file(files, DESCRIPTION_FILE, lambda data: dict(json.loads(data)))
    version, checksums = description.get("format_version"), description.get("checksums", {})
    if not (isinstance(version, int) and isinstance(checksums, dict)):
        raise TMNError(f"The saved file {DESCRIPTION_FILE} is damaged. {REMEDY}")
    if version > FORMAT_VERSION:
        raise TMNError(
            f"This pipeline was saved in format version {version}, and this release of "
            f"spacy_tmn reads up to version {FORMAT_VERSION}. Upgrade spacy_tmn."
        )
    for name, expected in checksums.items():
        if read_file(files, name, zlib.crc32) != expected:
            raise TMNError(
                f"The saved file {name} is truncated or damaged, or comes from another model: "
                f"its checksum is not the one that was saved. {REMEDY}"
            )
    return description


def read_file(files: Files, name: str, parse: Callable[[bytes], Any]) -> Any:
    """Parse one of the files, and name it in the error if that fails."""
    if name not in files:
        raise TMNError(f"The saved component has no file {name}. {REMEDY}")
    try:
        return parse(files[name])
    except Exception as error:  # safetensors raises a plain Exception.
        raise TMNError(
            f"The saved file {name} is truncated or damaged ({error}). {REMEDY}"
        ) from error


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
