"""`predict` in several processes of one machine.

`nlp.pipe(n_process=...)` will not do: its workers keep every word that they meet, and the
parent has to rebuild each Doc. Nor will `ProcessPoolExecutor`: its workers share one pipe,
and the parent waits for ever if one of them is killed while it writes there.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from itertools import cycle
from multiprocessing.connection import Connection
from typing import Any

import torch

from ...errors import TMNError
from .annotate import Annotator, Chunk
from .inputs import Batch

_NOT_STARTED = (
    "A worker process could not start. On this system each one imports the main script, so call "
    'predict under `if __name__ == "__main__":`, or leave n_process out.'
)
_KILLED = "A worker process was killed, most likely for lack of memory. Lower --n-process."


def annotate_in_pool(
    annotator: Annotator, batches: Iterable[Batch], n_process: int
) -> Generator[Chunk, None, None]:
    """Chunks in the order of the batches. Each worker has one batch at a time."""
    with ExitStack() as stack:
        workers = [_Worker(annotator, stack) for _ in range(n_process)]
        for worker in workers:
            worker.wait_until_ready()
        busy: deque[_Worker] = deque()
        for worker, batch in zip(cycle(workers), batches):
            done = [busy.popleft().receive()] if len(busy) == n_process else []
            worker.send(batch)
            busy.append(worker)
            yield from done
        for worker in busy:
            yield worker.receive()


class _Worker:
    """A process with a pipe of its own, which therefore closes when the process dies."""

    def __init__(self, annotator: Annotator, stack: ExitStack) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        stack.enter_context(self._connection)
        # A forked process inherits the model. Any other is sent it once it is ready, since
        # passing it as an argument would hang if the process failed to start.
        inherited = annotator if multiprocessing.get_start_method() == "fork" else None
        self._unsent = None if inherited else annotator
        process = multiprocessing.Process(target=_serve, args=(theirs, inherited), daemon=True)
        with theirs:
            process.start()
        stack.callback(process.join)
        stack.callback(process.kill)

    def wait_until_ready(self) -> None:
        self.receive(_NOT_STARTED)
        if self._unsent:
            self.send(self._unsent)

    def send(self, message: Batch | Annotator) -> None:
        try:
            self._connection.send(message)
        except OSError as error:
            raise TMNError(_KILLED) from error

    def receive(self, failure: str = _KILLED) -> Any:
        try:
            result = self._connection.recv()
        except (EOFError, OSError) as error:
            raise TMNError(failure) from error
        if isinstance(result, Exception):
            raise result
        return result


def _serve(connection: Connection, annotator: Annotator | None) -> None:
    torch.set_num_threads(1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection.send(None)
    annotator = annotator or connection.recv()
    while True:
        batch = connection.recv()
        try:
            connection.send(annotator(batch))
        except Exception as error:  # The parent raises it.
            connection.send(error)


def _exit_with_parent() -> None:
    """Exit when the parent dies. A forked worker cannot see that, as its pipe stays open."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
