"""Which device the network runs on, and moving arrays there and back."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from numpy.typing import NDArray
from thinc.api import get_torch_default_device, require_gpu, use_ops
from thinc.compat import has_cupy
from torch import Tensor

from ..errors import TMNError
from ..runtime.vectors import Floats

_chosen: ContextVar[torch.device | None] = ContextVar("spacy_tmn_device", default=None)


def current_device() -> torch.device:
    """The device of the enclosing `use_device`, or else Thinc's, as under `spacy train`."""
    return _chosen.get() or get_torch_default_device()


@contextmanager
def use_device(gpu_id: int, config: Mapping[str, Any] | None = None) -> Iterator[None]:
    """Build and run pipelines on a device, in this thread and until the block ends.

    Args:
        gpu_id: A GPU's number, or -1 for the CPU, whatever Thinc was told before.
        config: The pipeline's config. Only one with a transformer needs CuPy.
    """
    with ExitStack() as stack:
        stack.enter_context(use_ops("cpu"))
        device = torch.device("cpu")
        if gpu_id >= 0:
            _check_gpu(gpu_id)
            device = torch.device("cuda", gpu_id)
            stack.enter_context(torch.cuda.device(device))
            if config is not None and needs_cupy(config):
                _check_cupy()
                require_gpu(gpu_id)
        stack.callback(_chosen.reset, _chosen.set(device))
        yield


def needs_cupy(config: Mapping[str, Any]) -> bool:
    """Whether a pipeline has a transformer, or listens to one: Thinc moves those with CuPy."""
    for block in config.get("components", {}).values():
        tok2vec = block.get("model", {}).get("tok2vec") or {}
        if "transformer" in f"{block.get('factory')} {tok2vec.get('@architectures')}".lower():
            return True
    return False


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU does not wait for the work that is queued there."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def to_host(*tensors: Tensor) -> list[Floats]:
    """Bring tensors to the host in one copy, since each copy waits for the GPU."""
    if tensors[0].is_cpu:
        return [tensor.detach().numpy() for tensor in tensors]
    flat = torch.cat([tensor.detach().flatten() for tensor in tensors]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape).numpy() for part, tensor in zip(parts, tensors, strict=True)]


def _check_gpu(gpu_id: int) -> None:
    if gpu_id >= torch.cuda.device_count():
        raise TMNError(
            f"--gpu-id {gpu_id}: torch sees {torch.cuda.device_count()} GPU(s). Check the driver "
            "and that torch is a CUDA build, or leave --gpu-id out to use the CPU."
        )


def _check_cupy() -> None:
    if not has_cupy:
        cuda = (torch.version.cuda or "13").partition(".")[0]
        raise TMNError(
            "A transformer on a GPU needs CuPy, which is not installed or cannot find CUDA's "
            f'libraries. This brings both: pip install "cupy-cuda{cuda}x[ctk]"'
        )
