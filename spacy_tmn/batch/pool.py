"""`predict` in several processes of one machine.

`nlp.pipe(n_process=...)` will not do: its workers keep every word that they meet, and the
parent has to rebuild each Doc.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

import torch

from ..errors import TMNError
from .annotate import Annotator, Chunk
from .inputs import Batch

_annotator: Annotator
"""Set once in each worker."""


def annotate_in_pool(
    annotator: Annotator, batches: Iterable[Batch], n_process: int
) -> Generator[Chunk, None, None]:
    """Chunks in the order of the batches. Unlike `Executor.map`, it reads only a little ahead."""
    pending: deque[Future[Chunk]] = deque()
    pool = ProcessPoolExecutor(n_process, initializer=_start_worker, initargs=(annotator,))
    try:
        for batch in batches:
            pending.append(pool.submit(_annotate, batch))
            if len(pending) > 2 * n_process:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool as error:
        raise TMNError(
            "A worker process was killed, most likely for lack of memory. Lower --n-process."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(annotator: Annotator) -> None:
    global _annotator
    _annotator = annotator
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """The worker of a parent that was killed would wait for its next batch forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _annotate(batch: Batch) -> Chunk:
    return _annotator(batch)
