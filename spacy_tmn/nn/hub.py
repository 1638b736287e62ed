"""Pretrained models' files: from a folder, from the Hugging Face cache, or from the hub."""

import os
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path

from ..errors import TMNError

MODULES_FILE = "modules.json"
"""The file that makes a model one of sentence-transformers."""
WITHOUT_DOWNLOADS = (
    "To work without downloads, train with --embeddings none, and give other commands --teacher "
    'none. In a config, that is embeddings = "none" under [initialize.components.textcat_tmn], '
    'and in Python: nlp.config["initialize"]["components"]["textcat_tmn"] = {"embeddings": "none"}'
)
# On a GPU, transformers would otherwise download compiled kernels and run them.
os.environ.setdefault("USE_HUB_KERNELS", "0")

_USUAL_OWNER = "sentence-transformers"
_TIMEOUT_SECONDS = 10


def full_name(name: str) -> str:
    """The name with the owner that sentence-transformers assumes, if that owner has the model."""
    if "/" in name or Path(name).expanduser().exists() or _cached(name, "config.json"):
        return name
    owned = f"{_USUAL_OWNER}/{name}"
    return owned if find_file(owned, MODULES_FILE) else name


def find_file(name: str, file: str, *, fresh: bool = False) -> Path | None:
    """Find a file of the model `name`, and download it if need be. None if there is no such file.

    The path of a hub's file lies in a folder that is named after the model's revision.

    Args:
        fresh: Ask the hub even if the cache has the answer.
    """
    folder = Path(name).expanduser()
    if folder.exists():
        return folder / file if (folder / file).is_file() else None
    from huggingface_hub import _CACHED_NO_EXIST, errors, hf_hub_download

    try:
        cached = _cached(name, file)
        if cached and not fresh:
            return None if cached is _CACHED_NO_EXIST else Path(str(cached))
        _check_reachable(name, file)
        return Path(hf_hub_download(name, file))
    except Exception as error:  # The hub's client raises types of several libraries.
        if isinstance(error, errors.GatedRepoError):
            raise TMNError(
                f"'{name}' is a gated model. Accept its terms on its Hugging Face page, and log "
                "in with `hf auth login`."
            ) from error
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status == HTTPStatus.NOT_FOUND or isinstance(error, errors.RepositoryNotFoundError):
            return None
        cause = str(error).strip().partition("\n")[0]
        raise TMNError(
            f"'{name}' is no file or folder, its {file} is not in the Hugging Face cache, and the "
            f"hub could not be reached or does not serve it ({cause}) Check the name and the "
            f"network. {WITHOUT_DOWNLOADS}"
        ) from error


def _check_reachable(name: str, file: str) -> None:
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
