"""A CuPy whose arrays are not NumPy's and do not mix with them. NumPy does the computing."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from .devices import relabel, returning

TAKE_HOST_ARRAYS = ("array", "asarray", "save", "split")
ARITHMETIC = ("add", "sub", "mul", "truediv", "pow", "matmul")
COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
OTHER_OPERATORS = ("neg", "len", "bool", "int", "float", "index", "getitem", "setitem")
state = SimpleNamespace(allocator=None)


class ndarray:
    __array_priority__ = 100
    __array_ufunc__ = None

    def __init__(self, array):
        self._array = np.asarray(array)

    def get(self):
        return self._array.copy()

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def toDlpack(self):
        tensor = torch.from_numpy(self._array)
        return torch._C._to_dlpack(relabel(tensor, torch.cuda.current_device()))

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._array, name)
        return lift(value) if callable(value) else wrap(value)


def wrap(value):
    return ndarray(value) if isinstance(value, np.ndarray | np.generic) else value


def unwrap(value):
    return value._array if isinstance(value, ndarray) else value


def lift(function, takes_host_arrays=False):
    """Turn a function on NumPy's arrays into one on ours."""

    def call(*args, **kwargs):
        has_host_array = any(isinstance(x, np.ndarray) for x in tree_leaves((args, kwargs)))
        if has_host_array and not takes_host_arrays:
            raise TypeError(f"Unsupported type <class 'numpy.ndarray'> in {function}")
        result = function(*tree_map(unwrap, args), **tree_map(unwrap, kwargs))
        is_new = isinstance(result, np.ndarray) and result.base is None
        if is_new and state.allocator and not state.allocator(1).is_cuda:
            raise MemoryError("CuPy's allocator has handed out the host's memory.")
        return tree_map(wrap, result)

    return call


def from_numpy(name):
    """Serve as the module's `__getattr__`."""
    if name.startswith("__"):
        raise AttributeError(name)
    value = getattr(np, name)
    is_function = callable(value) and not isinstance(value, type)
    return lift(value, name in TAKE_HOST_ARRAYS) if is_function else value


def make_cuda_module():
    def device(index):
        return SimpleNamespace(use=lambda: torch.cuda.set_device(index))

    return SimpleNamespace(
        runtime=SimpleNamespace(
            getDeviceCount=torch.cuda.device_count, CUDARuntimeError=RuntimeError
        ),
        device=SimpleNamespace(Device=device),
        MemoryPool=lambda allocator: SimpleNamespace(malloc=allocator),
        get_allocator=lambda: state.allocator,
        set_allocator=lambda allocator: setattr(state, "allocator", allocator),
        # So that an allocator returns the tensor that owns the memory.
        memory=SimpleNamespace(
            UnownedMemory=lambda address, size, owner: owner,
            MemoryPointer=lambda owner, offset: owner,
        ),
    )


def make_module():
    cupy = ModuleType("cupy")
    vars(cupy).update(
        dict.fromkeys(
            ["RawModule", "RawKernel", "ReductionKernel", "ElementwiseKernel"], returning(None)
        ),
        __version__="14.0.0",
        __path__=[],
        __spec__=ModuleSpec("cupy", None),
        __getattr__=from_numpy,
        ndarray=ndarray,
        asnumpy=unwrap,
        get_array_module=lambda array: cupy if isinstance(array, ndarray) else np,
        from_dlpack=lambda capsule: ndarray(relabel(torch._C._from_dlpack(capsule), None).numpy()),
        cublas=ModuleType("cupy.cublas"),
        cuda=make_cuda_module(),
        linalg=SimpleNamespace(norm=lift(np.linalg.norm)),
        random=SimpleNamespace(
            seed=returning(None), uniform=lift(np.random.uniform), normal=lift(np.random.normal)
        ),
    )
    return cupy


def install():
    arithmetic = [f"{prefix}{name}" for name in ARITHMETIC for prefix in ("", "r", "i")]
    for name in (*arithmetic, *COMPARISONS, *OTHER_OPERATORS):
        method = getattr(np.ndarray, f"__{name}__")
        setattr(ndarray, f"__{name}__", lift(method, name.endswith("item")))
    cupy = make_module()
    sys.modules.update({"cupy": cupy, "cupyx": ModuleType("cupyx"), "cupy.cublas": cupy.cublas})

    from thinc.api import CupyOps, NumpyOps

    # Thinc's own CUDA kernels give way to those of the CPU.
    for name, method in list(vars(CupyOps).items()):
        if callable(method) and name not in ("__init__", "to_numpy", "asarray", "xp", "_xp2"):
            on_host = lift(getattr(NumpyOps(), name), name == "scatter_add")
            setattr(CupyOps, name, staticmethod(on_host))
