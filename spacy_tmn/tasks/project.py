"""Starting a spaCy project from the files that come with the package."""

from collections.abc import Callable
from pathlib import Path

from ..display.progress import silent
from ..errors import TMNError
from ..pipeline.config import shipped_configs

_FILES = ("project.yml", "assets/sample.jsonl", "assets/README.md")
_REPOSITORY_ONLY = b"# Only in the repository."
"""Marks a step that needs the source of the package."""


def init(folder: str | Path = ".", *, log: Callable[[str], None] | None = None) -> Path:
    """Write project.yml, the configs and the sample into a folder, and return it.

    A file that is there already is never replaced.
    """
    folder, say, configs = Path(folder), log or silent, shipped_configs()
    if folder.exists() and not folder.is_dir():
        raise TMNError(f"Cannot write the folder {folder}: a file has that name.")
    root = configs["default"].resolve().parent.parent
    sources = {name: root / name for name in _FILES}
    sources |= {f"configs/{name}.cfg": path for name, path in configs.items()}
    for name, source in sources.items():
        target = folder / name
        if target.exists() or target.is_symlink():
            say(f"Kept {target}, which was there already")
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        lines = source.read_bytes().splitlines(keepends=True)
        target.write_bytes(b"".join(line for line in lines if _REPOSITORY_ONLY not in line))
    return folder
