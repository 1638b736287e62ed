"""Training and predicting on each device. The same bodies run on the CPU and on a GPU.

Where there is no GPU, the last test runs them on a simulated one.
"""

import json
import shutil
import sys

import numpy as np
import pytest
import spacy
import torch
from thinc.api import get_current_ops
from thinc.compat import cupy, has_cupy

import spacy_tmn
from spacy_tmn.nn.sentence_encoder import SentenceEncoder
from spacy_tmn.pipeline.component import load_component
from spacy_tmn.pipeline.loading import load_on_device, use_device
from tests import simulated_gpu
from tests.conftest import ROOT, SAMPLE, run_module, write_jsonl
from tests.helpers import accuracy, part, save_tiny_bert

MODEL = "components.textcat_tmn.model"
TEXT = "I was charged twice"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")


@pytest.fixture(params=[-1, pytest.param(0, marks=needs_gpu)], ids=["cpu", "cuda"])
def gpu_id(request):
    return request.param


@pytest.fixture
def device(gpu_id):
    return "cpu" if gpu_id < 0 else "cuda"


@pytest.fixture
def encoded_on(monkeypatch, tmp_path, less_augmentation):
    """The kinds of device that any sentence encoder has run on, starting from an empty cache."""
    devices, encode = set(), SentenceEncoder.encode

    def record(encoder, model, *args):
        vectors = encode(encoder, model, *args)
        devices.add(model.device.type)
        return vectors

    monkeypatch.setenv("SPACY_TMN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(SentenceEncoder, "encode", record)
    return devices


@pytest.fixture
def train(gpu_id, tmp_path):
    def train(rows, **options):
        data = write_jsonl(tmp_path / "data.jsonl", rows)
        options.setdefault("embeddings", "none")
        return spacy_tmn.train(data, tmp_path / "out", gpu_id=gpu_id, **options)

    return train


def skip_without_cupy(gpu_id):
    if gpu_id >= 0 and not has_cupy:
        pytest.skip("CuPy is not installed.")


def assert_explains_as_on_the_cpu(model, gpu_id):
    nlp = load_on_device(model, gpu_id)
    assert load_component(nlp).classifier.network.module.device.type == ["cuda", "cpu"][gpu_id]
    with use_device(gpu_id, nlp.config):
        why = spacy_tmn.explain(nlp, TEXT)
    expected = spacy_tmn.explain(model, TEXT, why.label)
    np.testing.assert_allclose(why.token_shares, expected.token_shares, atol=1e-2)


def test_a_gpu_that_is_not_there_is_named(tmp_path):
    with pytest.raises(spacy_tmn.TMNError, match="--gpu-id 99: torch sees"):
        spacy_tmn.train(SAMPLE, tmp_path, gpu_id=99)


@pytest.mark.slow
@pytest.mark.parametrize("mixed", [False, True])
def test_labelled_and_unlabelled_rows(mixed, train, gpu_id, sample_rows):
    rows = sample_rows[:500] + [{"text": row["text"]} for row in sample_rows[500:1100]]
    model = train(rows, steps=80, overrides={f"{MODEL}.mixed_precision": mixed})
    assert get_current_ops().device_type == "cpu"
    assert accuracy(spacy.load(model), sample_rows[1100:]) > 0.65
    assert_explains_as_on_the_cpu(model, gpu_id)


@pytest.mark.slow
def test_an_lstm(train, gpu_id, sample_rows):
    overrides = {f"{MODEL}.encoder": part("LSTM", hidden_width=8), f"{MODEL}.mixed_precision": True}
    assert_explains_as_on_the_cpu(train(sample_rows[:200], steps=5, overrides=overrides), gpu_id)


@pytest.mark.slow
def test_init_from(train, model_dir, sample_rows):
    model = train(sample_rows[:200], init_from=model_dir, embeddings=None, steps=5)
    assert accuracy(spacy.load(model), sample_rows[1100:]) > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("n_accumulated", [1, 2], ids=["own loop", "spaCy's loop"])
def test_a_teacher(n_accumulated, train, device, encoded_on, tiny_encoder, sample_rows):
    others = [row["text"] for row in sample_rows[200:300]]
    overrides = {"training.accumulate_gradient": n_accumulated}
    options = {"embeddings": tiny_encoder, "unlabelled": others, "overrides": overrides}
    model = train(sample_rows[:200], steps=5, **options)
    assert json.loads((model.parent / "plan.json").read_text())["teach"]
    assert encoded_on == {device}
    assert accuracy(spacy.load(model), sample_rows[1100:]) > 0.4


@pytest.mark.slow
@pytest.mark.parametrize("tune", [False, True], ids=["frozen", "tuned"])
def test_the_encoder_config(tune, train, gpu_id, device, encoded_on, tiny_encoder, sample_rows):
    overrides = {f"{MODEL}.sentence_encoder.name": str(tiny_encoder)}
    options = {"config": "encoder", "tune_teacher": tune, "overrides": overrides}
    model = train(sample_rows[:120], steps=3, **options)
    probabilities = load_on_device(model, gpu_id)(TEXT).cats
    assert encoded_on == {device}
    assert probabilities == pytest.approx(spacy.load(model)(TEXT).cats, abs=0.02)


@pytest.mark.slow
def test_a_transformer_with_cupy(train, gpu_id, sample_rows, tmp_path):
    pytest.importorskip("spacy_transformers")
    skip_without_cupy(gpu_id)
    bert = save_tiny_bert(tmp_path / "bert", (row["text"] for row in sample_rows))
    overrides = {"components.transformer.model.name": str(bert)}
    allocator = has_cupy and cupy.cuda.get_allocator()
    model = train(sample_rows[:600], config="transformer", steps=60, overrides=overrides)
    assert not has_cupy or cupy.cuda.get_allocator() == allocator
    assert_explains_as_on_the_cpu(model, gpu_id)
    model = train(sample_rows[:600], init_from=model, embeddings=None, steps=1)
    assert accuracy(spacy.load(model), sample_rows[1100:]) > 0.5


@pytest.mark.slow
def test_spacy_train_with_cupy(gpu_id, model_dir, tmp_path, sample_rows):
    skip_without_cupy(gpu_id)
    data = model_dir.parent / "training-data"
    settings = {
        "paths.train": data / "train.spacy",
        "paths.dev": data / "dev.spacy",
        "initialize.components.textcat_tmn.embeddings": "none",
        "training.max_steps": 60,
        "training.eval_frequency": 30,
        "training.accumulate_gradient": 2,
        "training.optimizer.learn_rate.warmup_steps": 3,
    }
    flags = [part for key, value in settings.items() for part in (f"--{key}", value)]
    command = ("spacy", "train", ROOT / "configs" / "default.cfg", "--gpu-id", gpu_id)
    if simulated_gpu.is_installed:
        command = (simulated_gpu.__name__, *command)
    log = run_module(*command, "--output", tmp_path, *flags, cwd=ROOT).stdout
    for expected in ("LABEL LOSS", "TOPIC LOSS", "ACCURACY", "60/60"):
        assert expected in log
    assert accuracy(spacy.load(tmp_path / "model-best"), sample_rows[1100:]) > 0.7
    performance = json.loads((tmp_path / "model-best" / "meta.json").read_text())["performance"]
    assert performance["cats_accuracy"] > 0.7
    assert performance["textcat_tmn_loss"] > 0


def test_predict(gpu_id, model_dir, nlp, held_out_file, tmp_path):
    spacy_tmn.predict(model_dir, held_out_file, tmp_path / "out.jsonl", gpu_id=gpu_id)
    for row in map(json.loads, (tmp_path / "out.jsonl").read_text("utf-8").splitlines()):
        assert row["predicted_cats"] == pytest.approx(nlp(row["text"]).cats, abs=1e-3)


@pytest.mark.slow
@pytest.mark.skipif(
    torch.version.cuda is not None or sys.platform != "linux" or not shutil.which("g++"),
    reason="The simulation needs Linux, g++ and a CPU build of torch.",
)
@pytest.mark.parametrize("has_cupy", [False, True], ids=["torch alone", "and CuPy"])
def test_all_of_this_in_simulation(has_cupy, tmp_path):
    """It runs offline, so it also shows that no kernel is downloaded."""
    simulate = [simulated_gpu.__name__] if has_cupy else [simulated_gpu.__name__, "--without-cupy"]
    chosen = "cuda and with_cupy" if has_cupy else "cuda and not with_cupy"
    command = [*simulate, "pytest", __file__, "-k", chosen, "--basetemp", tmp_path / "inner"]
    env = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    summary = run_module(*command, cwd=ROOT, env=env, timeout=1200).stdout.splitlines()[-1]
    assert "passed" in summary
    assert "skipped" not in summary
