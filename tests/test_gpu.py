"""The real GPU path. Each run is a process of its own, since Thinc's device is global."""

import json

import numpy as np
import pytest
import spacy
import torch
from thinc.compat import has_cupy

import spacy_tmn
from tests.conftest import SAMPLE, run_module, write_jsonl
from tests.helpers import accuracy

needs_gpu = pytest.mark.skipif(
    not (has_cupy and torch.cuda.is_available()), reason="Needs CuPy and a CUDA device."
)


@pytest.mark.skipif(has_cupy, reason="CuPy is installed.")
def test_a_gpu_without_cupy_names_cupy(tmp_path):
    with pytest.raises(spacy_tmn.TMNError, match=r"needs CuPy.*cupy-cuda"):
        spacy_tmn.train(SAMPLE, tmp_path, gpu_id=0)


@needs_gpu
@pytest.mark.parametrize("mixed", ["false", "true"])
def test_a_model_trained_on_the_gpu_loads_on_the_cpu(mixed, nlp, sample_rows, tmp_path):
    data = write_jsonl(tmp_path / "data.jsonl", sample_rows[:1100])
    flags = ["--gpu-id", 0, "--embeddings", "none", "--steps", 100]
    flags += ["--set", f"components.textcat_tmn.model.mixed_precision={mixed}"]
    run_module("spacy_tmn", "train", data, tmp_path / "out", *flags)
    trained, rows = spacy.load(tmp_path / "out" / "model-best"), sample_rows[1100:]
    assert accuracy(trained, rows) == pytest.approx(accuracy(nlp, rows), abs=0.06)


@needs_gpu
def test_the_gpu_predicts_as_the_cpu_does(model_dir, held_out_file):
    def predict(gpu_id):
        printed = run_module("spacy_tmn", "predict", model_dir, held_out_file, "--gpu-id", gpu_id)
        return [list(json.loads(line)["cats"].values()) for line in printed.stdout.splitlines()]

    np.testing.assert_allclose(predict(0), predict(-1), atol=1e-3)
