"""project.yml, from the bundled sample to wheels that work outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

import spacy_tmn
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
"""


def test_init_replaces_no_file(tmp_path):
    (tmp_path / "project.yml").write_text("mine")
    said = []
    spacy_tmn.init(tmp_path, log=said.append)
    assert (tmp_path / "project.yml").read_text() == "mine"
    assert said == [f"Kept {tmp_path / 'project.yml'}, which was there already"]
    for name in ("configs/default.cfg", "configs/baselines/cnn.cfg", "assets/sample.jsonl"):
        assert (tmp_path / name).read_bytes() == (ROOT / name).read_bytes()


@pytest.mark.slow
def test_an_installed_package_starts_a_project_and_runs_it(tmp_path):
    source, project, installed = tmp_path / "source", tmp_path / "p", tmp_path / "installed"
    for folder in ("spacy_tmn", "configs", "assets"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("configs"))
    for name in SOURCES:
        shutil.copy(ROOT / name, source / name)
    install = ("pip", "install", "--no-deps", "--no-index", "-t", installed)
    run_module("build", source, "--outdir", tmp_path / "dist")  # An sdist, and from it a wheel.
    run_module(*install, *(tmp_path / "dist").glob("*.whl"))
    shutil.rmtree(source)

    env = {"PYTHONPATH": str(installed)}
    run_module("spacy_tmn", "init", "p", cwd=tmp_path, env=env)
    run = ("spacy", "project", "run")
    printed = run_module(*run, "all", "p", "--vars.embeddings", "none", cwd=tmp_path, env=env)
    assert "topic loss" in printed.stderr
    assert json.loads((project / "metrics" / "sample.json").read_text())["accuracy"] > 0.75
    assert "<html" in (project / "metrics" / "sample.html").read_text("utf-8")

    run_module(*run, "package", "p", cwd=tmp_path, env=env)
    run_module(*install, *(project / "packages").rglob("*.whl"))
    shutil.rmtree(project)
    command = [sys.executable, "-c", USE_WHEELS]
    printed = subprocess.check_output(command, cwd=tmp_path, env=os.environ | env)
    assert printed.strip() == b"['billing']"
