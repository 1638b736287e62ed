"""Where the network runs: which device, how arrays get there and back, and how many threads."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from torch import Tensor

from ..errors import TMNError
from ..runtime.decisions import Array
from ..runtime.vectors import Floats, Ints

CPU = torch.device("cpu")
chosen_device: ContextVar[torch.device | None] = ContextVar("chosen_device", default=None)
"""The device that `--gpu-id` names. Unlike Thinc's, it needs no CuPy."""


def find_device(gpu_id: int) -> torch.device:
    """The GPU with this number, or the CPU for -1."""
    if gpu_id < 0:
        return CPU
    if gpu_id >= torch.cuda.device_count():
        raise TMNError(
            f"--gpu-id {gpu_id}: torch sees {torch.cuda.device_count()} GPU(s). Check the driver "
            "and that torch is a CUDA build, or leave --gpu-id out to use the CPU."
        )
    return torch.device("cuda", gpu_id)


def to_device(array: Array, device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU does not wait for the work that is queued there."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def upload(arrays: Sequence[Ints], device: torch.device) -> list[Tensor]:
    """Send several arrays of indices to the device in one copy."""
    flat = to_device(np.concatenate([array.ravel() for array in arrays]), device)
    parts = flat.split([array.size for array in arrays])
    return [part.view(array.shape) for part, array in zip(parts, arrays, strict=True)]


def to_host(*tensors: Tensor) -> list[Floats]:
    """Bring tensors to the host in one copy, since each copy waits for the GPU."""
    if tensors[0].is_cpu:
        return [tensor.detach().numpy() for tensor in tensors]
    flat = torch.cat([tensor.detach().flatten() for tensor in tensors]).cpu()
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape).numpy() for part, tensor in zip(parts, tensors, strict=True)]


@contextmanager
def one_thread(*, numpy_too: bool = False) -> Iterator[None]:
    """Run PyTorch on one thread until the block ends. Limiting NumPy too takes milliseconds.

    A step is hundreds of small operations, and after each the threads wait for the slowest.
    If another program has one of the cores, that makes training ten times as slow.
    """
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        if numpy_too:
            import scipy.linalg  # noqa: F401 (it has a thread pool of its own)
            from threadpoolctl import threadpool_limits

            stack.enter_context(threadpool_limits(1))
        torch.set_num_threads(1)
        yield
