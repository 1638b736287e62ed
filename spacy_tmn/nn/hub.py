"""Pretrained models' files: from a folder, from the Hugging Face cache, or from the hub."""

from contextlib import suppress
from pathlib import Path

from ..errors import TMNError

MODULES_FILE = "modules.json"
"""The file that makes a model one of sentence-transformers."""
_USUAL_OWNER = "sentence-transformers"
_TIMEOUT_SECONDS = 10


def full_name(name: str) -> str:
    """The name with the owner that sentence-transformers assumes, if that owner has the model."""
    if "/" in name or Path(name).expanduser().exists() or _cached(name, "config.json"):
        return name
    owned = f"{_USUAL_OWNER}/{name}"
    return owned if find_file(owned, MODULES_FILE) else name


def find_file(name: str, file: str) -> Path | None:
    """A file of the model `name`, which is downloaded if need be. None if there is no such file.

    The path of a hub's file lies in a folder that is named after the model's revision.
    """
    folder = Path(name).expanduser()
    if folder.exists():
        return folder / file if (folder / file).is_file() else None
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download

    try:
        cached = _cached(name, file)
        if cached:
            return None if cached is _CACHED_NO_EXIST else Path(str(cached))
        check_reachable(name, file)
        return Path(hf_hub_download(name, file))
    except Exception as error:  # The hub's client raises types of several libraries.
        is_absent = isinstance(error, errors.EntryNotFoundError | errors.RepositoryNotFoundError)
        if is_absent and not isinstance(error, errors.LocalEntryNotFoundError):
            return None
        cause = str(error).strip().partition("\n")[0]
        raise TMNError(
            f"'{name}' is no file or folder, its {file} is not in the Hugging Face cache, and the "
            f"hub could not be reached or does not serve it ({cause}) Check the name and the "
            "network. To work without downloads, use --teacher none, and in training also "
            "--embeddings none."
        ) from error


def check_reachable(name: str, file: str) -> None:
    """Ask the hub once. A download would go on retrying for minutes if it does not answer."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    # The download that follows meets the same answer, and remembers it for offline runs.
    with suppress(errors.EntryNotFoundError):
        get_hf_file_metadata(hf_hub_url(name, file), timeout=_TIMEOUT_SECONDS)


def _cached(name: str, file: str) -> object:
    from huggingface_hub import try_to_load_from_cache

    with suppress(ValueError):  # The name is not one that the hub allows.
        return try_to_load_from_cache(name, file)
    return None
