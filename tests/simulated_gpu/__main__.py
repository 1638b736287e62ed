"""Run a module as `python -m` does, with the pretend devices."""

import runpy
import sys

from . import install

has_cupy = sys.argv[1] != "--without-cupy"
sys.argv = sys.argv[1:] if has_cupy else sys.argv[2:]
install(cupy=has_cupy)
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
