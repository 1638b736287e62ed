"""Two pretend CUDA devices and a pretend CuPy, on a CPU build of torch. It needs g++ and Linux.

    python -m tests.simulated_gpu pytest tests/test_gpu.py
    python -m tests.simulated_gpu --without-cupy spacy_tmn train FILE out --gpu-id 0

A tensor on a pretend device is a plain tensor whose memory is the host's. So torch's own autograd,
its rules for autocast, its branches on `is_cuda` and its refusal of `.numpy()` all apply. Each
CUDA kernel checks that its arguments are on one device, and then runs the CPU's kernel.

It says nothing about the real kernels (their limits, their types, cuDNN), streams, memory or speed.
"""

import ctypes
import importlib.util
import os
import subprocess
import sys
import zlib
from pathlib import Path

is_installed = False


def install(*, cupy=True):
    """Make this process see the devices. Call it before torch is imported."""
    global is_installed
    assert "torch" not in sys.modules, "torch has already looked for its devices."
    hooks = ctypes.CDLL(str(compile_hooks()))

    from . import devices

    devices.install(hooks)
    if cupy:
        from . import pretend_cupy

        pretend_cupy.install()
    is_installed = True


def compile_hooks():
    """Compile hooks.cpp against the installed torch, unless that is done, and return the path."""
    source = Path(__file__).with_name("hooks.cpp")
    root = Path(importlib.util.find_spec("torch").origin).parent
    key = zlib.crc32(source.read_bytes() + bytes(root) + (root / "version.py").read_bytes())
    library = Path(__file__).with_name("__pycache__") / f"hooks_{key}.so"
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        unfinished = library.with_suffix(f".{os.getpid()}")
        compiling = ["-std=c++20", "-shared", "-fPIC", f"-I{root}/include"]
        linking = [f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lc10", "-ltorch_cpu"]
        subprocess.run(["g++", *compiling, source, *linking, "-o", unfinished], check=True)
        unfinished.replace(library)
    return library
