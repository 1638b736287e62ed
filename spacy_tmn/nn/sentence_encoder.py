"""A frozen sentence-transformers model: texts in, unit vectors out."""

import json
import tempfile
import threading
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from packaging.version import Version

from ..errors import TMNError
from ..runtime.files import Files, read_file, read_folder, write_folder
from ..runtime.sentence_head import ENCODER_FOLDER
from ..runtime.vectors import Floats, unit
from .device import CPU
from .hub import MODULES_FILE, find_file, full_name

MAX_PIECES = 128
"""A longer text is read by its beginning."""
_BATCH_SIZE = 32
_LIBRARY = "sentence-transformers"
_VERSIONS_FILE = "config_sentence_transformers.json"


def load_model(name: str | Path, device: torch.device) -> Any:
    """A `SentenceTransformer` in float32. What the cache lacks of it is downloaded."""
    from huggingface_hub import utils
    from sentence_transformers import SentenceTransformer
    from transformers import logging

    shows_downloads = not utils.are_progress_bars_disabled()
    logging.disable_progress_bar()  # It would show a bar for loading the weights.
    if shows_downloads:
        utils.enable_progress_bars()
    folder = Path(name).expanduser()
    source = str(folder) if folder.is_dir() else full_name(str(name))
    try:
        with torch.random.fork_rng(devices=[]):  # Loading must not use the caller's random numbers.
            try:
                model = SentenceTransformer(source, device=str(device), local_files_only=True)
            except Exception:
                if folder.is_dir():
                    raise
                find_file(source, MODULES_FILE, fresh=True)  # This fails quickly, and says why.
                model = SentenceTransformer(source, device=str(device))
    except TMNError:
        raise
    except Exception as error:  # The hub's client raises types of several libraries.
        cause = str(error).strip().partition("\n")[0]
        raise TMNError(
            f"Cannot load the sentence encoder '{name}' ({cause}) Name a sentence-transformers "
            "model or its folder, and check that the Hugging Face hub can be reached. To train "
            "without a teacher, use --teacher none."
        ) from error
    if MAX_PIECES < (model.max_seq_length or MAX_PIECES + 1) < np.inf:  # Static models have no end.
        model.max_seq_length = MAX_PIECES
    return model.float().eval()


class SentenceEncoder:
    """Encodes texts, which the caller has cleaned. Threads may share it.

    Args:
        source: A model's name or folder, or the files from `to_files`. It is loaded on first use.
        device: Where it runs.
        prompt: Goes before each text, as "query: " must for E5. By default, the model's own.
        model: A tuned copy of the model that `source` names, which takes its place.
    """

    def __init__(
        self,
        source: str | Path | Files,
        device: torch.device = CPU,
        prompt: str = "",
        model: Any = None,
    ) -> None:
        self.device = device
        self.prompt = prompt
        self._source = source
        self._model = model
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.to_files(), self.device, self.prompt)

    @property
    def model(self) -> Any:
        with self._lock:
            if self._model is None and isinstance(self._source, str | Path):
                self._model = load_model(self._source, self.device)
            elif self._model is None:
                with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                    write_folder(Path(folder), self.to_files())
                    self._model = load_model(folder, self.device)
            return self._model

    def __call__(self, texts: Sequence[str]) -> Floats:
        with self._lock:  # A fast tokenizer cannot be set up by several threads at once.
            return self.encode(self.model, list(texts) or [""], _BATCH_SIZE)[: len(texts)]

    def encode(self, model: Any, texts: list[str], batch_size: int) -> Floats:
        """Run the model, or a copy of it. Training and prediction both encode here."""
        vectors = model.encode(
            texts,
            prompt=self.prompt or None,
            batch_size=batch_size,
            show_progress_bar=False,
            device=str(self.device),
        )
        return unit(vectors)

    def save(self, folder: Path) -> None:
        self.model.save(str(folder), create_model_card=False)

    def to_files(self) -> Files:
        """The files from which it loads with no network."""
        if isinstance(self._source, str | Path):
            with tempfile.TemporaryDirectory() as folder:
                self.save(Path(folder))
                self._source = read_folder(Path(folder))
        return self._source

    @classmethod
    def from_files(cls, saved: Files, prompt: str) -> "SentenceEncoder":
        """Take a component's encoder. Its files are checked now, not at the first prediction."""
        names = [name for name in saved if name.startswith(ENCODER_FOLDER)]
        files = {name.removeprefix(ENCODER_FOLDER): saved[name] for name in names}
        kinds = [module["type"] for module in read_file(files, MODULES_FILE, json.loads)]
        foreign = [kind for kind in kinds if not kind.startswith("sentence_transformers.")]
        if foreign := foreign + [name for name in files if name.endswith(".py")]:
            raise TMNError(
                f"The saved sentence encoder would run code of its own ({foreign[0]}), which is "
                "never allowed. Train with an encoder that needs only sentence-transformers."
            )
        encoder = cls(files, prompt=prompt)
        if Version(version(_LIBRARY)) < encoder.saved_version:
            try:
                encoder([])
            except TMNError as error:
                raise TMNError(
                    f"This model needs a newer {_LIBRARY} than {version(_LIBRARY)}. "
                    f'Run: pip install "{encoder.requirement}"'
                ) from error
        return encoder

    @property
    def saved_version(self) -> Version:
        """The release of sentence-transformers that wrote the files."""
        versions = read_file(self.to_files(), _VERSIONS_FILE, json.loads)["__version__"]
        return Version(versions["sentence_transformers"])

    @property
    def requirement(self) -> str:
        """What to install to be sure that the files load."""
        return f"{_LIBRARY}>={self.saved_version.major}.{self.saved_version.minor}"
