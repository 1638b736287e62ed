"""A frozen sentence-transformers model: texts in, unit vectors out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ..errors import TMNError
from ..vocab.vectors import Floats, unit
from .device import current_device
from .hub import is_cached

MAX_PIECES = 128
"""A longer text is read by its beginning."""
_BATCH_SIZE = 32


class SentenceEncoder:
    """Encodes texts, on the device that was in use when it was loaded.

    Args:
        name: A sentence-transformers model on the Hugging Face hub, or a folder.
        approximate: Compute in bfloat16 where the processor has it, which is twice as fast.
            A vector then has a cosine of about 0.9999 with the exact one.
    """

    def __init__(self, name: str | Path, *, approximate: bool = False) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers import logging

        logging.disable_progress_bar()
        folder = Path(name).expanduser()
        try:
            is_local = folder.is_dir() or is_cached(str(name), "modules.json")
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
        if approximate and _has_bfloat16(self.model.device):
            self.model.to(torch.bfloat16)

    def __call__(self, texts: Sequence[str]) -> Floats:
        return unit(self.model.encode(list(texts), batch_size=_BATCH_SIZE, show_progress_bar=False))

    def save(self, folder: Path) -> None:
        self.model.save(str(folder), create_model_card=False)


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return hasattr(torch.cpu, "get_capabilities") and bool(
        torch.cpu.get_capabilities().get("avx512_bf16")
    )
