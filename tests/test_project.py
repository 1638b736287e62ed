"""project.yml, from the bundled sample to wheels that work outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT, run_module

SOURCES = [
    "project.yml",
    "pyproject.toml",
    "setup.py",
    "spacy_tmn_factories.py",
    "spacy_tmn_settings.py",
    "README.md",
    "LICENSE",
]
USE_WHEELS = """
import spacy, spacy_tmn
from spacy_tmn.pipeline.config import shipped_configs

for path in (spacy_tmn.__file__, shipped_configs()["default"]):
    assert "installed" in str(path), path
print(spacy.load("en_tmn_sample")("I was charged twice")._.predicted_labels)
model = spacy_tmn.train("sample.jsonl", "out", embeddings="none", steps=1)
spacy_tmn.write_report(model, "sample.jsonl", "report.html")
"""


@pytest.mark.slow
def test_workflow_all_and_package(tmp_path):
    project = tmp_path / "project"
    for folder in ("spacy_tmn", "configs"):
        shutil.copytree(ROOT / folder, project / folder)
    (project / "assets").mkdir()
    for name in [*SOURCES, "assets/sample.jsonl"]:
        shutil.copy(ROOT / name, project / name)

    run = ("spacy", "project", "run")
    printed = run_module(*run, "all", ".", "--vars.embeddings", "none", cwd=project).stderr
    assert "topic loss" in printed
    assert json.loads((project / "metrics" / "sample.json").read_text())["accuracy"] > 0.75
    assert "<html" in (project / "metrics" / "sample.html").read_text("utf-8")

    run_module(*run, "package", ".", cwd=project)
    wheels = list((project / "packages").rglob("*.whl"))
    assert len(wheels) == 2
    run_module("pip", "install", "--no-deps", "--no-index", "-t", tmp_path / "installed", *wheels)
    shutil.move(project / "assets" / "sample.jsonl", tmp_path)
    shutil.rmtree(project)
    env = os.environ | {"PYTHONPATH": str(tmp_path / "installed"), "OMP_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", USE_WHEELS], cwd=tmp_path, env=env)
    assert printed.strip() == b"['billing']"
