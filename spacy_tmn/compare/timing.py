"""Timing systems side by side, so that a busy machine slows them all alike."""

import ctypes
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import torch
from threadpoolctl import threadpool_limits

from ..pipeline.loading import load_pipeline
from ..runtime.model import Predictor
from ..tasks.classify import load
from . import PREDICTOR, REFERENCE
from .baselines.pipelines import Pipeline
from .systems import SYSTEMS
from .task import Classifier, Scores, Task

_FEW_TEXTS = 200
"""For MiniLM, which is about a hundred times slower than the others."""
_N_CALLS = 100


@dataclass(frozen=True)
class SavedSystem:
    """Loads a system that has been saved in a folder."""

    load: Callable[[], Classifier]
    folder: Path
    most_texts: int | None = None


@dataclass
class _Strings(Classifier):
    predictor: Predictor

    def scores(self, texts: Sequence[str]) -> Scores:
        return self.predictor.predict(texts).probabilities


def prepare(name: str, task: Task, model: Path) -> SavedSystem:
    """Train and save a peer. Ours is the `model` as it stands."""
    if name == REFERENCE:
        return SavedSystem(lambda: Pipeline(load_pipeline(model), []), model)
    if name == PREDICTOR:
        return SavedSystem(lambda: _Strings(load(model)), model)
    folder = task.scratch / name
    folder.mkdir()
    if name == "tokenizer":
        return SavedSystem(Pipeline(task.nlp, []).save(folder), folder)
    if name == "minilm":
        return SavedSystem(SYSTEMS[name].fit(task.cut(_FEW_TEXTS)).save(folder), folder, _FEW_TEXTS)
    return SavedSystem(SYSTEMS[name].fit(task).save(folder), folder)


def time_systems(
    saved: dict[str, SavedSystem], texts: Sequence[str], *, batch_size: int, repeats: int
) -> dict[str, dict[str, Any]]:
    """Time each system once a round, and take the medians of the rounds."""
    with _one_thread():
        rounds = [
            {name: _turn(system, texts, batch_size) for name, system in saved.items()}
            for _ in range(repeats)
        ]
    rows = {}
    for name, system in saved.items():
        row = {key: median(turns[name][key] for turns in rounds) for key in rounds[0][name]}
        for kind in ("new", "repeated") if REFERENCE in saved else ():
            key = f"{kind}_texts_per_second"
            # Within a round, since the machine's speed drifts between them.
            row[f"{kind}_vs_tmn"] = median(t[name][key] / t[REFERENCE][key] for t in rounds)
        files = [path for path in system.folder.rglob("*") if path.is_file()]
        row["disk_mb"] = sum(path.stat().st_size for path in files) / 1e6
        rows[name] = row | {"n_texts": len(texts[: system.most_texts])}
    return rows


def _turn(system: SavedSystem, texts: Sequence[str], batch_size: int) -> dict[str, float]:
    """Load afresh, so that the first pass finds every cache empty."""
    texts = texts[: system.most_texts]
    batches = [texts[start : start + batch_size] for start in range(0, len(texts), batch_size)]
    before = _resident_mb()
    start = time.perf_counter()
    model = system.load()
    figures = {"load_seconds": time.perf_counter() - start}

    def seconds(batches: Sequence[Sequence[str]]) -> float:
        start = time.perf_counter()
        for batch in batches:
            model.run(batch)
        return time.perf_counter() - start

    for kind in ("new", "repeated"):
        gc.collect()  # Or one system would pay for another's garbage.
        figures[f"{kind}_texts_per_second"] = len(texts) / seconds(batches)
    figures["call_ms"] = 1000 * median(seconds([[text]]) for text in texts[:_N_CALLS])
    if before is not None and (after := _resident_mb()) is not None:
        figures["memory_mb"] = max(0.0, after - before)
    return figures


def _resident_mb() -> float | None:
    """Measure the memory in use. Only Linux with glibc can first hand back what is freed."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
    if trim is None:
        return None
    gc.collect()
    trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextmanager
def _one_thread() -> Iterator[None]:
    n_threads, setting = torch.get_num_threads(), os.environ.get("TOKENIZERS_PARALLELISM")
    torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(n_threads)
        del os.environ["TOKENIZERS_PARALLELISM"]
        if setting is not None:
            os.environ["TOKENIZERS_PARALLELISM"] = setting
