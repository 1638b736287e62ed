"""Encoding many texts once: through the cache, and on all cores."""

import copy
import hashlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...display.progress import Log, Progress, silent
from ...nn.device import CPU, one_thread
from ...nn.hub import MODULES_FILE, find_file, full_name
from ...nn.sentence_encoder import MAX_PIECES, SentenceEncoder, load_model
from ...runtime.vectors import Floats
from .cache import read_vectors, write_vectors

_BATCH_PIECES = {"cpu": 512, "cuda": 8192}
_TEXTS_A_WRITE = 2000
"""Vectors reach the cache in lots of this size, so an interrupted run keeps most of its work."""
_KEY_BYTES = 16
_CACHE_VERSION = 2
"""Is raised whenever the same settings would give other vectors."""
_LIBRARIES = ("torch", "transformers", "sentence-transformers")


class CachedEncoder(SentenceEncoder):
    """Encodes texts through the cache, and loads its model only if the cache lacks one of them.

    A text's vector does not depend on the texts that it is encoded with, so a run gives the
    same model whatever the cache holds. It is computed in bfloat16 where the processor has that,
    which is over twice as fast and gives a cosine of about 0.9999 with the exact vector.

    Args:
        name: A sentence-transformers model on the Hugging Face hub, or a folder.
        device: Where it runs.
        log: Told how far the encoding has come, if it takes more than a moment.
        prompt: Goes before each text. By default, the model's own.

    Attributes:
        is_tuned: Whether it is from `with_model`. Then it neither reads nor writes the cache.
    """

    def __init__(
        self, name: str, device: torch.device = CPU, log: Log | None = None, prompt: str = ""
    ) -> None:
        self.name = full_name(name)
        super().__init__(self.name, device, prompt)
        self._log = log or silent
        self._n_threads = torch.get_num_threads() if device == CPU else 1
        self.dtype = torch.bfloat16 if _has_bfloat16(device) else torch.float32
        self.is_tuned = False

    def __call__(self, texts: Sequence[str], kind: str = "texts") -> Floats:
        """Encode texts from `excerpt_of` as unit vectors. The log names their `kind`."""
        cleaned = list(texts) or [""]
        keys = [
            hashlib.blake2b(text.encode(), digest_size=_KEY_BYTES, key=self._identity).digest()
            for text in cleaned
        ]
        found = {} if self.is_tuned else read_vectors(list(dict.fromkeys(keys)))
        new = {key: text for key, text in zip(keys, cleaned, strict=True) if key not in found}
        if new:
            found |= self._encode_new(new, kind)
        vectors = np.frombuffer(b"".join(map(found.__getitem__, keys)), "<f2")
        return vectors.reshape(len(keys), -1)[: len(texts)].astype(np.float32)

    def with_model(self, model: Any) -> "CachedEncoder":
        """Copy this encoder, to run a tuned copy of its `model`."""
        tuned = CachedEncoder(self.name, self.device, self._log, self.prompt)
        tuned._model, tuned._n_threads, tuned.is_tuned = model, self._n_threads, True
        return tuned

    @cached_property
    def _identity(self) -> bytes:
        """Hash all that the vectors depend on, other than the texts."""
        folder = Path(self.name).expanduser()
        if folder.is_dir():
            stats = [(path, path.stat()) for path in sorted(folder.resolve().rglob("*.*"))]
            revision: Any = [(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats]
        else:
            file = find_file(self.name, MODULES_FILE) or find_file(self.name, "config.json")
            revision = self.name, file and file.parent.name
        settings = (
            _CACHE_VERSION,
            self.prompt,
            MAX_PIECES,
            self.device.type,
            self.dtype,
            _BATCH_PIECES,
        )
        description = repr([revision, settings, *map(version, _LIBRARIES)])
        return hashlib.blake2b(description.encode()).digest()

    @cached_property
    def _rounded(self) -> Any:
        """Load the model that encodes, in `dtype`. `model` takes memory only if it is tuned."""
        if not self.is_tuned:
            return load_model(self.name, self.device).to(self.dtype)
        return copy.deepcopy(self.model).to(self.dtype)

    def _encode_new(self, texts: dict[bytes, str], kind: str) -> dict[bytes, bytes]:
        """Encode these texts, write their vectors to the cache, and return them by key."""
        lengths = dict(zip(texts, self._count_pieces(list(texts.values())), strict=True))
        progress, n_pieces = Progress(sum(lengths.values())), 0
        name = f"the tuned {self.name}" if self.is_tuned else self.name
        found: dict[bytes, bytes] = {}
        unsaved: dict[bytes, bytes] = {}
        for keys, vectors in self._run(texts, lengths):
            unsaved.update(zip(keys, map(bytes, vectors.astype("<f2")), strict=False))
            n_pieces += sum(map(lengths.__getitem__, keys))
            if len(unsaved) >= _TEXTS_A_WRITE or len(found) + len(unsaved) == len(texts):
                write_vectors({} if self.is_tuned else unsaved)
                found |= unsaved
                unsaved = {}
            if progress.is_due():
                done = f"{len(found) + len(unsaved):,} of {len(texts):,} {kind}"
                self._log(f"Encoded {done} with {name}, {progress.time_left(n_pieces)}")
        return found

    def _run(
        self, texts: dict[bytes, str], lengths: dict[bytes, int]
    ) -> Iterator[tuple[list[bytes], Floats]]:
        """Yield batches of keys with their vectors. Threads take whole batches, and never wait.

        Rounding depends on a batch's shape. So a batch holds texts of one length, and always
        as many of them: the last one is filled up with copies.
        """
        shortest_first = sorted(texts, key=lengths.__getitem__)
        running: deque[tuple[list[bytes], Future[Floats]]] = deque()
        pool = ThreadPoolExecutor(self._n_threads, initializer=torch.set_num_threads, initargs=(1,))
        with one_thread(), pool:
            for length, group in groupby(shortest_first, lengths.__getitem__):
                keys = list(group)
                size = max(1, _BATCH_PIECES[self.device.type] // length)
                for start in range(0, len(keys), size):
                    batch = keys[start : start + size]
                    filled = batch + batch[-1:] * (size - len(batch))
                    inputs = [texts[key] for key in filled]
                    running.append((batch, pool.submit(self.encode, self._rounded, inputs, size)))
                    if len(running) > self._n_threads:
                        done, vectors = running.popleft()
                        yield done, vectors.result()
            yield from ((batch, vectors.result()) for batch, vectors in running)

    def _count_pieces(self, texts: list[str]) -> Iterator[int]:
        """Count each text's word pieces. A static model pads nothing, and counts as one piece."""
        for start in range(0, len(texts), _TEXTS_A_WRITE):
            batch = texts[start : start + _TEXTS_A_WRITE]
            mask = self.tokenize(batch).get("attention_mask", torch.ones(len(batch), 1))
            yield from mask.sum(1).clamp(min=1).long().tolist()

    def tokenize(self, texts: list[str]) -> dict[str, Any]:
        """Turn texts into the model's inputs, each after the prompt."""
        model = self._rounded
        prompt = self.prompt or model.prompts.get(model.default_prompt_name) or ""
        # sentence-transformers 6 has renamed the method.
        tokenize = getattr(model, "preprocess", None) or model.tokenize
        return dict(tokenize([prompt + text for text in texts]))


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return hasattr(torch.cpu, "get_capabilities") and bool(
        torch.cpu.get_capabilities().get("avx512_bf16")
    )
