"""Metadata is in pyproject.toml. This file maps the spaCy project's files into the package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["spacy_tmn*"]), "spacy_tmn.configs"],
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
        "spacy_tmn.data": ["*.tsv"],
        "spacy_tmn.display": ["templates/*"],
    },
    include_package_data=False,
)
