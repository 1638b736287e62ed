"""Metadata is in pyproject.toml. This file builds the kernel, and adds the project's files."""

import sys

from Cython.Build import cythonize
from setuptools import Extension, find_packages, setup

(kernel,) = cythonize(
    Extension(
        "spacy_tmn.runtime._kernel",
        ["spacy_tmn/runtime/_kernel.pyx"],
        include_dirs=["spacy_tmn/runtime"],
        extra_compile_args=["/O2"] if sys.platform == "win32" else ["-O3", "-g0"],
    ),
    build_dir="build",
)
kernel.optional = True  # Without a compiler, plain Python takes its place.

setup(
    packages=[*find_packages(include=["spacy_tmn*"]), "spacy_tmn.configs"],
    ext_modules=[kernel],
    py_modules=["spacy_tmn_factories", "spacy_tmn_settings"],
    package_dir={"spacy_tmn": "spacy_tmn", "spacy_tmn.configs": "configs"},
    package_data={
        "spacy_tmn": ["py.typed"],
        "spacy_tmn.configs": [
            "*.cfg",
            "baselines/*.cfg",
            "../project.yml",
            "../assets/sample.jsonl",
            "../assets/README.md",
        ],
        "spacy_tmn.runtime": ["*.pyx", "*.pxi", "*.h"],
        "spacy_tmn.data": ["*.tsv"],
        "spacy_tmn.display": ["templates/*"],
    },
    include_package_data=False,
)
