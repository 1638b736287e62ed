"""`predict` on Ray Data: each worker loads the model once, and takes one file at a time.

The workers read with our readers, not Ray's, which would force the rows into one schema and
leave out blank lines. So the rows are those that one process gives.
"""

import logging
import os
import pickle
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest.mock import patch

from spacy.language import Language

from ...data.options import ReadOptions
from ...errors import TMNError, import_extra
from .annotate import Annotator, Chunk
from .inputs import read_batches

_LOCAL_ENV = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # On every system, this keeps Ray on loopback. Else it finds its address by way of 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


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
    """Chunks in the order of the files and their rows."""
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
            _Worker,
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
    """A Dataset of the paths, one a task, with settings that no other Dataset shares."""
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


class _Worker:
    def __init__(
        self, model: str | Path | Language, options: ReadOptions, batch_size: int, gpu: bool
    ) -> None:
        # Ray shows a worker only its own GPU.
        self.annotator = Annotator(model, 0 if gpu else -1, options.hashtags)
        self.settings = (options, batch_size, self.annotator.nlp.max_length)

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
