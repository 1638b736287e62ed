"""Getting a data set by its name."""

from collections.abc import Callable
from pathlib import Path

from ..data.datasets.download import obtain
from ..data.datasets.public import PUBLIC_SETS, SAMPLE
from ..errors import TMNError


def fetch(
    name: str, *, data_dir: str | Path | None = None, log: Callable[[str], None] | None = None
) -> Path:
    """Download a public data set unless it is at hand, verify it, and return where it is.

    Args:
        name: A public set, or "sample" for sample.jsonl in `data_dir`.
        data_dir: Where downloads are kept. By default, in the user's cache folder.
        log: Called with a line for each download.
    """
    if name in PUBLIC_SETS:
        return obtain(name, Path(data_dir) if data_dir else None, log)
    if name != SAMPLE:
        raise TMNError(f"There is no data set '{name}'. Choose from {list_names()}.")
    path = Path(data_dir or "assets") / "sample.jsonl"
    if not path.is_file():
        raise TMNError(f"{path} is missing. Give --data-dir the project's assets folder.")
    return path


def list_names() -> str:
    return ", ".join([SAMPLE, *PUBLIC_SETS])
