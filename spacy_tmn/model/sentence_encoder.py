"""A frozen sentence-transformers model: texts in, unit vectors out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import track

from ..display.terminal import console
from ..errors import TMNError
from ..runtime.text import Normalizer
from ..runtime.vectors import Floats, unit
from ..training.teacher.augmentation import Variants
from .device import current_device
from .hub import check_reachable, is_cached

MAX_PIECES = 128
"""A longer text is read by its beginning."""
_MAX_CHARS = 2000
_BATCH_SIZE = 32
_PROGRESS_TEXTS = 512


class SentenceEncoder:
    """Encodes texts, on the device that was in use when it was loaded.

    Args:
        name: A sentence-transformers model on the Hugging Face hub, or a folder.
    """

    def __init__(self, name: str | Path) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers import logging

        logging.disable_progress_bar()
        self.name, folder = str(name), Path(name).expanduser()
        try:
            is_local = folder.is_dir() or is_cached(self.name, "modules.json")
            if not is_local:
                check_reachable(self.name, "config.json")
            # Loading must not use up the caller's random numbers.
            with torch.random.fork_rng(devices=[]):
                self.model: Any = SentenceTransformer(
                    str(folder if folder.is_dir() else name),
                    device=str(current_device()),
                    local_files_only=is_local,
                )
        except Exception as error:  # The hub's client raises types of several libraries.
            cause = str(error).strip().partition("\n")[0]
            raise TMNError(
                f"Cannot load the sentence encoder '{name}' ({cause}) Name a "
                "sentence-transformers model or its folder, and check that the Hugging Face hub "
                "can be reached. To train without a teacher, use --teacher none."
            ) from error
        self.model.max_seq_length = min(self.model.max_seq_length or MAX_PIECES, MAX_PIECES)

    def __call__(self, texts: Sequence[str]) -> Floats:
        cleaned = [Normalizer(parse_html=False).clean(text, _MAX_CHARS) for text in texts] or [""]
        vectors = self.model.encode(cleaned, batch_size=_BATCH_SIZE, show_progress_bar=False)
        return unit(vectors[: len(texts)].astype(np.float32))

    def save(self, folder: Path) -> None:
        self.model.save(str(folder), create_model_card=False)


class CachedEncoder:
    """An encoder for training, which runs once for each text and shows its progress.

    It computes in bfloat16 where the processor has it, which is over twice as fast. A vector
    then has a cosine of about 0.9999 with the exact one.

    Args:
        name: As for `SentenceEncoder`.
        log: Told when there is much to encode.

    Attributes:
        made_up: The made-up texts that it has encoded, for later runs to use again.
    """

    def __init__(self, name: str, log: Callable[[str], None] | None = None) -> None:
        self.name = name
        self._log = log
        self._encoder = SentenceEncoder(name)
        if _has_bfloat16(self._encoder.model.device):
            self._encoder.model.to(torch.bfloat16)
        self.made_up: Variants = {}
        self._vectors: dict[str, Any] = {}

    def __call__(self, texts: Sequence[str]) -> Floats:
        new = sorted(
            {text for text in texts if text not in self._vectors}, key=lambda t: (len(t), t)
        )
        screen, is_long = console(stderr=True), len(new) > _PROGRESS_TEXTS
        if is_long and self._log:
            self._log(f"Encoding {len(new):,} texts with {self.name}")
        starts, hidden = range(0, len(new), _PROGRESS_TEXTS), not (is_long and screen.is_terminal)
        for start in track(starts, "Encoding", console=screen, transient=True, disable=hidden):
            batch = new[start : start + _PROGRESS_TEXTS]
            self._vectors.update(zip(batch, self._encoder(batch).astype(np.float16), strict=True))
        if not texts:
            return self._encoder([])
        return np.array([self._vectors[text] for text in texts], dtype=np.float32)


@dataclass
class _Shared:
    log: Callable[[str], None] | None
    encoders: dict[str, CachedEncoder] = field(default_factory=dict)


_shared: ContextVar[_Shared | None] = ContextVar("spacy_tmn_encoders", default=None)


@contextmanager
def share_encoders(log: Callable[[str], None] | None = None) -> Iterator[None]:
    """Until the block ends, all training runs use the same encoders and their vectors."""
    token = _shared.set(_shared.get() or _Shared(log))
    try:
        yield
    finally:
        _shared.reset(token)


def shared_encoder(name: str) -> CachedEncoder | None:
    """The encoder of this name, if the enclosing `share_encoders` has loaded it."""
    shared = _shared.get()
    return shared.encoders.get(name) if shared else None


def cached_encoder(name: str) -> CachedEncoder:
    """The `shared_encoder`, or else a new one."""
    shared = _shared.get() or _Shared(None)
    if name not in shared.encoders:
        shared.encoders[name] = CachedEncoder(name, shared.log)
    return shared.encoders[name]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return hasattr(torch.cpu, "get_capabilities") and bool(
        torch.cpu.get_capabilities().get("avx512_bf16")
    )
