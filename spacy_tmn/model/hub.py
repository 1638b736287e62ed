"""Files from the Hugging Face hub: from its cache, or else without a long wait."""

from collections.abc import Sequence
from pathlib import Path

_TIMEOUT_SECONDS = 10


def download(name: str, files: Sequence[str]) -> tuple[Path, str]:
    """The folder that holds these `files` of the model `name`, and the model's revision.

    Raises whatever the hub's client does.
    """
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = [try_to_load_from_cache(name, file) for file in files]
    if not all(isinstance(path, str) for path in paths):
        check_reachable(name, files[0])
        paths = [hf_hub_download(name, file) for file in files]
    folder = Path(str(paths[0])).parent
    return folder, folder.name


def is_cached(name: str, file: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(name, file), str)


def has_file(name: str, file: str) -> bool:
    """Whether a model has a file, as far as the cache and the hub can tell."""
    try:
        if not is_cached(name, file):
            check_reachable(name, file)
    except Exception:  # The hub's client raises types of several libraries.
        return False
    return True


def check_reachable(name: str, file: str) -> None:
    """Ask the hub once. A download would go on retrying for minutes if it does not answer."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    get_hf_file_metadata(hf_hub_url(name, file), timeout=_TIMEOUT_SECONDS)
