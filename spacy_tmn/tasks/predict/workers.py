"""Predict in several processes of one machine, or on Ray Data."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

import torch
from spacy.language import Language

from ...data.options import ReadOptions
from ...errors import TMNError, import_extra
from .annotate import Annotator, Batch, Chunk, read_batches

_NOT_STARTED = (
    "A worker process could not start. On this system each one imports the main script, so call "
    'predict under `if __name__ == "__main__":`, or leave n_process out.'
)
_KILLED = "A worker process was killed, most likely for lack of memory. Lower --n-process."

_LOCAL_ENV = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On every system, this keeps Ray on loopback. Else it finds its address by way of 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def annotate_in_pool(
    annotator: Annotator, batches: Iterable[Batch], n_process: int
) -> Generator[Chunk, None, None]:
    """Yield chunks in the order of the batches. Each process has one batch at a time.

    `nlp.pipe(n_process=...)` will not do: its workers keep every word that they meet, and the
    parent has to rebuild each Doc. Nor will `ProcessPoolExecutor`: its workers share one pipe,
    and the parent waits for ever if one of them is killed while it writes there.
    """
    with ExitStack() as stack:
        workers = [_Process(annotator, stack) for _ in range(n_process)]
        for worker in workers:
            worker.wait_until_ready()
        busy: deque[_Process] = deque()
        for worker, batch in zip(cycle(workers), batches):
            done = [busy.popleft().receive()] if len(busy) == n_process else []
            worker.send(batch)
            busy.append(worker)
            yield from done
        for worker in busy:
            yield worker.receive()


class _Process:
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


def annotate_on_ray(
    model: str | Path | Language,
    files: list[str],
    *,
    options: ReadOptions,
    batch_size: int,
    n_workers: int | None,
    gpu: bool,
    address: str | None,
) -> Generator[Chunk, None, None]:
    """Yield chunks in the order of the files and their rows. Each worker takes a file at a time.

    The workers use our readers, since Ray's would force the rows into one schema and leave out
    blank lines.
    """
    if files == ["-"]:
        raise TMNError("Ray's workers cannot read standard input. Name a folder, or drop --ray.")
    if not isinstance(model, Language) and Path(model).exists():
        model = Path(model).resolve()
    with connect(address, n_workers) as ray:
        n_slots = int(ray.cluster_resources().get("GPU" if gpu else "CPU", 0))
        if gpu and not n_slots:
            raise TMNError("Ray sees no GPU. Add a node that has one, or leave --gpu-id out.")
        most = min(n_workers or len(files), len(files))
        results = _list_on_ray(ray, files).map_batches(
            _RayActor,
            fn_constructor_args=(model, options, batch_size, gpu),
            batch_size=1,
            compute=ray.data.ActorPoolStrategy(
                min_size=1,
                initial_size=max(1, min(most, n_slots)),
                max_size=most,
                max_tasks_in_flight_per_actor=1,
            ),
            num_cpus=1,
            num_gpus=int(gpu),
        )
        try:
            for row in results.iter_rows():
                result = pickle.loads(row["result"])
                if isinstance(result, TMNError):
                    raise result
                yield result
        except (ray.exceptions.RayActorError, ray.data.exceptions.ExecutionTimeoutError) as error:
            raise TMNError(
                "Ray's workers could not start, or made no progress. Check that every node has "
                f"spacy_tmn, the model and enough memory. Ray says: {error}"
            ) from error


def _list_on_ray(ray: ModuleType, files: list[str]) -> Any:
    """Make a Dataset of the paths, one a task, with settings that no other Dataset shares."""
    paths = [{"path": str(Path(file).absolute())} for file in files]
    dataset = ray.data.from_items(paths, override_num_blocks=len(paths))
    context = dataset.context
    context.enable_progress_bars = False
    context.execution_options.preserve_order = True
    context.max_consecutive_actor_init_deaths = 2  # A node may be lost while the model loads.
    # One chunk a block. A task that runs again skips as many blocks as it had delivered,
    # so the blocks' bounds must not depend on their size in bytes.
    context.target_max_block_size = 1
    return dataset


class _RayActor:
    def __init__(
        self, model: str | Path | Language, options: ReadOptions, batch_size: int, gpu: bool
    ) -> None:
        # Ray shows a worker only its own GPU.
        self.annotator = Annotator(model, 0 if gpu else -1, options.hashtags)
        self.settings = (options, batch_size, self.annotator.first.nlp.max_length)

    def __call__(self, files: Mapping[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        try:
            for file in files["path"]:
                for batch in read_batches(str(file), *self.settings):
                    yield {"result": [pickle.dumps(self.annotator(batch))]}
        except TMNError as error:  # As a result, since Ray would bury it in tracebacks.
            yield {"result": [pickle.dumps(error)]}


@contextmanager
def connect(address: str | None, n_cpus: int | None = None) -> Iterator[ModuleType]:
    """Yield `ray`: as the caller started it, joined to a cluster, or started on loopback."""
    ray = import_extra("ray", "ray")
    import_extra("ray.data", "ray")
    with ExitStack() as stack:
        if not ray.is_initialized():
            quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
            for handler in logging.getLogger("ray.data").handlers:
                if handler.level == logging.INFO:  # The terminal's. The log files keep it all.
                    stack.enter_context(patch.object(handler, "level", logging.ERROR))
            if address is None:
                _keep_local(stack)
                stack.callback(ray.shutdown)
                ray.init("local", num_cpus=n_cpus, include_dashboard=False, **quiet)
            else:
                stack.callback(ray.shutdown)
                _join(ray, address, quiet)
        yield ray


def _keep_local(stack: ExitStack) -> None:
    """Keep a Ray instance of our own from contacting anything but this machine."""
    stack.enter_context(patch.dict(os.environ, _LOCAL_ENV))
    # This process read the variable when it imported Ray.
    stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
    # Even with the dashboard and usage reports off, Ray starts a server that asks the clouds'
    # metadata addresses where it runs. There is no switch for it, and Ray Data does not need it.
    stack.enter_context(patch("ray._private.node.Node.start_api_server"))


def _join(ray: ModuleType, address: str, settings: dict[str, Any]) -> None:
    remedy = "Run the command on a node of the cluster, with --ray-address auto or HOST:PORT."
    if "://" in address:
        raise TMNError(f"Ray Data does not run through an address such as {address}. {remedy}")
    try:
        ray.init(address, **settings)
    except (ConnectionError, ValueError) as error:
        raise TMNError(f"Cannot join the Ray cluster at {address} ({error}). {remedy}") from error
